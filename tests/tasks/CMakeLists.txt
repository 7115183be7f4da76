# For other areas too.
add_library(tutti_test_shorthand STATIC support.cpp)
target_link_libraries(tutti_test_shorthand PUBLIC tutti_test_harness)

tutti_add_tests(tasks LIBRARIES tutti_test_shorthand SOURCES
  barriers.cpp failures.cpp graph.cpp hosts.cpp input.cpp lazy_tasks.cpp lifetimes.cpp locality.cpp loops.cpp model.cpp priorities.cpp
  process.cpp stalls.cpp task_groups.cpp waits.cpp workers.cpp)
target_compile_definitions(test_tasks PRIVATE PROJECT_VERSION="${PROJECT_VERSION}")

add_executable(test_tasks_reload reload.c)
target_include_directories(test_tasks_reload PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(test_tasks_reload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(test_tasks test_tasks_reload)
add_test(NAME tasks.the_library_is_loaded_and_unloaded_2000_times
  COMMAND test_tasks_reload "$<TARGET_FILE:Tutti::tutti>")
set_tests_properties(tasks.the_library_is_loaded_and_unloaded_2000_times PROPERTIES LABELS tasks TIMEOUT 60)
