#!/usr/bin/env bash
# shellcheck disable=SC2154 # Variables come from common.sh.
# The routes to an installed Tutti, whose prefix has moved since.
source "$(dirname "$0")/common.sh"

# Replaces each folder of PATH that holds Rust with one that links to its other programs.
hide_rust() {
    local folders folder copy path=
    IFS=: read -ra folders <<<"$PATH"
    for folder in "${folders[@]}"; do
        if [[ -e $folder/cargo || -e $folder/rustc ]]; then
            copy=$(mktemp -d "$PWD/path.XXXXXX")
            ln -s "$folder"/* "$copy"
            rm -f "$copy"/cargo* "$copy"/rust*
            folder=$copy
        fi
        path+=${path:+:}$folder
    done
    PATH=$path
    if command -v cargo rustc; then fail "Rust is still on PATH"; fi
}

installs() {
    rm -rf "$prefix"
    "$cmake" --install "$build_dir" --config "$config" --prefix "$PWD/original"
    mv original "$prefix"
    diff -r "$source_dir/include" "$prefix/$includedir"
    "$prefix/bin/tutti-trace" --help
    if grep -rIF -e "$source_dir/" -e "$build_dir/" "$prefix"; then fail "installed files name this tree"; fi
}

find_package_needs_no_rust() {
    hide_rust
    check_consumer Tutti::tutti -DCMAKE_PREFIX_PATH="$prefix" -DWANTED_VERSION="$version"
    grep -x 'libtutti\.so\.[0-9]*' <(dynamic_entries NEEDED consumer/consumer)
}

gpu_package_runs_without_rust() {
    "$source_dir/tools/gpu-package/pack" "$prefix" package.tar.gz
    tar -xf package.tar.gz
    hide_rust
    PATH=$(dirname "$cmake"):$(dirname "$make_program"):$PATH CMAKE_GENERATOR=${generator% Multi-Config} \
        tutti-gpu/run devices
    grep -x 'devices: passed' tutti-gpu/results.txt
}

find_package_takes_it_for_the_first_release() {
    program=$source_dir/tests/compat/0.1/samples/hello_graph.c
    check_consumer Tutti::tutti -DCMAKE_PREFIX_PATH="$prefix" -DWANTED_VERSION=0.1
}

find_package_refuses_a_later_version() {
    if configure "$source_dir/tests/package/consumer" consumer -DCMAKE_PREFIX_PATH="$prefix" \
        -DWANTED_VERSION=999 2>errors; then
        fail "version $version was taken for 999"
    fi
    grep -F "version: $version" errors
}

parla_host_builds_against_it() {
    configure "$source_dir/tests/package/parla_consumer" consumer -DCMAKE_PREFIX_PATH="$prefix" \
        -DPROGRAM="$source_dir/samples/parla_host.cpp"
    "$cmake" --build consumer
    consumer/consumer
}

the_features_work_together() {
    configure "$source_dir/tests/package/tour" tour -DCMAKE_PREFIX_PATH="$prefix"
    "$cmake" --build tour
    tour/tour_c
    tour/tour_cpp
}

static_library_links() {
    hide_rust
    check_consumer Tutti::tutti_static -DCMAKE_PREFIX_PATH="$prefix"
    if grep tutti <(dynamic_entries NEEDED consumer/consumer); then fail "the shared library was linked"; fi
}

static_library_links_beside_other_rust() {
    require rustc
    rustc --crate-type staticlib -O -C lto -o libother.a "$source_dir/tests/package/other_library.rs"
    "$CC" -I"$prefix/$includedir" "$program" -u other_library_catches_a_panic libother.a \
        "$prefix/$libdir/libtutti.a" -lpthread -ldl -lm -o both
    check_program ./both
}

pkg_config_finds_it() {
    require pkg-config
    export PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig
    pkg-config --exact-version="$version" tutti
    # pkg-config escapes spaces with backslashes, which a response file undoes.
    pkg-config --cflags --libs tutti >flags
    "$CC" "$program" @flags -o shared
    LD_LIBRARY_PATH=$prefix/$libdir check_program ./shared
    pkg-config --cflags --libs --static tutti | sed 's/-ltutti\b/-l:libtutti.a/' >flags
    "$CC" "$program" @flags -o static
    check_program ./static
}

"$1"
