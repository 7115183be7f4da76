tutti_add_tests(cpp SOURCES bodies.cpp objects.cpp parallel.cpp)

# The package tests try the headers with the build's own compiler. This is for the other one.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(other_compiler clang++)
else()
  set(other_compiler g++)
endif()
add_test(NAME cpp.headers_work_with_${other_compiler}
  COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/headers.sh" ${other_compiler} "${PROJECT_SOURCE_DIR}/include"
    $<TARGET_FILE:Tutti::tutti> ${tutti_skip_status})
set_tests_properties(cpp.headers_work_with_${other_compiler} PROPERTIES
  LABELS cpp TIMEOUT 300 SKIP_RETURN_CODE ${tutti_skip_status})

add_test(NAME cpp.headers_bear_a_hosts_macros_and_flags
  COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/guest.sh" "${CMAKE_CXX_COMPILER}" "${PROJECT_SOURCE_DIR}/include"
    $<TARGET_FILE:Tutti::tutti>)
set_tests_properties(cpp.headers_bear_a_hosts_macros_and_flags PROPERTIES LABELS cpp TIMEOUT 120)

add_test(NAME cpp.every_call_and_option_has_a_cpp_form
  COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/coverage.sh" "${PROJECT_SOURCE_DIR}/include/tutti")
add_test(NAME cpp.objects_do_not_compile_as_kernel_arguments
  COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/misuse.sh" "${CMAKE_CXX_COMPILER}" "${PROJECT_SOURCE_DIR}/include")
set_tests_properties(cpp.every_call_and_option_has_a_cpp_form cpp.objects_do_not_compile_as_kernel_arguments
  PROPERTIES LABELS cpp TIMEOUT 60)

if(TUTTI_BUILD_SAMPLES)
  add_test(NAME cpp.samples_refuse_bad_flags
    COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/flags.sh" $<TARGET_FILE:cholesky>)
  set_tests_properties(cpp.samples_refuse_bad_flags PROPERTIES LABELS cpp TIMEOUT 60)
endif()
