"""The speed of compiling, and of the kernels that come of it. See docs/performance-devices.md."""

import os
from functools import partial
from pathlib import Path

from support.figures import BEST_PEER, TUTTI, Figures
from support.runner import Runner
from support.table import Row

BASELINE = "baseline"
EXTRA_COLUMNS = (BASELINE,)

# Where `./dev test` puts NVRTC.
TEST_NVRTC = Path(__file__).parents[3] / "build/tools/test-packages/nvidia/cu13/lib"


def compile_rows(runner: Runner, target: str, scaling: float | None) -> list[Row]:
    case, serial = f"compile target={target}", f"compile target={target} workers=1"

    def against(ours: Figures, baseline: Figures) -> Figures:
        if not isinstance(value := baseline.get(TUTTI), float | int):
            return ours
        return {**ours, BASELINE: value, BEST_PEER: value}

    def cold(which: str) -> Figures:
        return runner.measure(which, "cold_ms", TUTTI)

    def parallel() -> Figures:
        # This runs the two cases in turns, and `cold` reads those runs.
        runner.ratio(case, serial, "cold_ms")
        return against(cold(case), cold(serial))

    def cached() -> Figures:
        return against(runner.measure(case, "warm_ms", TUTTI), cold(case))

    return [
        Row(f"{target}_over_one_worker", "ms/32 groups", parallel, scaling),
        Row(f"{target}_warm_over_cold", "ms/32 groups", cached, 20),
    ]


def kernel_rows(runner: Runner) -> list[Row]:
    def kernel(name: str, settings: str, within: float = 1.5) -> Row:
        return Row(name, "us/pass", partial(runner.measure, f"kernel {settings}", "us"), 1 / within)

    return [
        kernel("saxpy_16m", "kind=saxpy"),
        kernel("saxpy_256k", "kind=saxpy n=262144 repeats=100"),
        kernel("saxpy_elementwise", "kind=saxpy form=elementwise"),
        kernel("saxpy_grid_stride", "kind=saxpy form=strided", 1.2),
        kernel("iterate", "kind=iterate n=262144"),
        kernel("sum_16m", "kind=sum"),
        kernel("sum_by_shuffles", "kind=sum form=shuffled", 4),
        kernel("product_tile16", "kind=product n=512", 2),
        kernel("product_tile32", "kind=product n=512 form=tile32", 2),
        kernel("product_on_fibers", "kind=product n=512 form=fibers", 10),
    ]


def rows(runner: Runner) -> list[Row]:
    if TEST_NVRTC.is_dir():
        os.environ.setdefault("TUTTI_NVRTC", str(TEST_NVRTC))
    compiling = compile_rows(runner, "cpu", 1.7) + compile_rows(runner, "cuda", None)
    return compiling + kernel_rows(runner)
