#!/usr/bin/env bash
# static.sh COMPILER INCLUDE_DIR LIBRARY_DIR: with ThreadSanitizer's runtime linked into the program, and with
# either library, an edge gives no report and its absence gives one.
set -euo pipefail
compiler=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
flags=(-fsanitize=thread)
if [[ $compiler == gcc ]]; then flags+=(-static-libtsan); fi

if ! { "$compiler" "${flags[@]}" -x c - -o "$work/empty" <<<'int main(void) { return 0; }' && "$work/empty"; }; then
    echo "skipped: $compiler ${flags[*]} does not work here"
    exit 77
fi
"$compiler" "${flags[@]}" -I "$2" -c "$(dirname "$0")/edge.c" -o "$work/edge.o"
for library in libtutti.so libtutti.a; do
    "$compiler" "${flags[@]}" "$work/edge.o" "$3/$library" -Wl,-rpath,"$3" -lpthread -ldl -lm -o "$work/edge"
    "$work/edge"
    if "$work/edge" omit 2>"$work/report" || ! grep -q 'ThreadSanitizer: data race' "$work/report"; then
        echo "with $library, the race was not reported"
        exit 1
    fi
done
