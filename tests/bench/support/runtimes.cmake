# Finds Tutti and its peers. Each becomes the target bench::<name>, or is absent with a reason.
set(BENCH_PEERS "" CACHE PATH "A prefix whose peers are preferred to the system's")
set(BENCH_PEERS_PROBLEM "" CACHE STRING "Why the peers could not be installed there")

find_package(Tutti REQUIRED)
bench_runtime(tutti Tutti::tutti
  "${Tutti_VERSION}, drivers built by ${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" "")

# Looks in BENCH_PEERS first, then wherever CMake looks.
macro(bench_find_peer package version)
  find_package(${package} ${version} CONFIG QUIET PATHS "${BENCH_PEERS}" NO_DEFAULT_PATH)
  if(NOT ${package}_FOUND)
    find_package(${package} ${version} CONFIG QUIET)
  endif()
endmacro()

bench_find_peer(Taskflow 4)
bench_runtime(taskflow Taskflow::Taskflow "${Taskflow_VERSION}"
  "Taskflow 4 was not found, and ${BENCH_PEERS_PROBLEM}")
# Taskflow's optional pool of tasks is faster on some graphs and slower on others, so both compete.
bench_runtime(tf_pool bench::taskflow "Taskflow with TF_ENABLE_TASK_POOL" "see taskflow")
if(TARGET bench::taskflow)
  target_compile_features(bench::taskflow INTERFACE cxx_std_20)
  target_compile_definitions(bench::tf_pool INTERFACE TF_ENABLE_TASK_POOL)
endif()

bench_find_peer(TBB 2023)
bench_runtime(onetbb TBB::tbb "${TBB_VERSION}"
  "oneTBB 2023 was not found, and ${BENCH_PEERS_PROBLEM}")
if(TARGET bench::onetbb)
  target_compile_definitions(bench::onetbb INTERFACE TBB_PREVIEW_TASK_GROUP_EXTENSIONS=1)
  # conda-forge's build needs the newer libstdc++ that lies beside it and is loaded at run time.
  target_link_options(bench::onetbb INTERFACE LINKER:--allow-shlib-undefined)
endif()

find_package(OpenMP QUIET COMPONENTS CXX)
bench_runtime(openmp OpenMP::OpenMP_CXX "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  "the compiler has no OpenMP")

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_search_module(STARPU QUIET IMPORTED_TARGET starpu-1.4 starpu-1.3)
endif()
bench_runtime(starpu PkgConfig::STARPU "${STARPU_VERSION}"
  "pkg-config does not find StarPU 1.3 or 1.4 (Debian: libstarpu-dev)")
