cmake_minimum_required(VERSION 3.22...4.1)

include(cmake/Version.cmake)
project(Tutti VERSION ${tutti_version} DESCRIPTION "A task runtime for CPUs and GPUs" LANGUAGES C)

include(cmake/Cargo.cmake)
include(cmake/Install.cmake)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  option(TUTTI_BUILD_SAMPLES "Build the samples" ON)
  if(BUILD_TESTING OR TUTTI_BUILD_SAMPLES)
    include(cmake/Programs.cmake)
  endif()
endif()

include(cmake/Mpi.cmake)
include(cmake/TraceCommand.cmake)

if(PROJECT_IS_TOP_LEVEL)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
  if(TUTTI_BUILD_SAMPLES)
    add_subdirectory(samples)
  endif()
endif()
