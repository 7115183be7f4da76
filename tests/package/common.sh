# shellcheck shell=bash disable=SC2154,SC2034 # Variables come from settings.sh and go to the sourcing script.
# Shared by the package tests. Each script takes CASE CONFIG, and runs the function CASE in an empty folder.
set -euo pipefail
export LC_ALL=C

# shellcheck source=/dev/null
source ./settings.sh
config=$2
prefix=$PWD/moved
program=$source_dir/samples/hello_graph.c

rm -rf "${1:?}"
mkdir "$1"
cd "$1"

fail() {
    echo "$*" >&2
    exit 1
}

require() {
    if ! command -v "$1" >/dev/null; then
        echo "skipped: $1 is not on PATH"
        exit "$skip_status"
    fi
}

# configure SOURCE BUILD [OPTION...]
configure() {
    "$cmake" -S "$1" -B "$2" -G "$generator" -DCMAKE_MAKE_PROGRAM="$make_program" "${@:3}"
}

# Runs a build of the sample, whose middle two lines come in either order.
check_program() {
    local output
    output=$("$1" | paste -sd/)
    [[ $output == 'tune up/strings/winds/tutti!' || $output == 'tune up/winds/strings/tutti!' ]] ||
        fail "$1 printed: $output"
}

# check_consumer LIBRARY [OPTION...]: builds and runs the outside project.
check_consumer() {
    configure "$source_dir/tests/package/consumer" consumer -DPROGRAM="$program" -DLIBRARY="$1" "${@:2}"
    "$cmake" --build consumer
    check_program consumer/consumer
}

# dynamic_entries TAG FILE
dynamic_entries() {
    readelf --dynamic "$2" | sed -n "s/.*($1).*\[\(.*\)\]/\1/p"
}
