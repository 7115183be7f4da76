# The root of the GPU package: Tutti's tests and samples, over the library that is installed in this folder.
cmake_minimum_required(VERSION 3.22...4.1)
project(TuttiGpuPackage LANGUAGES C)

file(GLOB config_folder lib*/cmake/Tutti lib/*/cmake/Tutti)
find_package(Tutti REQUIRED PATHS ${config_folder} NO_DEFAULT_PATH)
set(PROJECT_VERSION "${Tutti_VERSION}")
set(TUTTI_BUILD_SAMPLES ON)
set(TUTTI_CUDA_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/cuda" CACHE PATH "The folder with cuda.h")

include(cmake/Programs.cmake)
enable_testing()
add_subdirectory(tests)
add_subdirectory(samples)
