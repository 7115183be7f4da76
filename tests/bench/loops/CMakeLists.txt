add_library(loops_work STATIC work.cpp)
# The same placement in every driver, since that alone changes the time of a tight loop.
target_compile_options(loops_work PRIVATE -falign-functions=64)

bench_driver(tutti tutti.cpp loops_work)
bench_driver(taskflow taskflow.cpp loops_work)
bench_driver(tf_pool taskflow.cpp loops_work)
bench_driver(onetbb onetbb.cpp loops_work)
bench_driver(openmp openmp.cpp loops_work)
