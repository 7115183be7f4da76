add_library(arrays_cases STATIC cases.cpp)
target_include_directories(arrays_cases PRIVATE ../../../samples)
target_link_libraries(arrays_cases PUBLIC bench_support)

bench_driver(tutti tutti.cpp arrays_cases)
bench_driver(openmp openmp.cpp arrays_cases)
bench_driver(starpu starpu.cpp arrays_cases)
