"""Replaying recorded task graphs. See docs/performance-tasks.md."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row

SHAPES = ("chain", "stencil", "wavefront")


def host_rows(runner: Runner) -> list[Row]:
    def row(name: str, settings: str, speedup: float | None = None) -> Row:
        return Row(name, "ns", partial(runner.measure, f"host {settings}", "ns"), speedup)

    return [
        *(row(shape, f"shape={shape} rounds=100", 2) for shape in SHAPES),
        *(row(f"{shape}_once", f"shape={shape}", 2) for shape in SHAPES),
        row("stencil_1us", "shape=stencil rounds=5 work=700"),
        row("stencil_10us", "shape=stencil work=7000"),
    ]


def device_rows(runner: Runner) -> list[Row]:
    def alone(name: str, unit: str, case: str, field: str, limit: float | None = None) -> Row:
        return Row(name, unit, partial(runner.measure, case, field, TUTTI), limit=limit)

    def on_gpu(name: str, settings: str) -> Row:
        case = f"device device=cuda {settings}"
        return Row(name, "ns", partial(runner.measure, case, "ns"), 1 / 1.1)

    launch = "host_time device=double"
    over_spawning = partial(runner.ratio, "device", "spawned", "ns")
    growth = partial(runner.ratio, f"{launch} tasks=2000", f"{launch} tasks=200", "run_us")
    return [
        alone("device_step", "ns", "device", "ns"),
        alone("device_step_spawned", "ns", "spawned", "ns"),
        Row("device_step_over_spawned", "cost ratio", over_spawning, limit=0.1),
        alone("double_launches", "launches", launch, "launches", 1),
        alone("double_host_time", "us", launch, "run_us"),
        Row("double_2000_over_200_tasks", "cost ratio", growth, limit=2),
        on_gpu("gpu_step", "rounds=1"),
        on_gpu("gpu_step_20_rounds", "rounds=20"),
        on_gpu("gpu_chain", "width=1"),
        on_gpu("gpu_chain_20_rounds", "width=1 rounds=20"),
        alone("gpu_step_spawned", "ns", "spawned device=cuda", "ns"),
    ]


def rows(runner: Runner) -> list[Row]:
    return host_rows(runner) + device_rows(runner)
