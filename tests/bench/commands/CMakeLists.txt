add_library(commands_workload STATIC workload.cpp)
target_link_libraries(commands_workload PUBLIC bench_support)

# The hand-built graph needs only cuda.h: a toolkit's, or the one that `./dev test` fetches.
find_path(BENCH_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_PATH
  PATHS /usr/local/cuda "${PROJECT_BINARY_DIR}/../tools/test-packages/nvidia/cuda_runtime" PATH_SUFFIXES include)
if(EXISTS "${BENCH_CUDA_INCLUDE_DIR}/cuda.h")
  file(STRINGS "${BENCH_CUDA_INCLUDE_DIR}/cuda.h" conditionals REGEX CU_GRAPH_COND_TYPE_WHILE)
endif()
if(conditionals)
  add_library(commands_cuda_h INTERFACE)
  target_include_directories(commands_cuda_h SYSTEM INTERFACE "${BENCH_CUDA_INCLUDE_DIR}")
  target_link_libraries(commands_cuda_h INTERFACE ${CMAKE_DL_LIBS})
endif()
bench_runtime(cuda_graph commands_cuda_h "a graph built with the driver API"
  "no cuda.h of 12.3 or later was found: set CUDA_PATH, or run ./dev test first")

bench_driver(tutti tutti.cpp commands_workload)
bench_driver(taskflow taskflow.cpp commands_workload)
bench_driver(onetbb onetbb.cpp commands_workload)
bench_driver(cuda_graph cuda_graph.cpp commands_workload)
