# Each test is a function in one of this folder's scripts, and sees Tutti as an outside project does.

file(CONFIGURE OUTPUT settings.sh @ONLY CONTENT [[
source_dir='@PROJECT_SOURCE_DIR@'
build_dir='@PROJECT_BINARY_DIR@'
version='@PROJECT_VERSION@'
libdir='@CMAKE_INSTALL_LIBDIR@'
includedir='@CMAKE_INSTALL_INCLUDEDIR@'
skip_status='@tutti_skip_status@'
cargo='@TUTTI_CARGO@'
cargo_profile='@TUTTI_CARGO_PROFILE@'
cargo_target_dir='@TUTTI_CARGO_TARGET_DIR@'
cmake='@CMAKE_COMMAND@'
ctest='@CMAKE_CTEST_COMMAND@'
generator='@CMAKE_GENERATOR@'
make_program='@CMAKE_MAKE_PROGRAM@'
export CC='@CMAKE_C_COMPILER@'
export CXX='@CMAKE_CXX_COMPILER@'
]])

function(add_package_tests script)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "CASES;PROPERTIES")
  foreach(case IN LISTS arg_CASES)
    add_test(NAME package.${case} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${case} $<CONFIG>)
    set_tests_properties(package.${case} PROPERTIES
      LABELS package TIMEOUT 600 SKIP_RETURN_CODE ${tutti_skip_status} ${arg_PROPERTIES})
  endforeach()
endfunction()

add_package_tests(installed.sh PROPERTIES FIXTURES_SETUP moved_prefix CASES installs)

add_package_tests(installed.sh PROPERTIES FIXTURES_REQUIRED moved_prefix CASES
  find_package_needs_no_rust
  find_package_takes_it_for_the_first_release
  find_package_refuses_a_later_version
  parla_host_builds_against_it
  the_features_work_together
  static_library_links
  static_library_links_beside_other_rust
  pkg_config_finds_it
  gpu_package_runs_without_rust)

add_package_tests(interface.sh PROPERTIES FIXTURES_REQUIRED moved_prefix CASES
  each_header_compiles_alone
  two_files_with_every_header_link
  c_header_has_only_prefixed_names
  libraries_export_what_the_c_headers_declare
  soname_is_versioned
  needs_only_libc_and_libgcc)

add_package_tests(from_source.sh PROPERTIES RESOURCE_LOCK cargo CASES
  builds_without_tests
  builds_with_a_multi_config_generator
  fetch_content_builds_it_from_git)

add_package_tests(targets.sh CASES
  another_system_is_refused
  a_target_that_cargo_cannot_build_is_refused
  a_compiler_for_another_machine_is_refused
  a_cross_build_links_with_the_toolchain)
