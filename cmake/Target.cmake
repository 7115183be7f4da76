# Has cargo build for the machine that the C compiler builds for, and refuses one that it cannot build for.
# Sets tutti_run_cargo, the start of a command that runs RunCargo.cmake.

include(CheckSymbolExists)

set(TUTTI_CARGO_TARGET "" CACHE STRING "Rust's name for the target of a cross build, if Tutti cannot work it out")

if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  math(EXPR tutti_bits "${CMAKE_SIZEOF_VOID_P} * 8")
  message(FATAL_ERROR "Tutti builds for 64-bit Linux only, and this build is for ${tutti_bits}-bit ${CMAKE_SYSTEM_NAME}.")
endif()

# The compiler is asked, since CMAKE_SYSTEM_PROCESSOR is only what somebody has called it.
function(_tutti_name_target out)
  set(CMAKE_REQUIRED_QUIET ON)
  check_symbol_exists(__GLIBC__ stdlib.h TUTTI_TARGET_HAS_GLIBC)
  foreach(processor x86_64 aarch64)
    check_symbol_exists(__${processor}__ stdlib.h TUTTI_TARGET_IS_${processor})
    if(TUTTI_TARGET_IS_${processor} AND TUTTI_TARGET_HAS_GLIBC)
      set(${out} ${processor}-unknown-linux-gnu PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "Tutti cannot tell which of Rust's targets ${CMAKE_C_COMPILER} builds for. It knows x86-64 and "
                      "aarch64 with glibc. To try another, name it in TUTTI_CARGO_TARGET.")
endfunction()

# Cargo takes a linker as one word, so a script adds what the toolchain file has set.
function(_tutti_write_linker script)
  set(command "'${CMAKE_C_COMPILER}' ${CMAKE_C_COMPILER_ARG1}")
  foreach(option TARGET EXTERNAL_TOOLCHAIN)
    if(CMAKE_C_COMPILER_${option} AND CMAKE_C_COMPILE_OPTIONS_${option})
      string(APPEND command " ${CMAKE_C_COMPILE_OPTIONS_${option}}'${CMAKE_C_COMPILER_${option}}'")
    endif()
  endforeach()
  if(CMAKE_SYSROOT)
    string(APPEND command " '--sysroot=${CMAKE_SYSROOT}'")
  endif()
  file(CONFIGURE OUTPUT "${script}" @ONLY
    CONTENT "#!/bin/sh\nexec @command@ @CMAKE_C_FLAGS@ @CMAKE_SHARED_LINKER_FLAGS@ \"$@\"\n")
  file(CHMOD "${script}" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()

# Builds an empty crate in the same way as the real one, and links a C program with it.
function(_tutti_check_target target)
  set(inputs "${tutti_run_cargo};${CMAKE_C_COMPILER};${CMAKE_C_FLAGS}")
  if("${TUTTI_CHECKED_TARGET}" STREQUAL "${inputs}")
    return()
  endif()
  set(folder "${PROJECT_BINARY_DIR}/probe")
  file(WRITE "${folder}/Cargo.toml"
    "[package]\nname = 'tutti'\nversion = '0.0.0'\n[lib]\ncrate-type = ['cdylib', 'staticlib']\n[workspace]\n")
  file(WRITE "${folder}/Cargo.lock" "version = 3\n[[package]]\nname = \"tutti\"\nversion = \"0.0.0\"\n")
  file(WRITE "${folder}/src/lib.rs" "#[no_mangle] pub extern \"C\" fn probe() -> i32 { 0 }\n")
  file(WRITE "${folder}/main.c" "int probe(void);\nint main(void) { return probe(); }\n")
  execute_process(
    COMMAND ${tutti_run_cargo} "-DMANIFEST=${folder}/Cargo.toml" -DPROFILE=release "-DTARGET_DIR=${folder}/target"
      "-DSHARED=${folder}/libprobe.so" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunCargo.cmake"
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" RESULT_VARIABLE failure ERROR_VARIABLE log)
  file(REMOVE_RECURSE "${folder}/target")
  if(failure)
    message(FATAL_ERROR "Cargo cannot build a shared library for ${target}:\n${log}")
  endif()
  set(CMAKE_TRY_COMPILE_TARGET_TYPE EXECUTABLE)
  try_compile(TUTTI_PROBE_LINKS "${folder}/c" "${folder}/main.c" LINK_LIBRARIES "${folder}/libprobe.so" OUTPUT_VARIABLE log)
  if(NOT TUTTI_PROBE_LINKS)
    message(FATAL_ERROR "${CMAKE_C_COMPILER} cannot link what cargo builds for ${target}. For a cross build, use a "
                        "toolchain file that sets CMAKE_SYSTEM_NAME, or set TUTTI_CARGO_TARGET.\n${log}")
  endif()
  set(TUTTI_CHECKED_TARGET "${inputs}" CACHE INTERNAL "")
endfunction()

set(tutti_target "${TUTTI_CARGO_TARGET}")
if(CMAKE_CROSSCOMPILING AND NOT tutti_target)
  _tutti_name_target(tutti_target)
endif()

set(tutti_run_cargo "${CMAKE_COMMAND}" "-DCARGO=${TUTTI_CARGO}")
if(tutti_target)
  _tutti_write_linker("${PROJECT_BINARY_DIR}/linker.sh")
  list(APPEND tutti_run_cargo "-DTRIPLE=${tutti_target}" "-DLINKER=${PROJECT_BINARY_DIR}/linker.sh")
  _tutti_check_target(${tutti_target})
else()
  _tutti_check_target("this machine")
endif()
