#!/usr/bin/env bash
# usage: headers.sh COMPILER INCLUDE_FOLDER LIBRARY SKIP_STATUS
#
# Each C++ header compiles alone, and two files that include them all link, one of them as C++20.
set -euo pipefail
compiler=$1 include=$2 library=$3 skip_status=$4
strict=(-Wall -Wextra -pedantic -Werror -I"$include")

if ! command -v "$compiler"; then
    echo "skipped: $compiler is not on PATH"
    exit "$skip_status"
fi

for path in "$include"/tutti/cpp/*.hpp; do
    header=${path#"$include/"}
    echo "$header"
    echo "#include <$header>" | "$compiler" -std=c++17 "${strict[@]}" -fsyntax-only -x c++ -
done

folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
echo '#include <tutti/tutti.hpp>' | tee first.cpp >second.cpp
echo 'void spawn(tutti::SchedulerRef on) { on.spawn([] { throw 7; }, {}, {.name = "solo"}); }' >>second.cpp
cat >>first.cpp <<'END'
void spawn(tutti::SchedulerRef on);
int main() try {
    tutti::Scheduler scheduler(1);
    spawn(scheduler);
    scheduler.wait();
    return 1;
} catch (int thrown) {
    return thrown != 7;
}
END
"$compiler" -std=c++20 "${strict[@]}" -c second.cpp
"$compiler" -std=c++17 "${strict[@]}" -MD -MF included first.cpp second.o "$library" -o both
LD_LIBRARY_PATH=$(dirname "$library") ./both

for path in "$include"/tutti/cpp/*.hpp; do
    if ! grep -qF "tutti/cpp/${path##*/}" included; then
        echo "tutti.hpp does not include $path"
        exit 1
    fi
done
