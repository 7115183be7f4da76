# An outside project that is laid out as Parla is: PROGRAM links `backend`, which stands for Tutti.
cmake_minimum_required(VERSION 3.14)
project(ParlaConsumer LANGUAGES CXX)

find_package(Tutti REQUIRED)
add_library(backend INTERFACE)
target_link_libraries(backend INTERFACE Tutti::parla)

file(WRITE "${PROJECT_BINARY_DIR}/short_path.cpp" "#include \"device.hpp\"\n")
add_executable(consumer "${PROGRAM}" "${PROJECT_BINARY_DIR}/short_path.cpp")
target_link_libraries(consumer backend)
# The generator expression keeps multi-config generators from adding a folder.
set_target_properties(consumer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
