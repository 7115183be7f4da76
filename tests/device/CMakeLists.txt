tutti_add_tests(device SOURCES streams.cpp objects.cpp)
