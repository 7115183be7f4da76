#!/usr/bin/env bash
# usage: guest.sh COMPILER INCLUDE_FOLDER LIBRARY
#
# The headers work after other libraries' macros, and with no exceptions and no RTTI.
set -euo pipefail
compiler=$1 include=$2 library=$3
flags=(-std=c++17 -Wall -Wextra -pedantic -Werror -fno-exceptions -fno-rtti -I"$include")

# A compiler objects to a template only when it is used.
for path in "$include"/tutti/*.hpp "$include"/tutti/cpp/*.hpp; do
    if [[ $path != */cpp/error.hpp ]] &&
        sed -E 's/"[^"]*"//g; s,//.*,,' "$path" | grep -nwE 'try|catch|throw|typeid|dynamic_cast'; then
        echo "$path needs exceptions or RTTI: use TUTTI_TRY and the rest of cpp/error.hpp"
        exit 1
    fi
done

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
cat >macros.h <<'END'
#define forever for (;;)
#define foreach(variable, container) for (variable : container)
#define emit
#define signals public
#define slots
#define Status int
#define Bool int
#define None 0L
#define True 1
#define False 0
#define Success 0
#define Always 2
#define Above 0
#define Below 1
#define Complex 0
#define Unsorted 0
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define in
#define out
#define inout
#define IN
#define OUT
#define near
#define far
#define small char
#define interface struct
#define timeout(delay) wtimeout(stdscr, (delay))
#define error Rf_error
#define length(x) Rf_length(x)
#define check(condition) assert(condition)
#define verify(condition) assert(condition)
#define require(condition, label) if (!(condition)) goto label
#define I (__extension__ 1.0iF)
#define major(device) gnu_dev_major(device)
#define minor(device) gnu_dev_minor(device)
END

cat >program.cpp <<'END'
#include "macros.h"
#include <tutti/tutti.hpp>
#include <tutti/view.hpp>

static_assert(max(1, 2) == 2 && None == 0, "the macros are back");

int main(int count, char **) {
    tutti::Scheduler scheduler(2);
    int sum = 0;
    scheduler.spawn([&, text = std::string(40, 'x')] { sum = static_cast<int>(text.size()); }).wait();
    tutti::parallel_for(scheduler, 0, 1, [&](int) { emit ++sum; });
    sum += scheduler.async([] { return 1; }).get();
    if (count > 1) {
        tutti::OwnedTask("input").wait(std::chrono::seconds(0));
    }
    forever { return sum != 42; }
}
END
"$compiler" "${flags[@]}" program.cpp "$library" -o program
LD_LIBRARY_PATH=$(dirname "$library")
export LD_LIBRARY_PATH
./program
ulimit -c 0
if ./program fail 2>message; then exit 1; fi
grep "^tutti: TUTTI_TIMEOUT: .*task 'input'" message

# A macro that is empty would take a field out of a C struct with no error.
for header in tutti/tutti.h tutti/parla/tutti_parla.h; do
    echo "#include <$header>" | "$compiler" -std=c99 -Wall -pedantic -Werror -I"$include" -include macros.h \
        -fsyntax-only -x c -
done
echo '#include <tutti/parla/include/runtime.hpp>' | "$compiler" "${flags[@]}" -fsyntax-only -x c++ -
