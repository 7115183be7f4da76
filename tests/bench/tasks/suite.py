"""The cost of a task, in time and memory. See docs/performance-tasks.md."""

from functools import partial
from statistics import geometric_mean

from support.figures import BEST_PEER, TUTTI, Figures, best_peer, combine, numbers
from support.runner import Runner
from support.table import Row

TASKS = 100_000
MAIN_SHAPES = ("chain", "stencil", "wavefront", "random")
OTHER_SHAPES = ("tree", "butterfly", "cholesky", "random_far", "fan_in", "fork_join")


def graph(shape: str, tasks: int = TASKS) -> str:
    return f"graph shape={shape} tasks={tasks}"


def mean_of_main_shapes(runner: Runner, field: str) -> Figures:
    """Compares with the best peer of each shape, which need not be the same one."""
    parts = [runner.measure(graph(shape), field) for shape in MAIN_SHAPES]
    best = [figure for part in parts if (figure := best_peer(part)) is not None]
    means = combine(parts, geometric_mean)
    if len(best) == len(parts):
        means[BEST_PEER] = geometric_mean(best)
    return means


def stencil_of_10_us_tasks(runner: Runner) -> Figures:
    """Sizes the body once, so that every runtime gets the same number of steps."""
    probe = 10_000
    serial = runner.measure(f"{graph('stencil', 500)} steps={probe}", "serial_ns", rounds=1)
    fastest = min(numbers(serial).values(), default=None)
    if fastest is None:
        return serial
    steps = round(probe * 10_000 / fastest)
    return runner.measure(f"{graph('stencil', 4000)} steps={steps}", "ns")


def speed_rows(runner: Runner) -> list[Row]:
    def cost(name: str, case: str, speedup: float) -> Row:
        return Row(name, "ns/task", partial(runner.measure, case, "ns"), speedup)

    return [
        *(cost(shape, graph(shape), 2) for shape in MAIN_SHAPES),
        Row("geomean", "ns/task", partial(mean_of_main_shapes, runner, "ns"), 3),
        Row("geomean_cold", "ns/task", partial(mean_of_main_shapes, runner, "cold_ns")),
        cost("independent", graph("independent"), 2),
        cost("fibonacci", "fibonacci", 1),
        *(cost(shape, graph(shape), 2) for shape in OTHER_SHAPES),
        cost("fan_out", f"{graph('fan_out', 10_001)} hold=1", 2),
        Row("shortest_task", "ns", partial(runner.measure, "grain", "ns", rounds=runner.rounds), 2),
        Row("10us_tasks", "ns/task", partial(stencil_of_10_us_tasks, runner), 1 / 1.03),
        Row("wake_up", "us", partial(runner.measure, "wake", "us", rounds=min(runner.rounds, 3))),
    ]


def scaling_rows(runner: Runner) -> list[Row]:
    def growth(name: str, case: str, baseline: str, limit: float) -> Row:
        return Row(name, "cost ratio", partial(runner.ratio, case, baseline, "ns"), limit=limit)

    crowded = {shape: f"{graph(shape, 20_000)} workers=16" for shape in ("stencil", "independent")}
    return [
        *(
            Row(f"16_workers_{shape}", "ns/task", partial(runner.measure, case, "ns"), 1)
            for shape, case in crowded.items()
        ),
        *(
            growth(f"16_workers_ratio_{shape}", f"{graph(shape)} workers=16", graph(shape), 2)
            for shape in crowded
        ),
        *(
            growth(f"10x_size_{shape}", graph(shape, 10 * TASKS), graph(shape), 1.2)
            for shape in MAIN_SHAPES
        ),
    ]


def idle_rows(runner: Runner) -> list[Row]:
    def count(field: str, workers: int) -> Row:
        measure = partial(runner.measure, f"disturbances workers={workers}", field, TUTTI)
        return Row(f"{field}_{workers}_workers", "in 1,000 tasks", measure)

    def most_workers(shape: str) -> Figures:
        """The cost with a worker on every core over the best with half, a quarter and so on."""
        counts = [len(runner.cores) >> shift for shift in range(len(runner.cores).bit_length())]
        costs = [runner.measure(f"{graph(shape)} workers={n}", "ns", TUTTI) for n in counts]
        return combine(costs, lambda all_costs: all_costs[0] / min(all_costs))

    fields = ("steal_attempts", "shared_writes", "wakeups", "membarriers")
    return [
        *(count(field, workers) for field in fields for workers in (2, 16, 64)),
        *(
            Row(f"most_workers_{shape}", "cost ratio", partial(most_workers, shape), limit=1.25)
            for shape in ("independent", "tree", "butterfly", "cholesky")
        ),
    ]


def placement_rows(runner: Runner) -> list[Row]:
    def placed(shape: str) -> Row:
        case = f"{graph(shape, 20_000)} placed=16"
        return Row(f"placed_{shape}", "ns/task", partial(runner.measure, case, "ns"), 4)

    def queued(tasks: int) -> str:
        return f"{graph('independent', tasks)} placed=1 hold=1"

    growth = partial(runner.ratio, queued(TASKS), queued(TASKS // 10), "ns")
    return [
        *(placed(shape) for shape in (*MAIN_SHAPES, "independent")),
        Row("10x_waiting_for_memory", "cost ratio", growth, limit=1.2),
    ]


def tracing_rows(runner: Runner) -> list[Row]:
    def added(shape: str) -> Row:
        cost = partial(runner.excess, f"{graph(shape)} traced=1", graph(shape), "ns")
        return Row(f"tracing_adds_{shape}", "ns/task", cost, limit=100)

    return [added(shape) for shape in (*MAIN_SHAPES, "independent")]


def footprint_rows(runner: Runner) -> list[Row]:
    def once(name: str, case: str, field: str, limit: float, only: str | None = None) -> Row:
        unit = {"mb": "MB", "percent": "% of a core"}[field]
        return Row(name, unit, partial(runner.measure, case, field, only, rounds=1), limit=limit)

    return [
        once("memory_1m_waiting", "waiting", "mb", 160),
        once("memory_50m_growth", "waves", "mb", 2, only=TUTTI),
        once("cpu_idle", "idle", "percent", 1),
        once("cpu_task_sleeps", "sleeping", "percent", 1),
        once("cpu_tasks_wait", "blocked", "percent", 1, only=TUTTI),
    ]


def rows(runner: Runner) -> list[Row]:
    return (
        speed_rows(runner)
        + scaling_rows(runner)
        + idle_rows(runner)
        + placement_rows(runner)
        + tracing_rows(runner)
        + footprint_rows(runner)
    )
