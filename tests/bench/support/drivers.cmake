# Declares runtimes and their drivers, and lists them in drivers.tsv for build.py.
file(WRITE "${PROJECT_BINARY_DIR}/drivers.tsv" "")

# Makes the target bench::<runtime> if `library` exists, else records why the runtime is absent.
function(bench_runtime runtime library version remedy)
  if(TARGET ${library})
    add_library(bench::${runtime} INTERFACE IMPORTED)
    target_link_libraries(bench::${runtime} INTERFACE ${library})
    set(BENCH_ABOUT_${runtime} "${version}" PARENT_SCOPE)
  else()
    set(BENCH_ABOUT_${runtime} "absent: ${remedy}" PARENT_SCOPE)
  endif()
endfunction()

# Builds `source`, linked with the remaining arguments, as the program <suite>_<runtime>.
function(bench_driver runtime source)
  get_filename_component(suite "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  set(program "")
  if(TARGET bench::${runtime})
    set(target ${suite}_${runtime})
    add_executable(${target} ${source})
    target_link_libraries(${target} PRIVATE bench::${runtime} bench_support ${ARGN})
    # The generator expression keeps multi-config generators from adding a folder.
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}>")
    set(program "${PROJECT_BINARY_DIR}/${target}")
  endif()
  file(APPEND "${PROJECT_BINARY_DIR}/drivers.tsv"
    "${suite}\t${runtime}\t${program}\t${BENCH_ABOUT_${runtime}}\n")
endfunction()
