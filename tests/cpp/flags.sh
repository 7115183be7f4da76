#!/usr/bin/env bash
# usage: flags.sh CHOLESKY
#
# The samples' flags, tried on one sample.
set -uo pipefail
cholesky=$1

# expect STATUS TEXT ARGUMENT...
expect() {
    local output status
    output=$("$cholesky" "${@:3}" 2>&1)
    status=$?
    if [[ $status != "$1" || $output != *"$2"* ]]; then
        echo "cholesky ${*:3}: expected status $1 and '$2', but got $status and: $output"
        exit 1
    fi
}

expect 0 '--tile N' --help
expect 0 '1 x 1 in tiles of 1' --size 1
expect 0 '9 x 9 in tiles of 4: 10 tasks' --size 5 --tile=4 --size=9
for bad in 0 -3 12x '' 1.5 99999999999999999999; do
    expect 2 "--size takes a whole number from 1 to 32768, not '$bad'" --size "$bad"
done
expect 2 '--tile needs a value' --tile
expect 2 "unknown argument '--sise'" --sise 4
expect 2 '--tile must be at least 8' --tile 7
