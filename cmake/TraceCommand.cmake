# The command tutti-trace. It finds the library wherever the prefix is moved.

add_executable(tutti-trace src/programs/tutti_trace.c)
target_link_libraries(tutti-trace PRIVATE Tutti::tutti)
file(RELATIVE_PATH tutti_bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(tutti-trace PROPERTIES
  C_STANDARD 99 RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin" INSTALL_RPATH "$ORIGIN/${tutti_bin_to_lib}")
# A build of only the libraries can be installed too.
install(TARGETS tutti-trace OPTIONAL)
