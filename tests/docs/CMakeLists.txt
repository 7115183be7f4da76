# The GPU package has no manual.
if(NOT EXISTS "${PROJECT_SOURCE_DIR}/docs")
  return()
endif()

find_package(Python3 3.9 COMPONENTS Interpreter)

function(add_docs_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SKIP" "SCRIPT;PROPERTIES")
  if(NOT Python3_FOUND)
    set(arg_SKIP "there is no Python 3.9")
  endif()
  if(arg_SKIP)
    add_test(NAME docs.${name} COMMAND sh -c "echo 'skipped: ${arg_SKIP}' && exit ${tutti_skip_status}")
  else()
    add_test(NAME docs.${name} COMMAND Python3::Interpreter -B ${arg_SCRIPT})
  endif()
  set_tests_properties(docs.${name} PROPERTIES
    LABELS docs TIMEOUT 600 SKIP_RETURN_CODE ${tutti_skip_status} ${arg_PROPERTIES})
endfunction()

add_docs_test(the_reference_is_current SCRIPT "${PROJECT_SOURCE_DIR}/tools/reference/generate.py" --check)

foreach(case links_resolve the_readme_lists_every_page names_and_files_exist no_block_escapes_a_test)
  add_docs_test(${case} SCRIPT "${CMAKE_CURRENT_SOURCE_DIR}/check_text.py" ${case})
endforeach()

# The blocks are built against the moved install of the package tests.
set(check_code "${CMAKE_CURRENT_SOURCE_DIR}/check_code.py")
set(configure "${CMAKE_COMMAND}" -G "${CMAKE_GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}"
  "-DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
  "-DCMAKE_PREFIX_PATH=${PROJECT_BINARY_DIR}/tests/package/moved")
add_docs_test(blocks_build_and_run PROPERTIES FIXTURES_REQUIRED moved_prefix
  SCRIPT "${check_code}" blocks ${configure} "-DTUTTI_CARGO=${TUTTI_CARGO}")

if(NOT TARGET Tutti::mpi)
  set(skip SKIP "this build has no MPI")
endif()
add_docs_test(mpi_blocks_build_and_run ${skip} PROPERTIES FIXTURES_REQUIRED moved_prefix
  SCRIPT "${check_code}" "--mpiexec=${MPIEXEC_EXECUTABLE}" mpi_blocks ${configure} "-DMPI_C_COMPILER=${MPI_C_COMPILER}")
