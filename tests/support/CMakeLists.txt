add_library(tutti_test_harness STATIC harness.cpp threads.cpp)
target_include_directories(tutti_test_harness PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(tutti_test_harness PRIVATE SKIP_STATUS=${tutti_skip_status})
target_link_libraries(tutti_test_harness PUBLIC Tutti::tutti Threads::Threads)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(tutti_test_harness PUBLIC IS_EMULATED)
endif()

add_library(tutti_test_allocations OBJECT allocations.cpp)
target_link_libraries(tutti_test_allocations PUBLIC tutti_test_harness ${CMAKE_DL_LIBS})

tutti_add_tests(harness SOURCES harness_test.cpp)
