tutti_add_tests(trace SOURCES calls.cpp programs.cpp
  LIBRARIES Tutti::parla tutti_double_control ENVIRONMENT ${tutti_double_environment})
# Most of the time goes into the C++ layer's headers, so they are read once.
set_target_properties(test_trace PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")

set(environment ${tutti_double_environment} "PROGRAMS=$<TARGET_FILE:test_trace>" PYTHONDONTWRITEBYTECODE=1)
if(TARGET tutti-trace)
  add_dependencies(test_trace tutti-trace)
  list(APPEND environment "TUTTI_TRACE_COMMAND=$<TARGET_FILE:tutti-trace>")
endif()
if(TUTTI_BUILD_SAMPLES)
  list(APPEND environment "CHOLESKY=$<TARGET_FILE:cholesky>" "PARLA_HOST=$<TARGET_FILE:parla_host>")
endif()

set(nvtx_headers "${TUTTI_TEST_PACKAGES}/nvidia/nvtx/include")
if(EXISTS "${nvtx_headers}/nvtx3/nvToolsExt.h")
  add_library(nvtx_tool MODULE nvtx_tool.c)
  target_include_directories(nvtx_tool SYSTEM PRIVATE "${nvtx_headers}")
  add_dependencies(test_trace nvtx_tool)
  list(APPEND environment "NVTX_TOOL=$<TARGET_FILE:nvtx_tool>")
endif()

# The files are read by Python, whose JSON parser owes nothing to the library. Each function is a test.
find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND)
  foreach(script IN ITEMS events.py files.py)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
    file(STRINGS ${script} definitions REGEX "^def test_")
    foreach(definition IN LISTS definitions)
      string(REGEX REPLACE "^def test_([a-z0-9_]+).*" "\\1" name "${definition}")
      add_test(NAME trace.${name} COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${name})
      set_tests_properties(trace.${name} PROPERTIES
        LABELS trace TIMEOUT 60 SKIP_RETURN_CODE ${tutti_skip_status} ENVIRONMENT "${environment}")
    endforeach()
  endforeach()
endif()
