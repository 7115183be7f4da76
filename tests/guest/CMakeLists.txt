add_library(guest_plugin MODULE plugin.c)
target_link_libraries(guest_plugin PRIVATE Tutti::tutti)

tutti_add_tests(guest SOURCES machines.cpp owners.cpp threads.cpp
  LIBRARIES tutti_test_shorthand ${CMAKE_DL_LIBS} ENVIRONMENT "PLUGIN=$<TARGET_FILE:guest_plugin>")
add_dependencies(test_guest guest_plugin)

find_package(Python3 COMPONENTS Interpreter)
if(Python3_FOUND AND NOT TUTTI_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  # Here the plugin is also what loads the library.
  add_test(NAME guest.a_python_module_may_wait_for_tasks_while_it_is_loaded
    COMMAND Python3::Interpreter -c "import ctypes, sys; sys.exit(ctypes.CDLL(sys.argv[1]).tasks_run() != 33)"
      $<TARGET_FILE:guest_plugin>)
  add_test(NAME guest.python_may_exit_while_bodies_call_it
    COMMAND Python3::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/python_exit.py" $<TARGET_FILE:Tutti::tutti>)
  set_tests_properties(guest.a_python_module_may_wait_for_tasks_while_it_is_loaded
    guest.python_may_exit_while_bodies_call_it PROPERTIES LABELS guest TIMEOUT 60)
endif()
