"""Messages as tasks against blocking MPI, on two ranks. See docs/performance-hosts.md."""

from functools import partial

from support.figures import TUTTI, Figures, combine
from support.runner import Runner
from support.table import Row

PLAIN = "plain"
SMALL = "ping_pong bytes=8"


def added(runner: Runner) -> Figures:
    times = runner.measure(SMALL, "ns")
    if TUTTI not in times or PLAIN not in times:
        return {}
    return combine([{TUTTI: times[TUTTI]}, {TUTTI: times[PLAIN]}], lambda pair: pair[0] - pair[1])


def rows(runner: Runner) -> list[Row]:
    def one_way(name: str, case: str) -> Row:
        return Row(f"one_way_{name}", "ns", partial(runner.measure, case, "ns"))

    def heat(size: int, steps: int, speedup: float | None) -> Row:
        case = f"heat size={size} steps={steps}"
        return Row(f"heat_{size}", "us a step", partial(runner.measure, case, "us"), speedup)

    return [
        one_way("8B", SMALL),
        Row("one_way_8B_added", "ns", partial(added, runner), limit=2000),
        one_way("1MiB", "ping_pong bytes=1048576 trips=20"),
        # A step this short shows the cost of the tasks themselves.
        heat(256, 1000, None),
        heat(1024, 100, 1),
        heat(4096, 10, 1),
    ]
