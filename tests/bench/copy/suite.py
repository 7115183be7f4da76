"""The copy engine against one memcpy or memset. See docs/performance-devices.md."""

from functools import partial

from support.figures import TUTTI, Figures, combine
from support.runner import Runner
from support.table import Row

LIBC = "libc"
# The one driver times both.
EXTRA_COLUMNS = (LIBC,)
# Every power of two, and the last size before the engine changes its method.
COPY_KIB = sorted([*(4 << shift for shift in range(17)), 2047, 4095, 8191])
FILL_KIB = (4, 256, 2048, 4096, 16 << 10, 256 << 10)
LARGE_KIB = 64 << 10
# Up to here 100 ns is more than a tenth of a memcpy, so it is the target.
SHORT_KIB = 16


def label(kib: int) -> str:
    return f"{kib >> 10}MiB" if kib % 1024 == 0 else f"{kib}KiB"


def times(runner: Runner, case: str) -> Figures:
    ours, theirs = (runner.measure(case, field)[TUTTI] for field in ("ns", "libc_ns"))
    return {TUTTI: ours, LIBC: theirs}


def extra(runner: Runner, case: str) -> Figures:
    sides = [runner.measure(case, field) for field in ("ns", "libc_ns")]
    return combine(sides, lambda pair: pair[0] - pair[1])


def rows(runner: Runner) -> list[Row]:
    found = []
    for kind, kib in [*(("copy", kib) for kib in COPY_KIB), *(("fill", kib) for kib in FILL_KIB)]:
        name, case = f"{kind}_{label(kib)}", f"{kind} kib={kib}"
        has_target = kind == "copy" and kib > SHORT_KIB
        speedup = (1.5 if kib >= LARGE_KIB else 1 / 1.1) if has_target else None
        found.append(Row(name, "ns", partial(times, runner, case), speedup))
        if kind == "copy" and kib <= SHORT_KIB:
            found.append(Row(f"{name}_extra", "ns", partial(extra, runner, case), limit=100))
    return found
