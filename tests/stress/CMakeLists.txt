add_executable(test_stress
  algorithms.cpp arrays.cpp bank.cpp bodies.cpp bursts.cpp chores.cpp commands.cpp copies.cpp cycles.cpp
  delegations.cpp forks.cpp graphs.cpp groups.cpp hosts.cpp kernels.cpp machine.cpp main.cpp moves.cpp observers.cpp
  outcomes.cpp outside.cpp parla.cpp placements.cpp report.cpp round.cpp schedulers.cpp streams.cpp tasks.cpp
  updates.cpp values.cpp waits.cpp)
target_link_libraries(test_stress PRIVATE Tutti::parla tutti_double_control Threads::Threads)
target_compile_definitions(test_stress PRIVATE
  KERNELS_PTX="${PROJECT_SOURCE_DIR}/tests/conformance/kernels.ptx"
  NVRTC_FOLDER="${TUTTI_TEST_PACKAGES}/nvidia/cuda_nvrtc/lib"
  DOUBLE_LIBRARY="$<$<TARGET_EXISTS:cuda_double>:$<TARGET_SONAME_FILE:cuda_double>>")

# The standard headers take longer to read than these files do, and optimising takes longer still.
set_target_properties(test_stress PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
  UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
target_compile_options(test_stress PRIVATE -O0)

add_test(NAME stress.a_short_run COMMAND test_stress 3 1)
set_tests_properties(stress.a_short_run PROPERTIES LABELS stress TIMEOUT 120)
