add_library(streams_saxpy STATIC saxpy.cpp)
target_link_libraries(streams_saxpy PUBLIC bench_support)

bench_driver(tutti tutti.cpp streams_saxpy)
bench_driver(openmp openmp.cpp streams_saxpy)
