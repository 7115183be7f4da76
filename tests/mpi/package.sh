#!/usr/bin/env bash
# shellcheck disable=SC2154 # Variables come from common.sh.
# Tutti::mpi, as an outside project gets it from an install that has moved.
source "$(dirname "$0")/../package/common.sh"

consumer=$source_dir/tests/mpi/consumer

component_builds_from_a_moved_install() {
    local language
    for language in C CXX; do
        configure "$consumer" $language -DCMAKE_PREFIX_PATH="$prefix" -DMPIEXEC_EXECUTABLE="$MPIEXEC" \
            -DMPI_C_COMPILER="$MPICC" -DMPI_CXX_COMPILER="$MPICXX" -DLANGUAGE=$language -DDEMAND=COMPONENTS
        "$cmake" --build $language
        "$source_dir/tests/mpi/launch.sh" "$MPIEXEC" 2 $language/ring
    done
}

missing_mpi_is_explained() {
    local options=(-DCMAKE_PREFIX_PATH="$prefix" -DLANGUAGE=C -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON)
    if configure "$consumer" consumer "${options[@]}" -DDEMAND=COMPONENTS 2>errors; then
        fail "the component was found without an MPI"
    fi
    grep -F 'Tutti::mpi is missing: no MPI' errors
    configure "$consumer" consumer "${options[@]}" -DDEMAND=OPTIONAL_COMPONENTS

    configure "$source_dir" tutti -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DTUTTI_CARGO="$cargo" \
        -DBUILD_TESTING=OFF -DTUTTI_BUILD_SAMPLES=OFF >log
    grep -F 'Skipping Tutti::mpi: no MPI' log
}

"$1"
