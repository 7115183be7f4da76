# Polling needs no MPI.
tutti_add_tests(polling SOURCES polling.cpp)

function(add_mpi_test name)
  add_test(NAME mpi.${name} COMMAND ${ARGN})
  set_tests_properties(mpi.${name} PROPERTIES LABELS mpi TIMEOUT 300 SKIP_RETURN_CODE ${tutti_skip_status})
endfunction()

if(NOT TARGET Tutti::mpi)
  add_mpi_test(component_is_built sh -c "echo \"skipped: $0\" && exit ${tutti_skip_status}"
    "this build has no Tutti::mpi. ${Tutti_mpi_NOT_FOUND_MESSAGE}")
  return()
endif()

set(launch "${CMAKE_CURRENT_SOURCE_DIR}/launch.sh")
tutti_add_tests(mpi SOURCES messages.cpp LIBRARIES Tutti::mpi)
target_compile_definitions(test_mpi PRIVATE "LAUNCH=\"${launch}\"" "MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")

if(TUTTI_BUILD_SAMPLES)
  foreach(ranks 1 2 4)
    add_mpi_test(heat_equals_the_serial_result_on_${ranks}
      "${launch}" "${MPIEXEC_EXECUTABLE}" ${ranks} $<TARGET_FILE:heat_mpi> --size 603 --steps 41 --workers 2)
  endforeach()
  add_mpi_test(heat_works_with_one_or_two_rows_a_rank
    "${launch}" "${MPIEXEC_EXECUTABLE}" 4 $<TARGET_FILE:heat_mpi> --size 6 --steps 1100)
endif()

# These share the settings and the moved install of the package tests, which the GPU package lacks.
if(EXISTS "${PROJECT_SOURCE_DIR}/tests/package/common.sh")
  foreach(case component_builds_from_a_moved_install missing_mpi_is_explained)
    add_mpi_test(${case} bash "${CMAKE_CURRENT_SOURCE_DIR}/package.sh" ${case} $<CONFIG>)
    set_tests_properties(mpi.${case} PROPERTIES
      FIXTURES_REQUIRED moved_prefix WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/../package"
      ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE}")
  endforeach()
endif()
