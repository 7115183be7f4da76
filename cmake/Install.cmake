# Installs the libraries, the headers, and package files that keep working when the prefix moves.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(tutti_config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Tutti")
set(tutti_package_dir "${PROJECT_BINARY_DIR}/package")

configure_package_config_file(cmake/TuttiConfig.cmake.in "${tutti_package_dir}/TuttiConfig.cmake"
  INSTALL_DESTINATION "${tutti_config_dir}"
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_DATADIR)
write_basic_package_version_file("${tutti_package_dir}/TuttiConfigVersion.cmake"
  COMPATIBILITY SameMajorVersion)

file(RELATIVE_PATH tutti_lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN tutti_system_libraries " " tutti_private_libs)
configure_file(cmake/tutti.pc.in "${tutti_package_dir}/tutti.pc" @ONLY)

install(DIRECTORY include/ TYPE INCLUDE)
install(PROGRAMS
  "${tutti_library_dir}/${tutti_shared_name}"
  "${tutti_library_dir}/${tutti_soname}"
  "${tutti_library_dir}/libtutti.so"
  TYPE LIB)
install(FILES "${tutti_library_dir}/libtutti.a" TYPE LIB)
install(FILES
  "${tutti_package_dir}/TuttiConfig.cmake"
  "${tutti_package_dir}/TuttiConfigVersion.cmake"
  "${tutti_package_dir}/TuttiTargets.cmake"
  DESTINATION "${tutti_config_dir}")
install(FILES "${tutti_package_dir}/tutti.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
