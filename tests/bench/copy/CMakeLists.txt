bench_driver(tutti tutti.cpp)
