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

# The same cases as mpi_<name>.<case>, for each further MPI that is installed beside that one, as Debian does it.
find_package(PkgConfig QUIET)
function(add_further_mpi name package)
  find_program(mpiexec mpiexec.${name} NO_CACHE)
  if(mpiexec AND PkgConfig_FOUND AND NOT CMAKE_CROSSCOMPILING)
    file(REAL_PATH "${mpiexec}" this)
    file(REAL_PATH "${MPIEXEC_EXECUTABLE}" first)
    if(this STREQUAL first)
      return()
    endif()
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
  endif()
  if(NOT TARGET PkgConfig::${name})
    add_mpi_test(runs_under_${name} sh -c
      "echo 'skipped: there is no mpiexec.${name}, or pkg-config lacks ${package}' && exit ${tutti_skip_status}")
    return()
  endif()
  get_target_property(component tutti_mpi SOURCES)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  tutti_add_tests(mpi_${name} SOURCES messages.cpp ${component} LIBRARIES PkgConfig::${name})
  target_compile_definitions(test_mpi_${name} PRIVATE
    MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX "LAUNCH=\"${launch}\"" "MPIEXEC=\"${mpiexec}\"")
  add_dependencies(test_mpi test_mpi_${name})
endfunction()
add_further_mpi(mpich mpich)
add_further_mpi(openmpi ompi-c)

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
      ENVIRONMENT "MPIEXEC=${MPIEXEC_EXECUTABLE};MPICC=${MPI_C_COMPILER};MPICXX=${MPI_CXX_COMPILER}")
  endforeach()
endif()
