# The host's own tools: Valgrind and ThreadSanitizer.

function(add_tool_test name script)
  add_test(NAME tools.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${ARGN})
  set_tests_properties(tools.${name} PROPERTIES LABELS tools TIMEOUT 300 SKIP_RETURN_CODE ${tutti_skip_status})
endfunction()

add_executable(test_tools_everything everything.c)
target_link_libraries(test_tools_everything PRIVATE Tutti::tutti)
if(NOT TUTTI_SANITIZE)
  add_tool_test(valgrind_finds_nothing_after_every_feature valgrind.sh $<TARGET_FILE:test_tools_everything>)
  if(TUTTI_BUILD_SAMPLES)
    add_tool_test(valgrind_finds_nothing_after_a_parla_host valgrind.sh $<TARGET_FILE:parla_host>)
  endif()
endif()

# A runtime that is older than the kernel's address space randomisation builds, but cannot start.
include(CheckCXXSourceRuns)
if(NOT TUTTI_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  set(CMAKE_REQUIRED_QUIET ON)
  set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
  check_cxx_source_runs("int main() {}" TUTTI_TSAN_RUNS)
endif()
if(TUTTI_SANITIZE OR NOT TUTTI_TSAN_RUNS)
  add_test(NAME tools.thread_sanitizer_runs COMMAND sh -c
    "echo 'skipped: -fsanitize=thread does not work here, or TUTTI_SANITIZE is set' && exit ${tutti_skip_status}")
  set_tests_properties(tools.thread_sanitizer_runs PROPERTIES LABELS tools SKIP_RETURN_CODE ${tutti_skip_status})
  return()
endif()

# The harness and the shorthand stay uninstrumented. Neither hands anything over that the sanitizer could see.
tutti_add_tests(tools SOURCES devices.cpp tasks.cpp LIBRARIES tutti_test_shorthand Tutti::parla tutti_double_control
  ENVIRONMENT ${tutti_double_environment})
set_target_properties(test_tools PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
# Parla's headers and the tests' shorthand use the same names.
target_sources(test_tools PRIVATE parla.cpp)
set_source_files_properties(parla.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(test_tools PRIVATE -fsanitize=thread -O0 -g1)
target_link_options(test_tools PRIVATE -fsanitize=thread)

# The GPU package has no static library.
if(TARGET tutti_archive)
  foreach(compiler gcc clang)
    add_tool_test(the_static_runtime_of_${compiler}_is_found
      static.sh ${compiler} "${PROJECT_SOURCE_DIR}/include" "${tutti_library_dir}")
  endforeach()
endif()
