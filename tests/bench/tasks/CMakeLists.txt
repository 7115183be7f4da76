add_library(tasks_cases STATIC cases.cpp graph.cpp job.cpp)
target_link_libraries(tasks_cases PUBLIC bench_support)

bench_driver(tutti tutti.cpp tasks_cases)
bench_driver(taskflow taskflow.cpp tasks_cases)
bench_driver(tf_pool taskflow.cpp tasks_cases)
bench_driver(onetbb onetbb.cpp tasks_cases)
bench_driver(openmp openmp.cpp tasks_cases)
bench_driver(starpu starpu.cpp tasks_cases)
