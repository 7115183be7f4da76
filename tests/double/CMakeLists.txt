# The driver double: a libcuda for tests, built against the real cuda.h and never installed.
#
# tutti_double_environment is the ENVIRONMENT in which a test loads it, and is empty if it is not built. Tests link
# tutti_double_control, which brings double/control.hpp and builds the double first. With the double, it also
# brings cuda.h and defines HAVE_CUDA_H.

find_path(TUTTI_CUDA_INCLUDE_DIR cuda.h
  HINTS "${TUTTI_TEST_PACKAGES}/nvidia/cuda_runtime/include" NO_DEFAULT_PATH
  DOC "The folder with the cuda.h, of CUDA 12.8 or 12.9, that the driver double is built against")

add_library(tutti_double_control INTERFACE)
target_include_directories(tutti_double_control INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tutti_double_control INTERFACE ${CMAKE_DL_LIBS})
set(tutti_double_environment "" CACHE INTERNAL "")

if(EXISTS "${TUTTI_CUDA_INCLUDE_DIR}/cuda.h")
  add_subdirectory(driver)
  add_dependencies(tutti_double_control cuda_double)
  target_include_directories(tutti_double_control SYSTEM INTERFACE "${TUTTI_CUDA_INCLUDE_DIR}")
  target_compile_definitions(tutti_double_control INTERFACE HAVE_CUDA_H)
  set(tutti_double_environment "LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}/driver" CACHE INTERNAL "")
endif()

tutti_add_tests(double SOURCES double_test.cpp LIBRARIES tutti_double_control ENVIRONMENT ${tutti_double_environment})
