"""Recording and replaying command buffers. See docs/performance-devices.md."""

from functools import partial

from support.figures import TUTTI
from support.runner import Runner
from support.table import Row

# Each runs 1,000 commands.
SHAPES = {
    "chain": "layers=1000",
    "layers": "layers=100 width=10",
    "loop": "layers=10 iterations=100",
}


def replay_rows(runner: Runner) -> list[Row]:
    def replay(name: str, settings: str, speedup: float | None) -> Row:
        return Row(name, "ns", partial(runner.measure, f"replay {settings}", "ns"), speedup)

    def against_stream(name: str, settings: str) -> Row:
        ratio = partial(runner.ratio, f"replay {settings}", f"one_by_one {settings}", "ns")
        return Row(f"{name}_over_one_by_one", "cost ratio", ratio, limit=1)

    return [
        *(replay(name, settings, 1.5) for name, settings in SHAPES.items()),
        replay("narrow_layers", "layers=500 width=2", None),
        replay("wide_layers", "layers=4 width=250", None),
        replay("layers_1us", "layers=100 width=10 rounds=700", None),
        replay("layers_10us", "layers=100 width=10 rounds=7000", None),
        *(against_stream(name, settings) for name, settings in SHAPES.items()),
        *(
            replay(f"gpu_{name}", f"{settings} device=cuda", 1 / 1.05)
            for name, settings in SHAPES.items()
        ),
    ]


def build_rows(runner: Runner) -> list[Row]:
    def case(commands: int) -> str:
        return f"build layers={commands // 10} width=10"

    def costs(step: str) -> list[Row]:
        field = f"{step}_ns"
        growth = partial(runner.ratio, case(100_000), case(10_000), field)
        return [
            *(
                Row(
                    f"{step}_{size}k",
                    "ns",
                    partial(runner.measure, case(1000 * size), field, TUTTI),
                )
                for size in (1, 10, 100)
            ),
            Row(f"{step}_100k_over_10k", "cost ratio", growth, limit=2),
        ]

    return costs("record") + costs("update")


def rows(runner: Runner) -> list[Row]:
    return replay_rows(runner) + build_rows(runner)
