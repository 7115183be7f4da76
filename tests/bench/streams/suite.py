"""The cost of work on a stream. See docs/performance-devices.md."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row

OPERATIONS = ("launch", "fill", "copy", "callback")
NEVER_IN_STEADY_STATE = ("creations", "allocations", "synchronisations")


def operation_rows(runner: Runner) -> list[Row]:
    def cost(name: str, settings: str) -> Row:
        return Row(name, "ns", partial(runner.measure, f"small {settings}", "ns", TUTTI))

    def against_task(kind: str) -> Row:
        ratio = partial(runner.ratio, f"small kind={kind}", "small kind=task", "ns")
        return Row(f"{kind}_over_task", "cost ratio", ratio, limit=2)

    return [
        *(cost(kind, f"kind={kind}") for kind in ("task", "chain", *OPERATIONS)),
        *(against_task(kind) for kind in OPERATIONS),
        cost("launch_across_streams", "kind=event"),
        cost("task_and_wait", "kind=task_wait items=2000"),
        cost("launch_and_wait", "kind=wait items=2000"),
    ]


def saxpy_rows(runner: Runner) -> list[Row]:
    def saxpy(name: str, settings: str, speedup: float | None) -> Row:
        return Row(name, "us/pass", partial(runner.measure, f"saxpy {settings}", "us"), speedup)

    return [
        saxpy("saxpy_16m", "ranges=0", 1 / 1.1),
        saxpy("saxpy_16m_ranges", "ranges=1", 1 / 1.1),
        saxpy("saxpy_1m_ranges", "ranges=1 elements=1048576 repeats=20", None),
        saxpy("saxpy_64k_ranges", "ranges=1 elements=65536 repeats=100", None),
    ]


def workload_rows(runner: Runner) -> list[Row]:
    return [Row("1000_workloads", "ms", partial(runner.measure, "workloads", "ms"), 1)]


def double_rows(runner: Runner) -> list[Row]:
    def calls(shape: str, field: str, limit: float | None) -> Row:
        count = partial(runner.measure, f"driver_calls shape={shape}", field, TUTTI, rounds=1)
        return Row(f"{shape}_{field}", "calls/task", count, limit=limit)

    held_back = partial(runner.measure, "in_flight workers=1", "held_back", TUTTI, rounds=1)
    return [
        *(calls(shape, field, 0) for shape in ("chain", "wide") for field in NEVER_IN_STEADY_STATE),
        calls("chain", "event_waits", 0),
        calls("chain", "records", None),
        calls("chain", "queries", None),
        Row("64_in_flight", "held back", held_back, limit=0),
    ]


def gpu_rows(runner: Runner) -> list[Row]:
    def cost(way: str) -> Row:
        return Row(
            f"gpu_{way}", "us/kernel", partial(runner.measure, f"gpu_chain way={way}", "us", TUTTI)
        )

    ratio = partial(runner.ratio, "gpu_chain way=tasks", "gpu_chain way=raw", "us")
    return [
        *map(cost, ("raw", "stream", "tasks", "blocking")),
        Row("gpu_tasks_over_raw", "cost ratio", ratio, limit=1.3),
    ]


def rows(runner: Runner) -> list[Row]:
    groups = (operation_rows, saxpy_rows, workload_rows, double_rows, gpu_rows)
    return [row for group in groups for row in group(runner)]
