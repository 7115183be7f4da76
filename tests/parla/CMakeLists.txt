tutti_add_tests(parla SOURCES tasks.cpp lifetime.cpp pace.cpp LIBRARIES Tutti::parla TIMEOUT 30)
