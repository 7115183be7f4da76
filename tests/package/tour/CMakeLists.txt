# An outside project whose programs use the features together, as the manual describes them.
cmake_minimum_required(VERSION 3.22)
project(Tour LANGUAGES C CXX)

find_package(Tutti REQUIRED)

foreach(language c cpp)
  add_executable(tour_${language} tour.${language})
  target_link_libraries(tour_${language} PRIVATE Tutti::tutti)
  target_compile_options(tour_${language} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
  # The generator expression keeps multi-config generators from adding a folder.
  set_target_properties(tour_${language} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
endforeach()
