# Has cargo build the crate, and lays the libraries out in lib/ as they will be installed.

find_program(TUTTI_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH)
if(NOT TUTTI_CARGO)
  message(FATAL_ERROR "Building Tutti needs Rust: put cargo on PATH or set TUTTI_CARGO. "
                      "An installed Tutti, found with find_package(Tutti), needs no Rust.")
endif()
include(cmake/Target.cmake)

if(tutti_target)
  set(TUTTI_GNU_LD "${CMAKE_LINKER}" CACHE FILEPATH "GNU ld, which prepares the static library")
else()
  find_program(TUTTI_GNU_LD NAMES ld.bfd ld DOC "GNU ld, which prepares the static library")
endif()

set(TUTTI_CARGO_PROFILE release CACHE STRING "The cargo profile of the library, in every CMake configuration")

set(tutti_target_dir "${PROJECT_BINARY_DIR}/cargo")
if(NOT "$ENV{CARGO_TARGET_DIR}" STREQUAL "")
  get_filename_component(tutti_target_dir "$ENV{CARGO_TARGET_DIR}" ABSOLUTE BASE_DIR "${PROJECT_SOURCE_DIR}")
endif()
set(TUTTI_CARGO_TARGET_DIR "${tutti_target_dir}" CACHE PATH "Where cargo builds")

set(tutti_library_dir "${PROJECT_BINARY_DIR}/lib")
set(tutti_cargo_archive "${PROJECT_BINARY_DIR}/libtutti_unsealed.a")
# What Rust's standard library needs besides libc and libgcc.
set(tutti_system_libraries -lpthread -ldl -lm -lrt -lutil)

# Runs in every build: only cargo knows whether the crate is up to date.
add_custom_target(tutti_cargo ALL
  COMMAND ${tutti_run_cargo}
    -DMANIFEST=Cargo.toml
    "-DPROFILE=${TUTTI_CARGO_PROFILE}"
    "-DTARGET_DIR=${TUTTI_CARGO_TARGET_DIR}"
    "-DSHARED=${tutti_library_dir}/${tutti_shared_name}"
    "-DARCHIVE=${tutti_cargo_archive}"
    -P "${CMAKE_CURRENT_LIST_DIR}/RunCargo.cmake"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${tutti_shared_name} "${tutti_library_dir}/${tutti_soname}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${tutti_soname} "${tutti_library_dir}/libtutti.so"
  BYPRODUCTS "${tutti_library_dir}/${tutti_shared_name}" "${tutti_cargo_archive}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building libtutti (cargo profile ${TUTTI_CARGO_PROFILE})"
  USES_TERMINAL VERBATIM)

add_custom_command(OUTPUT "${tutti_library_dir}/libtutti.a"
  COMMAND "${CMAKE_COMMAND}"
    "-DLD=${TUTTI_GNU_LD}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DAR=${CMAKE_AR}"
    "-DINPUT=${tutti_cargo_archive}"
    "-DOUTPUT=${tutti_library_dir}/libtutti.a"
    -P "${CMAKE_CURRENT_LIST_DIR}/SealArchive.cmake"
  DEPENDS "${tutti_cargo_archive}" "${CMAKE_CURRENT_LIST_DIR}/SealArchive.cmake"
  VERBATIM)
add_custom_target(tutti_archive ALL DEPENDS "${tutti_library_dir}/libtutti.a")
add_dependencies(tutti_archive tutti_cargo)

file(MAKE_DIRECTORY "${tutti_library_dir}")
configure_file(cmake/TuttiTargets.cmake.in package/TuttiTargets.cmake @ONLY)
include("${PROJECT_BINARY_DIR}/package/TuttiTargets.cmake")
_tutti_add_targets("${tutti_library_dir}" "${PROJECT_SOURCE_DIR}/include" GLOBAL)
add_dependencies(Tutti::tutti tutti_cargo)
add_dependencies(Tutti::tutti_static tutti_archive)
