tutti_add_tests(placement LIBRARIES tutti_test_shorthand SOURCES
  arrays.cpp input.cpp late.cpp mapping.cpp model.cpp reservations.cpp support.cpp)
