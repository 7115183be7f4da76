# An outside project. It builds PROGRAM against LIBRARY, from GIT_URL if given and from an install otherwise.
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES C)
include(CTest)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Tutti GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(Tutti)
else()
  find_package(Tutti ${WANTED_VERSION} REQUIRED)
  # Larger projects look a package up more than once.
  find_package(Tutti REQUIRED)
endif()

add_executable(consumer "${PROGRAM}")
target_link_libraries(consumer PRIVATE ${LIBRARY})
# The generator expression keeps multi-config generators from adding a folder.
set_target_properties(consumer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
