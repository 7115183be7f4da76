"""Draws the cost of a task in each runtime, from the saved output of `./dev bench tasks`."""

import argparse
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from svg import COLOURS, FAINT, GRID, Picture

ROWS = (
    "chain stencil wavefront random independent fibonacci tree butterfly cholesky random_far "
    "fan_in fork_join fan_out"
)
NAMES = {
    "tutti": "Tutti",
    "taskflow": "Taskflow",
    "tf_pool": "Taskflow, pooled",
    "onetbb": "oneTBB",
    "openmp": "OpenMP",
    "starpu": "StarPU",
}
WIDTH, LEFT, RIGHT, TOP, ROW = 880, 120, 760, 88, 24


@dataclass(frozen=True)
class Row:
    name: str
    costs: dict[str, float]
    speedup: str


def read(text: str) -> tuple[str, list[Row]]:
    """What the `tasks` suite says of the machine, and the rows that are drawn."""
    suite = re.search(r"^tasks: (.*?)\n.*?((?:^\|[^\n]*\n?)+)", text, re.MULTILINE | re.DOTALL)
    if suite is None:
        sys.exit("there is no table of the tasks suite in that file")
    header, _, *lines = (
        [cell.strip() for cell in line.split("|")] for line in suite[2].splitlines()
    )
    rows = []
    for line in lines:
        cells = dict(zip(header, line, strict=True))
        costs = {
            name: float(cells[name])
            for name in NAMES
            if re.fullmatch(r"[\d.]+", cells.get(name, ""))
        }
        if cells["row"] in ROWS.split() and "tutti" in costs:
            rows.append(Row(cells["row"], costs, cells["speed-up"]))
    if not rows:
        sys.exit(f"the table has a figure for Tutti in none of: {ROWS}")
    return suite[1], rows


def draw(machine: str, rows: list[Row]) -> Picture:
    costs = [cost for row in rows for cost in row.costs.values()]
    low, high = math.log10(min(costs) / 1.6), math.log10(max(costs) * 1.2)

    def x(cost: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(cost) - low) / (high - low)

    bottom = TOP + ROW * len(rows)
    picture = Picture(
        WIDTH, bottom + 30, "Nanoseconds a task, on a logarithmic scale; lower is better", machine
    )
    colours = dict(zip(NAMES, COLOURS, strict=False))
    shown = {NAMES[name]: colours[name] for name in NAMES if any(name in row.costs for row in rows)}
    picture.legend(LEFT, 72, shown)
    picture.text(WIDTH - 16, 66, "speed-up over", fill=FAINT, text_anchor="end")
    picture.text(WIDTH - 16, 80, "the best peer", fill=FAINT, text_anchor="end")
    for tick in (digit * 10**power for power in range(8) for digit in (1, 3)):
        if low <= math.log10(tick) <= high:
            picture.grid_line(x(tick), TOP, bottom, f"{tick:,}")

    for at, row in enumerate(rows):
        y, ours = TOP + ROW * (at + 0.5), row.costs["tutti"]
        picture.add("line", x1=x(min(row.costs.values())), y1=y, x2=RIGHT, y2=y, stroke=GRID)
        picture.text(LEFT - 12, y + 4, row.name, text_anchor="end")
        for name, cost in reversed(row.costs.items()):
            radius = 6 if name == "tutti" else 4.5
            picture.add("circle", cx=x(cost), cy=y, r=radius, fill=colours[name], stroke="white")
        leftmost = x(min(row.costs.values()))
        picture.text(leftmost - 10, y + 4, f"{ours:.0f}", fill=colours["tutti"], text_anchor="end")
        picture.text(
            WIDTH - 16, y + 4, row.speedup.replace("x", "×"), text_anchor="end", font_weight="bold"
        )
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="what ./dev bench printed")
    parser.add_argument("svg", type=Path)
    options = parser.parse_args()
    draw(*read(options.output.read_text(encoding="utf-8"))).save(options.svg)


if __name__ == "__main__":
    main()
