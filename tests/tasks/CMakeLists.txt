tutti_add_tests(tasks SOURCES failures.cpp graph.cpp groups.cpp hosts.cpp stalls.cpp support.cpp waits.cpp)
