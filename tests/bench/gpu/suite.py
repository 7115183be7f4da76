"""Whole GPU programs, as tasks and by hand. See docs/performance-devices.md."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row


def gpu_rows(runner: Runner) -> list[Row]:
    def row(name: str, case: str, speedup: float | None) -> Row:
        return Row(name, "us/kernel", partial(runner.measure, case, "us"), speedup)

    return [
        row("chain", "chain", 1 / 1.3),
        row("stencil", "stencil", 1 / 1.5),
        row("task_and_wait", "chain length=1 waits=1000", 1 / 1.5),
        row("blocking_chain", "chain length=1000 blocks=1", 1 / 1.5),
        row("product_256", "product size=4096 tile=256", 1),
        row("product_1024", "product size=8192 tile=1024", 1),
        row("there_and_back", "sweep", 0.9),
        row("four_times_the_budget", "sweep budget=16", None),
    ]


def double_rows(runner: Runner) -> list[Row]:
    def row(name: str, unit: str, case: str, field: str, limit: float | None) -> Row:
        figure = partial(runner.measure, f"{case} double=1", field, TUTTI)
        return Row(f"double_{name}", unit, figure, limit=limit)

    # Fewer tasks than may be in flight, since the double runs none of them meanwhile.
    alone = "workers=1 own=1"
    small = "sweep tile_size=1024"
    return [
        row("chain_own_time", "ns/task", f"chain length=240 {alone}", "own_ns", 1500),
        row("stencil_own_time", "ns/task", f"stencil step_pairs=7 {alone}", "own_ns", 1500),
        row("chain_calls", "calls/task", "chain length=4000", "calls", 5),
        row("stencil_calls", "calls/task", "stencil step_pairs=100", "calls", None),
        row("there_and_back_pageable", "copies", small, "pageable", 0),
        row("budget_pageable", "copies", f"{small} budget=16", "pageable", 0),
    ]


def rows(runner: Runner) -> list[Row]:
    return gpu_rows(runner) + double_rows(runner)
