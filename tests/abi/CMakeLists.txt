# frozen.txt describes the C headers. That the libraries export just what those declare is a package test.

find_package(Python3 3.9 COMPONENTS Interpreter)

function(add_abi_test name)
  if(Python3_FOUND)
    add_test(NAME abi.${name} COMMAND Python3::Interpreter -B ${ARGN})
  else()
    add_test(NAME abi.${name} COMMAND sh -c "echo skipped: there is no Python 3.9; exit ${tutti_skip_status}")
  endif()
  set_tests_properties(abi.${name} PROPERTIES
    LABELS abi TIMEOUT 60 SKIP_RETURN_CODE ${tutti_skip_status} ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endfunction()

set(check "${PROJECT_SOURCE_DIR}/tools/abi/main.py" check "${PROJECT_SOURCE_DIR}/include"
  "${CMAKE_CURRENT_SOURCE_DIR}/frozen.txt")
add_abi_test(nothing_is_removed_or_changed ${check})
add_abi_test(additions_are_recorded ${check} --complete)

foreach(case every_kind_of_break_is_refused additions_are_allowed_and_then_kept unnamed_padding_is_refused)
  add_abi_test(${case} "${CMAKE_CURRENT_SOURCE_DIR}/changes.py" ${case})
endforeach()
