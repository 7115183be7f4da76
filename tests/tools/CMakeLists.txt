# The host's own tools: ThreadSanitizer here, and Valgrind in tests/hostile, whose program makes every call.

# A runtime that is older than the kernel's address space randomisation builds, but cannot start.
include(CheckCXXSourceRuns)
if(NOT TUTTI_SANITIZE)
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
tutti_add_tests(tools SOURCES devices.cpp tasks.cpp LIBRARIES tutti_test_shorthand Tutti::parla)
set_target_properties(test_tools PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
# Parla's headers and the tests' shorthand use the same names.
target_sources(test_tools PRIVATE parla.cpp)
set_source_files_properties(parla.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(test_tools PRIVATE -fsanitize=thread -O0 -g1)
target_link_options(test_tools PRIVATE -fsanitize=thread)

# The package's archive is not in the GPU package.
if(TARGET tutti_archive)
  foreach(compiler gcc clang)
    add_test(NAME tools.the_static_runtime_of_${compiler}_is_found
      COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/static.sh" ${compiler} "${PROJECT_SOURCE_DIR}/include" "${tutti_library_dir}")
    set_tests_properties(tools.the_static_runtime_of_${compiler}_is_found PROPERTIES
      LABELS tools TIMEOUT 120 SKIP_RETURN_CODE ${tutti_skip_status})
  endforeach()
endif()
