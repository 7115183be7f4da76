set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.ptx)
file(READ kernels.ptx kernels)
file(CONFIGURE OUTPUT kernels_ptx.inc CONTENT "R\"ptx(@kernels@)ptx\"" @ONLY)

tutti_add_tests(graph LIBRARIES tutti_conformance tutti_test_allocations SOURCES
  copies.cpp devices.cpp host.cpp input.cpp lab.cpp model.cpp)
target_include_directories(test_graph PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
set_target_properties(test_graph PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
# The cases only make calls, and so many lambdas take long to optimise.
target_compile_options(test_graph PRIVATE -O0)

set(nvrtc "${TUTTI_TEST_PACKAGES}/nvidia/cuda_nvrtc/lib")
if(TUTTI_BUILD_SAMPLES AND tutti_double_environment AND EXISTS "${nvrtc}")
  add_test(NAME graph.cuda.double.heat COMMAND heat --device cuda --size 8 --block 4 --steps 7 --ptx)
  add_test(NAME graph.cuda.double.conjugate_gradient
    COMMAND conjugate_gradient --mode graph --device cuda --size 4 --ptx)
  set_tests_properties(graph.cuda.double.heat graph.cuda.double.conjugate_gradient PROPERTIES
    LABELS "graph;cuda;double" TIMEOUT 60 ENVIRONMENT "${tutti_double_environment}:${nvrtc}")
endif()
