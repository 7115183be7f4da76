#!/usr/bin/env bash
# shellcheck disable=SC2154 # Variables come from common.sh.
# A build is for the machine that was asked for, or is refused when it is configured.
source "$(dirname "$0")/common.sh"

configure_library() {
    configure "$source_dir" build -DTUTTI_CARGO="$cargo" -DBUILD_TESTING=OFF -DTUTTI_BUILD_SAMPLES=OFF \
        -DTUTTI_MPI=OFF "$@"
}

# expect_refusal TEXT [OPTION...]
expect_refusal() {
    if configure_library "${@:2}" 2>errors; then fail "it was configured"; fi
    # CMake wraps its messages.
    grep -F "$1" <(tr -s ' \n' ' ' <errors) || fail "$(<errors)"
}

another_system_is_refused() {
    expect_refusal 'this build is for 64-bit FreeBSD' -DCMAKE_SYSTEM_NAME=FreeBSD
}

a_target_that_cargo_cannot_build_is_refused() {
    expect_refusal 'Cargo cannot build a shared library for s390x' -DTUTTI_CARGO_TARGET=s390x-unknown-linux-gnu
}

# With no toolchain file, CMake takes this for a native build.
a_compiler_for_another_machine_is_refused() {
    local compiler=aarch64-linux-gnu-gcc
    if [[ $(uname -m) == aarch64 ]]; then compiler=x86_64-linux-gnu-gcc; fi
    require $compiler
    expect_refusal 'cannot link what cargo builds' -DCMAKE_C_COMPILER=$compiler
}

# Naming the system makes it a cross build, though for this machine.
a_cross_build_links_with_the_toolchain() {
    configure_library -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSROOT=/ -DCMAKE_SHARED_LINKER_FLAGS=-Wl,-soname,marked
    [[ $(dynamic_entries SONAME build/probe/libprobe.so) == marked ]] || fail "the toolchain's flags were lost"
}

"$1"
