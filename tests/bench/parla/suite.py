"""The cost of a task through the Parla headers. docs/parla.md explains each row."""

from functools import partial

from support.runner import Runner
from support.table import Row


def rows(runner: Runner) -> list[Row]:
    idle = partial(runner.measure, "idle", "percent", rounds=1)
    return [
        Row("chain", "ns/task", partial(runner.measure, "chain", "ns")),
        Row("independent", "ns/task", partial(runner.measure, "independent", "ns")),
        Row("cpu_idle", "% of a core", idle, limit=1),
    ]
