# What release 0.1 promised. The folder 0.1 has that release's headers, samples and MPI component, byte for byte.

set(release "${CMAKE_CURRENT_SOURCE_DIR}/0.1")
find_package(Python3 3.10 COMPONENTS Interpreter)

function(add_compat_test name)
  add_test(NAME compat.${name} COMMAND ${ARGN})
  set_tests_properties(compat.${name} PROPERTIES LABELS compat TIMEOUT 120 SKIP_RETURN_CODE ${tutti_skip_status})
endfunction()

function(skip_compat_test name reason)
  add_compat_test(${name} sh -c "echo 'skipped: ${reason}' && exit ${tutti_skip_status}")
endfunction()

tutti_add_tests(compat SOURCES structs.cpp)
target_include_directories(test_compat BEFORE PRIVATE "${release}/include")

# The rest is not ours to lint or to optimise.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
add_compile_options(-O0)

# Each target of 0.1 as <kind>_<target>. Both kinds link today's library: `old` with 0.1's headers, which gives the
# program that its user built then, and `rebuilt` with today's.
add_library(old_tutti INTERFACE)
target_include_directories(old_tutti INTERFACE "${release}/include")
target_link_libraries(old_tutti INTERFACE $<LINK_ONLY:Tutti::tutti>)
add_library(old_parla INTERFACE)
target_include_directories(old_parla INTERFACE "${release}/include/tutti/parla" "${release}/include/tutti/parla/include")
target_link_libraries(old_parla INTERFACE old_tutti)
if(TARGET Tutti::mpi)
  add_library(old_mpi STATIC "${release}/mpi/tutti_mpi.c")
  target_link_libraries(old_mpi PUBLIC old_tutti MPI::MPI_C MPI::MPI_CXX)
endif()

# add_release_sample(<source> <Tutti's target> [LAUNCHER <word>...] [TEST_ARGS <argument>...])
function(add_release_sample source library)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "LAUNCHER;TEST_ARGS")
  cmake_path(GET source STEM name)
  set(old old_${library})
  set(rebuilt Tutti::${library})
  foreach(kind old rebuilt)
    add_executable(${kind}_${name} "${release}/samples/${source}")
    target_link_libraries(${kind}_${name} PRIVATE ${${kind}} Threads::Threads m)
    add_dependencies(test_compat ${kind}_${name})
    add_compat_test(${kind}.${name} ${arg_LAUNCHER} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${kind}_${name}>
      ${arg_TEST_ARGS})
  endforeach()
endfunction()

add_release_sample(simple_callback.cpp tutti)
add_release_sample(hello_graph.c tutti)
add_release_sample(host_workers.cpp tutti)
add_release_sample(cholesky.cpp tutti TEST_ARGS --size 200 --tile 22 --mode arrays)
add_release_sample(conjugate_gradient.cpp tutti TEST_ARGS --size 25)
add_release_sample(pipeline.cpp tutti)
add_release_sample(device_query.c tutti)
add_release_sample(copy_bench.cpp tutti TEST_ARGS --threads 2 --repetitions 1)
add_release_sample(parla_host.cpp parla)
add_release_sample(parallel_compile.cpp tutti)

if(TARGET Tutti::mpi)
  add_release_sample(heat_mpi.cpp mpi TEST_ARGS --size 64 --steps 20
    LAUNCHER "${PROJECT_SOURCE_DIR}/tests/mpi/launch.sh" "${MPIEXEC_EXECUTABLE}" 2)
else()
  skip_compat_test(heat_mpi "this build has no MPI")
endif()

find_program(TUTTI_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda "${TUTTI_TEST_PACKAGES}/nvidia/cu13"
  PATH_SUFFIXES bin NO_CACHE)
if(TUTTI_NVCC)
  add_compat_test(simple_callback_cuda_compiles "${TUTTI_NVCC}" -std=c++17 -allow-unsupported-compiler --cuda
    "-I$<TARGET_PROPERTY:Tutti::tutti,INTERFACE_INCLUDE_DIRECTORIES>" "${release}/samples/simple_callback_cuda.cu"
    -o simple_callback_cuda.ii)
else()
  skip_compat_test(simple_callback_cuda_compiles "there is no nvcc")
endif()

foreach(case
    the_release_is_unchanged
    the_library_has_the_name_that_old_programs_load
    all_that_the_old_c_headers_declare_is_kept
    an_old_kernel_cache_is_rebuilt)
  if(Python3_FOUND AND EXISTS "${PROJECT_SOURCE_DIR}/tools/abi")
    add_compat_test(${case} Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/promises.py" ${case}
      $<TARGET_FILE:old_parallel_compile>)
    set_tests_properties(compat.${case} PROPERTIES ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
  else()
    skip_compat_test(${case} "it needs Python 3.10 and the whole source")
  endif()
endforeach()
