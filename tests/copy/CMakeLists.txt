tutti_add_tests(copy SOURCES software.cpp numa.cpp machine.cpp support.cpp LIBRARIES ${CMAKE_DL_LIBS})
target_compile_definitions(test_copy PRIVATE SYSFS_SNAPSHOTS="${CMAKE_CURRENT_SOURCE_DIR}/sysfs")
# The library must find machine.cpp's functions before the C library's.
set_target_properties(test_copy PROPERTIES ENABLE_EXPORTS ON)

include(CheckSymbolExists)
check_symbol_exists(DSA_COMP_STATUS_MASK linux/idxd.h TUTTI_HAVE_IDXD_H)
if(TUTTI_HAVE_IDXD_H AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_sources(test_copy PRIVATE hardware.cpp dsa_double.cpp)
else()
  add_test(NAME copy.hardware COMMAND ${CMAKE_COMMAND} -E echo "skipped: the DSA double needs x86-64 and linux/idxd.h")
  set_tests_properties(copy.hardware PROPERTIES LABELS copy SKIP_REGULAR_EXPRESSION skipped)
endif()

if(TUTTI_BUILD_SAMPLES)
  add_test(NAME copy.bench_sample COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/copy_bench.sh" $<TARGET_FILE:copy_bench>)
  set_tests_properties(copy.bench_sample PROPERTIES LABELS copy TIMEOUT 60)
endif()
