# Reads the release number and the ABI number from the crate, which is where they are kept.

function(_tutti_read_number out file pattern)
  set(path "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
  file(STRINGS "${path}" line REGEX "${pattern}" LIMIT_COUNT 1)
  if(NOT line MATCHES "${pattern}")
    message(FATAL_ERROR "${path} has no line that matches '${pattern}'")
  endif()
  set(${out} "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
endfunction()

_tutti_read_number(tutti_version Cargo.toml "^version = \"([0-9]+\\.[0-9]+\\.[0-9]+)")
_tutti_read_number(tutti_abi_version build.rs "const ABI_VERSION: u32 = ([0-9]+)")

set(tutti_soname libtutti.so.${tutti_abi_version})
set(tutti_shared_name libtutti.so.${tutti_version})
