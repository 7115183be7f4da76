#!/usr/bin/env bash
# valgrind.sh PROGRAM [ARGUMENT...]: Valgrind finds no error, and nothing that is lost or possibly lost.
set -euo pipefail
if ! command -v valgrind >/dev/null; then
    echo "skipped: there is no valgrind"
    exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
TUTTI_CACHE_DIR=$work valgrind --error-exitcode=99 --leak-check=full --show-leak-kinds=definite,indirect,possible \
    --errors-for-leak-kinds=definite,indirect,possible "$@"
