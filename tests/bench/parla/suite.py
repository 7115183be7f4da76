"""The cost of a task through the Parla headers. See docs/performance-hosts.md."""

from functools import partial

from support.runner import Runner
from support.table import Row

# In a mix, one task in ten has the body and the others are empty.
BODIES = {
    "10us": "us=10 tasks=4000",
    "100us": "us=100 tasks=1000",
    "1ms": "us=1000 tasks=160",
    "mix_100us": "us=100 every=10 tasks=4000",
    "mix_1ms": "us=1000 every=10 tasks=1600",
}


def rows(runner: Runner) -> list[Row]:
    def cost(name: str, case: str, workers: int) -> Row:
        measure = partial(runner.measure, f"{case} workers={workers}", "ns")
        return Row(f"{name}_{workers}_workers", "ns/task", measure)

    cases = {
        **{shape: shape for shape in ("chain", "independent")},
        **{f"{shape}_vcu": f"{shape} vcus=1" for shape in ("chain", "independent")},
        **{
            f"{action}_{name}": f"independent vcus=1 {body} sleep={sleeps}"
            for sleeps, action in enumerate(("compute", "sleep"))
            for name, body in BODIES.items()
        },
    }
    polling = partial(runner.ratio, "counts tasks=100000", "counts tasks=1000", "ns")
    return [
        *(cost(name, case, workers) for workers in (2, 8) for name, case in cases.items()),
        Row("counts", "ns/poll", partial(runner.measure, "counts", "ns")),
        Row("100x_tasks_counts", "cost ratio", polling, limit=1.2),
        Row(
            "cpu_idle", "% of a core", partial(runner.measure, "idle", "percent", rounds=1), limit=1
        ),
    ]
