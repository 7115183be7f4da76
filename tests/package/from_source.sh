#!/usr/bin/env bash
# shellcheck disable=SC2154 # Variables come from common.sh.
# The ways to build Tutti from its source. They reuse what cargo has compiled for the main build.
source "$(dirname "$0")/common.sh"

export CARGO_TARGET_DIR=$cargo_target_dir
same_cargo=(-DTUTTI_CARGO="$cargo" -DTUTTI_CARGO_PROFILE="$cargo_profile")

expect_no_tests() {
    grep -x 'Total Tests: 0' <("$ctest" --test-dir "$1" --show-only)
}

builds_without_tests() {
    # No C++ compiler is needed either, once the samples are off.
    CXX=false configure "$source_dir" build "${same_cargo[@]}" -DBUILD_TESTING=OFF -DTUTTI_BUILD_SAMPLES=OFF
    "$cmake" --build build --config "$config"
    "$cmake" --install build --config "$config" --prefix "$PWD/prefix"
    expect_no_tests build
    [[ ! -e build/cargo ]] || fail "CARGO_TARGET_DIR was ignored"
    check_consumer Tutti::tutti -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

builds_with_a_multi_config_generator() {
    if [[ $generator != Ninja* ]]; then
        require ninja
        make_program=$(command -v ninja)
    fi
    generator='Ninja Multi-Config'
    configure "$source_dir" build "${same_cargo[@]}"
    "$cmake" --build build --config Debug --target test_harness hello_graph
    "$ctest" --test-dir build -C Debug -R '^(harness\.|sample\.hello_graph$)' --output-on-failure | tee results
    grep 'harness\.wrong_values_fail_and_are_printed .* Passed' results
    "$cmake" --build build --config Release --target hello_graph tutti_archive
    check_program build/samples/Release/hello_graph
    # An install serves consumers of every configuration: this one builds Debug.
    "$cmake" --install build --config Release --prefix "$PWD/prefix"
    check_consumer Tutti::tutti -DCMAKE_PREFIX_PATH="$PWD/prefix"
}

# Commits the working tree, which need not be a checkout, to a new repository.
make_repository() {
    unset "${!GIT_@}"
    export GIT_CONFIG_GLOBAL=/dev/null
    git init --quiet repository
    git -C repository symbolic-ref HEAD refs/heads/main
    cp -R "$source_dir"/{CMakeLists.txt,Cargo.toml,Cargo.lock,build.rs,cmake,include,samples,src,tests} repository
    git -C repository add --all
    git -C repository -c user.name=test -c user.email=test@example.invalid commit --quiet --message Tutti
}

# The clone gets a copy of the compiled dependencies. It cannot share their folder, because cargo would take
# the clone's library for this tree's. The crate itself is compiled anew, unoptimised to save time.
reuse_dependencies() {
    local folder=${cargo_profile/#dev/debug} part
    CARGO_TARGET_DIR=$PWD/target
    mkdir -p "target/$folder" .cargo
    for part in .fingerprint build deps; do
        if [[ -d $cargo_target_dir/$folder/$part ]]; then
            cp -a "$cargo_target_dir/$folder/$part" "target/$folder"
        fi
    done
    rm -rf "target/$folder"/*/{lib,}tutti[-.]* "target/$folder"/.fingerprint/tutti-*
    printf '[profile.%s.package.tutti]\nopt-level = 0\n' "$cargo_profile" >.cargo/config.toml
}

fetch_content_builds_it_from_git() {
    require git
    make_repository
    reuse_dependencies
    check_consumer Tutti::tutti "${same_cargo[@]}" -DGIT_URL="file://$PWD/repository"
    expect_no_tests consumer
    [[ ! -e consumer/_deps/tutti-build/samples ]] || fail "the samples are on in a subproject"
    [[ -z $(git -C consumer/_deps/tutti-src status --porcelain) ]] || fail "the build wrote into the source"
    rm -rf target
}

"$1"
