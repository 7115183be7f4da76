add_library(compiler_problem STATIC problem.cpp)
target_link_libraries(compiler_problem PUBLIC bench_support)

bench_driver(tutti tutti.cpp compiler_problem)
bench_driver(openmp openmp.cpp compiler_problem)
# What Tutti compiles its kernels with.
set_source_files_properties(openmp.cpp PROPERTIES
  COMPILE_OPTIONS "-O3;-march=native;-ffp-contract=fast;-fno-math-errno;-fno-trapping-math")
