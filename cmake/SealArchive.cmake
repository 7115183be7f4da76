# Build step: turns cargo's archive INPUT into OUTPUT, one object whose only global symbols are tutti_*.
# Cargo's archive exports Rust's whole runtime, which clashes with any other Rust library in the program.
cmake_minimum_required(VERSION 3.22...4.1)

set(object "${INPUT}.o")
file(REMOVE "${OUTPUT}")

# Section groups are dissolved, or the final link could drop ours in favour of another library's.
execute_process(COMMAND "${LD}" -r --force-group-allocation --whole-archive "${INPUT}" -o "${object}"
  RESULT_VARIABLE failure)
if(NOT failure)
  execute_process(
    COMMAND "${OBJCOPY}" --wildcard --keep-global-symbol=tutti_* --remove-section=.llvm* "${object}"
    RESULT_VARIABLE failure)
endif()

if(failure)
  message(WARNING "Could not hide Rust's symbols in libtutti.a with '${LD}' and '${OBJCOPY}' (${failure}). "
                  "The library works, but may clash with another static library written in Rust.")
  file(COPY_FILE "${INPUT}" "${OUTPUT}")
else()
  execute_process(COMMAND "${AR}" rcs "${OUTPUT}" "${object}" COMMAND_ERROR_IS_FATAL ANY)
endif()
file(REMOVE "${object}")
