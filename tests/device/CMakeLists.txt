tutti_add_tests(device SOURCES streams.cpp objects.cpp ENVIRONMENT ${tutti_double_environment})
if(tutti_double_environment)
  add_dependencies(test_device cuda_double)
endif()

# add_sample_test(<name> <expected output> <command>...)
function(add_sample_test name expected)
  add_test(NAME sample.${name} COMMAND ${ARGN})
  set_tests_properties(sample.${name} PROPERTIES LABELS sample TIMEOUT 60 PASS_REGULAR_EXPRESSION "${expected}")
endfunction()

if(TUTTI_BUILD_SAMPLES)
  add_sample_test(simple_callback_on_the_cpu "Using the CPU device.*Success"
    simple_callback --device cpu --workloads 300 --elements 513)
endif()

if(TUTTI_BUILD_SAMPLES AND tutti_double_environment)
  add_sample_test(simple_callback_without_nvrtc "need NVRTC.*Using the CPU device.*Success"
    "${CMAKE_COMMAND}" -E env TUTTI_NVRTC=/nonexistent $<TARGET_FILE:simple_callback>)
  add_sample_test(device_query_over_the_double "supports CUDA 12.*cpu:0.*cuda:0.*cuda:1" device_query)
  add_sample_test(simple_callback_says_why_there_is_no_gpu "Failure: CUDA is not available: .*no GPU"
    "${CMAKE_COMMAND}" -E env CUDA_DOUBLE_DEVICES=0 $<TARGET_FILE:simple_callback> --device cuda)
  set_tests_properties(sample.simple_callback_without_nvrtc sample.device_query_over_the_double
    sample.simple_callback_says_why_there_is_no_gpu
    PROPERTIES LABELS "sample;cuda" ENVIRONMENT "${tutti_double_environment}")

  # The double runs PTX, but no cubin.
  set(nvrtc "${TUTTI_TEST_PACKAGES}/nvidia/cuda_nvrtc/lib")
  if(EXISTS "${nvrtc}")
    add_sample_test(simple_callback_over_the_double "cuda:0.*cuda:1.*Success\n$"
      simple_callback --ptx --elements 10000)
    set_tests_properties(sample.simple_callback_over_the_double
      PROPERTIES LABELS "sample;cuda" ENVIRONMENT "${tutti_double_environment};TUTTI_NVRTC=${nvrtc}")
  endif()
endif()
