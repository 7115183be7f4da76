set(TUTTI_TEST_PACKAGES "" CACHE PATH "The folder with the packages of tests/*/requirements.txt")

# The exit status by which a test says that it cannot run here.
set(tutti_skip_status 77)

# tutti_add_tests(<area> SOURCES <file>... [LIBRARIES <target>...] [TIMEOUT <seconds>] [ENVIRONMENT <A=b>...])
#
# Builds the executable test_<area>. Each TEST(name) in it becomes the ctest <area>.<name>, labelled <area>.
function(tutti_add_tests area)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" TIMEOUT "SOURCES;LIBRARIES;ENVIRONMENT")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tutti_add_tests(${area}): unknown arguments ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 60)
  endif()
  if(CMAKE_CROSSCOMPILING_EMULATOR)
    math(EXPR arg_TIMEOUT "${arg_TIMEOUT} * 5")
  endif()

  add_executable(test_${area} ${arg_SOURCES})
  target_link_libraries(test_${area} PRIVATE tutti_test_harness ${arg_LIBRARIES})

  # ctest asks the executable for its cases when it starts, so the list is never stale.
  set(script "${CMAKE_CURRENT_BINARY_DIR}/test_${area}")
  file(GENERATE OUTPUT "${script}-$<LOWER_CASE:$<CONFIG>>.cmake" CONTENT "
    set(executable [[$<TARGET_FILE:test_${area}>]])
    set(environment [[${arg_ENVIRONMENT}]])")
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/support/discover.cmake.in" "${script}.cmake" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}.cmake")
endfunction()

# The work is done in the library, and tests compile much faster without the higher levels.
add_compile_options($<$<NOT:$<CONFIG:Debug>>:-O1>)

add_subdirectory(support)
add_subdirectory(double)
add_subdirectory(package)
add_subdirectory(abi)
add_subdirectory(compat)
add_subdirectory(docs)
add_subdirectory(cpp)
add_subdirectory(parla)
add_subdirectory(tasks)
add_subdirectory(guest)
add_subdirectory(copy)
add_subdirectory(device)
add_subdirectory(conformance)
add_subdirectory(placement)
add_subdirectory(array)
add_subdirectory(trace)
add_subdirectory(compiler)
add_subdirectory(command)
add_subdirectory(graph)
add_subdirectory(stress)
add_subdirectory(mpi)
add_subdirectory(tools)
add_subdirectory(hostile)
