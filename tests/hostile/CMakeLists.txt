# The GPU package has neither the library's sources nor the docs.
if(NOT TARGET tutti_cargo)
  return()
endif()

# Python reads the headers and calls the library through ctypes, so no function can be left out.
find_package(Python3 3.10 COMPONENTS Interpreter)

function(add_hostile_test name script)
  if(Python3_FOUND)
    add_test(NAME hostile.${name} COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}")
  else()
    add_test(NAME hostile.${name} COMMAND sh -c "echo 'skipped: there is no Python 3.10' && exit ${tutti_skip_status}")
  endif()
  set_tests_properties(hostile.${name} PROPERTIES LABELS hostile TIMEOUT 300 SKIP_RETURN_CODE ${tutti_skip_status}
    ENVIRONMENT "LIBRARY=$<TARGET_FILE:Tutti::tutti>")
endfunction()

add_hostile_test(every_function_refuses_each_bad_argument sweep.py)
add_hostile_test(every_limit_holds_under_a_memory_cap limits.py)
