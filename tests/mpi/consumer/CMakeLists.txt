# An outside project with only LANGUAGE enabled. DEMAND is COMPONENTS or OPTIONAL_COMPONENTS.
cmake_minimum_required(VERSION 3.22)
project(MpiConsumer LANGUAGES ${LANGUAGE})
add_compile_options(-Wall -Wextra -pedantic -Werror)
set(MPI_CXX_SKIP_MPICXX ON)

find_package(Tutti REQUIRED ${DEMAND} mpi)
# Larger projects look a package up more than once.
find_package(Tutti REQUIRED ${DEMAND} mpi)

if(Tutti_mpi_FOUND)
  add_executable(ring ring.c)
  set_source_files_properties(ring.c PROPERTIES LANGUAGE ${LANGUAGE})
  target_link_libraries(ring PRIVATE Tutti::mpi)
  # The generator expression keeps multi-config generators from adding a folder.
  set_target_properties(ring PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
endif()
