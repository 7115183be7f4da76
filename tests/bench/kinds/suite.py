"""The cost of a task by what it uses. See docs/performance-tasks.md."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row

# The most instructions that one more task of each kind may take.
INSTRUCTIONS = {
    "plain": 900,
    "named": 1100,
    "ranked": 1300,
    "arrays": 1700,
    "placed": 2000,
    "device": 4000,
}


def rows(runner: Runner) -> list[Row]:
    def time(name: str, case: str) -> Row:
        return Row(name, "ns/task", partial(runner.measure, case, "ns", TUTTI))

    def instructions(kind: str) -> Row:
        count = partial(runner.instructions, f"one_core kind={kind} ms=0", "tasks", 16_000, 48_000)
        return Row(f"instructions_{kind}", "a task", count, limit=INSTRUCTIONS[kind])

    def sharing(kind: str) -> Row:
        cases = (f"two_threads kind={kind}", f"two_processes kind={kind}")
        return Row(f"sharing_{kind}", "cost ratio", partial(runner.ratio, *cases, "ns"), limit=1.15)

    def memory(kind: str) -> Row:
        added = partial(runner.measure, f"waiting kind={kind}", "mb", TUTTI, rounds=1)
        return Row(f"memory_1m_{kind}", "MB", added, limit=160)

    in_spawns = partial(runner.ratio, "one_core kind=keyed", "one_core kind=plain", "ns")
    return [
        *(time(kind, f"one_core kind={kind}") for kind in INSTRUCTIONS),
        *(instructions(kind) for kind in INSTRUCTIONS),
        *(sharing(kind) for kind in INSTRUCTIONS),
        Row(
            "all_cores_device", "ns/task", partial(runner.measure, "all_cores kind=device", "ns"), 4
        ),
        time("all_cores_mixed", "all_cores kind=mixed devices=3"),
        *(memory(kind) for kind in ("named", "ranked", "keyed")),
        Row("keyed_task", "plain tasks", in_spawns, limit=3),
    ]
