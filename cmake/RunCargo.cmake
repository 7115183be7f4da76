# Build step: runs CARGO on MANIFEST with PROFILE in TARGET_DIR, and copies the libraries to SHARED and any ARCHIVE if
# they changed, so that an idle build links nothing. A cross build also has a TRIPLE and its LINKER.
cmake_minimum_required(VERSION 3.22...4.1)

# These name make's job server, whose descriptors do not reach cargo.
unset(ENV{MAKEFLAGS})
unset(ENV{MFLAGS})

if(TRIPLE)
  set(cross --target "${TRIPLE}" --config "target.${TRIPLE}.linker='${LINKER}'")
endif()

execute_process(
  COMMAND "${CARGO}" build --manifest-path "${MANIFEST}" --locked --lib --profile "${PROFILE}" ${cross}
    --target-dir "${TARGET_DIR}" --message-format=json-render-diagnostics
  OUTPUT_VARIABLE messages
  COMMAND_ERROR_IS_FATAL ANY)

# The folder depends on the profile and on cargo's own configuration, so take it from cargo's report.
if(NOT messages MATCHES "\"filenames\":(\\[\"[^\n]*/libtutti\\.(so|a)\"\\])")
  message(FATAL_ERROR "cargo built no libtutti.so. Tutti builds for Linux targets with shared libraries.")
endif()
string(JSON library GET "${CMAKE_MATCH_1}" 0)
cmake_path(GET library PARENT_PATH built)

function(copy_if_changed from to)
  # Renaming leaves a program that has the old library mapped unharmed.
  execute_process(COMMAND "${CMAKE_COMMAND}" -E compare_files "${from}" "${to}" RESULT_VARIABLE changed)
  if(changed)
    file(COPY_FILE "${from}" "${to}.new")
    file(RENAME "${to}.new" "${to}")
  endif()
endfunction()

copy_if_changed("${built}/libtutti.so" "${SHARED}")
if(ARCHIVE)
  copy_if_changed("${built}/libtutti.a" "${ARCHIVE}")
endif()
