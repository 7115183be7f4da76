#!/usr/bin/env bash
# usage: ptxas.sh TEST_PACKAGES FILE...
# Assembles each PTX file with NVIDIA's own assembler, for old and new GPUs.
set -euo pipefail

ptxas=$1/nvidia/cu13/bin/ptxas
if [[ ! -x $ptxas ]] && ! ptxas=$(command -v ptxas); then
    echo "Skipped. There is no ptxas: ./dev test fetches one."
    exit 77
fi
output=$(mktemp)
trap 'rm -f "$output"' EXIT
for file in "${@:2}"; do
    for architecture in sm_75 sm_80 sm_90; do
        "$ptxas" --warning-as-error -arch "$architecture" -o "$output" "$file"
    done
done
