"""The cost of work on a stream. docs/devices.md explains each row."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row

OPERATIONS = ("launch", "fill", "copy", "callback")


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


def rows(runner: Runner) -> list[Row]:
    return operation_rows(runner) + saxpy_rows(runner)
