#!/usr/bin/env bash
# Runs the copy_bench sample, whose path is the argument, with awkward and with bad flags.
set -euo pipefail
bench=$1

# expect STATUS TEXT FLAG...
expect() {
    local status=0 output
    output=$("$bench" --size 4097 --repetitions 3 "${@:3}" 2>&1) || status=$?
    if [[ $status != "$1" || $output != *"$2"* ]]; then
        echo "${*:3}: expected status $1 and '$2', got $status and: $output" >&2
        exit 1
    fi
}

expect 0 'All data verified' --threads 3
expect 0 'All data verified' --batch 1 --fence 0
expect 0 'All data verified' --batch 10 --fence 4 --offload-size 1
expect 0 '"size": 4097, "repetitions": 3, "batch": 2, "fence": 0' --json --thread --size 1 --thread --batch 2
expect 0 '"size": 1, "repetitions": 3, "batch": 0' --json --thread --size 1 --thread --batch 2
# The thread that fails must not keep the other from starting.
expect 1 'thread 1: there is no CPU 9000' --thread --thread --cpu 9000
expect 1 'there is no NUMA node 2000' --destination-node 2000
expect 2 '--size takes a whole number' --size 0
expect 2 'not both' --cpu 0 --node 0
expect 2 "unknown argument '--json'" --thread --json

if command -v python3 >/dev/null; then
    "$bench" --size 4097 --threads 2 --json | python3 -m json.tool >/dev/null
fi
