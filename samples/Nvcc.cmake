# simple_callback_cuda, with TUTTI_NVCC or any nvcc that is found. That is called directly: CMake's CUDA language
# takes seconds to configure, and does not accept the layout of NVIDIA's wheels.
find_program(TUTTI_NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda "${TUTTI_TEST_PACKAGES}/nvidia/cu13"
  PATH_SUFFIXES bin NO_CACHE)

if(TUTTI_NVCC AND NOT CMAKE_CROSSCOMPILING)
  set(program "${CMAKE_CURRENT_BINARY_DIR}/simple_callback_cuda")
  set(library_folder "$<TARGET_FILE_DIR:Tutti::tutti>")
  cmake_path(GET TUTTI_NVCC PARENT_PATH nvcc_folder)
  add_custom_command(OUTPUT "${program}"
    COMMAND "${TUTTI_NVCC}" -std=c++17 -allow-unsupported-compiler -MD -MF "${program}.d" -o "${program}"
      "${CMAKE_CURRENT_SOURCE_DIR}/simple_callback_cuda.cu"
      "-I$<JOIN:$<TARGET_PROPERTY:Tutti::tutti,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
      "-L${nvcc_folder}/../lib" "-L${library_folder}" -ltutti -Xlinker "-rpath=${library_folder}"
    DEPENDS simple_callback_cuda.cu
    DEPFILE "${program}.d"
    COMMENT "Building simple_callback_cuda with nvcc"
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(simple_callback_cuda_program ALL DEPENDS "${program}")
  add_dependencies(simple_callback_cuda_program Tutti::tutti)
  add_test(NAME sample.simple_callback_cuda COMMAND "${program}")
else()
  add_test(NAME sample.simple_callback_cuda COMMAND sh -c "echo 'Skipped. There is no nvcc: set TUTTI_NVCC.'; exit 77")
endif()
set_tests_properties(sample.simple_callback_cuda PROPERTIES LABELS "sample;cuda" TIMEOUT 60 SKIP_RETURN_CODE 77)
