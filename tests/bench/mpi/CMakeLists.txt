set(MPI_CXX_SKIP_MPICXX ON)
find_package(Tutti REQUIRED OPTIONAL_COMPONENTS mpi)
if(NOT Tutti_mpi_FOUND)
  foreach(runtime tutti plain)
    file(APPEND "${PROJECT_BINARY_DIR}/drivers.tsv" "mpi\t${runtime}\t\tabsent: ${Tutti_mpi_NOT_FOUND_MESSAGE}\n")
  endforeach()
  return()
endif()

bench_runtime(plain MPI::MPI_CXX "blocking MPI under MPI_THREAD_SINGLE" "")

add_library(mpi_cases STATIC cases.cpp)
target_link_libraries(mpi_cases PUBLIC MPI::MPI_CXX bench_support)
target_compile_definitions(mpi_cases PRIVATE
  "LAUNCH=\"${PROJECT_SOURCE_DIR}/../mpi/launch.sh\"" "MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")
target_include_directories(mpi_cases PUBLIC "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/../../samples")

bench_driver(tutti tutti.cpp mpi_cases Tutti::mpi)
bench_driver(plain plain.cpp mpi_cases)
