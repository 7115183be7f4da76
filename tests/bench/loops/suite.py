"""Recursion with task groups, and parallel loops. See docs/performance-tasks.md."""

from functools import partial

from support.figures import Figures
from support.runner import Runner
from support.table import Row


def rows(runner: Runner) -> list[Row]:
    def row(name: str, case: str, unit: str, speedup: float | None) -> Row:
        """Beside the faster of oneTBB and Taskflow."""

        def measure() -> Figures:
            figures = runner.measure(case, unit)
            return {runtime: value for runtime, value in figures.items() if runtime != "openmp"}

        return Row(name, unit, measure, speedup)

    def with_openmp(name: str, case: str, unit: str, speedup: float | None = None) -> Row:
        return Row(f"{name}_openmp", unit, partial(runner.measure, case, unit), speedup)

    return [
        row("fibonacci", "fibonacci", "ns", 2),
        row("search", "search", "ms", 1),
        row("quicksort", "quicksort", "ms", 1),
        row("short_loops", "loops", "us", 1.1),
        with_openmp("short_loops", "loops", "us", 1.1),
        row("one_loop", "one_loop", "us", 1),
        row("one_loop_after_pause", "one_loop pause_us=1000", "us", None),
        row("uneven", "uneven", "ms", 1),
        with_openmp("uneven", "uneven", "ms"),
        row("reduce", "reduce", "ms", 1),
        with_openmp("reduce", "reduce", "ms"),
        row("scan", "scan", "ms", 1),
        row("sort", "sort", "ms", 1),
    ]
