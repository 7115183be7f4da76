#!/usr/bin/env bash
# usage: misuse.sh COMPILER INCLUDE_FOLDER
#
# What a kernel could not use is refused by the compiler, with a remedy, and is not copied as bytes.
set -uo pipefail

errors=$(
    "$1" -std=c++17 -I"$2" -fsyntax-only -x c++ - 2>&1 <<'END' | grep 'error:'
#include <tutti/tutti.hpp>
using namespace tutti;
void misuse(StreamRef stream, KernelRef kernel, ScopeRef scope, ArrayRef array, const Array &owner, MemoryRef memory) {
    stream.launch(kernel, {}, memory, 1, &stream, Task());
    stream.launch(kernel, {}, array);
    scope.set("x", owner);
    stream.launch(kernel, {}, Location(memory, 8));
}
END
)
echo "$errors"
[[ $(grep -c 'context.memory(index)' <<<"$errors") == 2 && $(grep -c 'takes no Location' <<<"$errors") == 1 &&
    $(wc -l <<<"$errors") == 3 ]]
