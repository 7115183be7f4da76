#!/usr/bin/env bash
# usage: misuse.sh COMPILER INCLUDE_FOLDER
#
# A wrong type, rank or index does not compile. Each line but the first must give an error.
set -uo pipefail

cases=(
    's.spawn(in(a), inout(a.row(0)), [](View<const double, 2> x, View<double, 2> y) { y(0, 1) = x(0, 1); });'
    's.spawn(in(a), [](View<double, 2>) {});'
    's.spawn(in(a), [](View<const float, 2>) {});'
    's.spawn(in(a), [](View<const double, 1>) {});'
    's.spawn(in(a), out(a), [](View<const double, 2>) {});'
    's.spawn(in(a), [](auto x) { x(0, 0) = 1; });'
    'View<double, 2>{}(1);'
    'View<double, 2>{}(1, 0.5);'
    '(void)a.tile({1}, {1, 1});'
    '(void)tiles.tile(1, 2, 3);'
    '(void)out(TypedArrayRef<const int>());'
    '(void)reduce_sum(TypedArrayRef<bool>());'
    'TypedArray<int>("x", std::vector<int>(3));'
    'TypedArrayRef<double, 2> gone = a.row(0);'
    'TypedArrayRef<const double, 2> gone = a.row(0);'
    'a = a.row(0);'
    'ArrayRef gone; gone = a.row(0);'
    'TaskOptions options; options.placement = Placement();'
    '(void)a.slice(0, 8);'
    's.spawn(in(a), a, [](auto) {});'
    '(void)TypedArrayRef<int, 3>().row(0);'
    '(void)TypedArrayRef<const int>().modify();'
    's.spawn(in(a), [](auto) { return 1; });'
)

# One function a line, so that each error can be traced to its case.
errors=$(
    {
        echo '#include <tutti/tutti.hpp>'
        for i in "${!cases[@]}"; do
            echo "#line $((1000 + i))"
            echo "namespace tutti { void case$i(SchedulerRef s, TypedArrayRef<double, 2> a, Tiling<double, 2> &tiles) { ${cases[i]} } }"
        done
    } | "$1" -std=c++17 -I"$2" -fsyntax-only -Werror=deprecated-declarations -x c++ - 2>&1
)
status=0
for i in "${!cases[@]}"; do
    is_refused=$(grep -c -m1 "^<stdin>:$((1000 + i)):" <<<"$errors")
    if ((is_refused != (i > 0))); then
        echo "wrongly accepted or refused: ${cases[i]}"
        status=1
    fi
done
((status == 0)) || echo "$errors"
exit "$status"
