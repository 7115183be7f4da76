"""Writes the saved output of `./dev bench` into the tables of docs/performance-*.md.

A row keeps its description. Given several runs, a cell has their median or their range.
A row that the machine could not measure is left out.
"""

import argparse
import re
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
SERVER_PAGE = DOCS / "performance-server.md"
SUITE = re.compile(
    r"^(\w+): ([^\n]*); medians of[^\n]*\n(?:  [^\n]*\n)*\n((?:\|[^\n]*\n)+)", re.MULTILINE
)
# Runtimes with one title share a column, which has the lower figure.
TITLES = {
    "tutti": "Tutti",
    "taskflow": "Taskflow",
    "tf_pool": "Taskflow",
    "onetbb": "oneTBB",
    "openmp": "OpenMP",
    "starpu": "StarPU",
    "cuda_graph": "CUDA graph",
    "libc": "C library",
    "plain": "Plain MPI",
}
FIRST, LAST = ("Row", "Measures", "Unit"), ("Speed-up", "Target")
# Runs whose figures are further apart than this give a range.
SPREAD = 1.1

Cells = dict[str, str]


@dataclass
class Suite:
    machines: set[str] = field(default_factory=set)
    # Each row's cells in each run, in the order of the output.
    rows: dict[str, list[Cells]] = field(default_factory=lambda: defaultdict(list))


def read_table(text: str) -> list[Cells]:
    header, _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()
    )
    return [dict(zip(header, line, strict=True)) for line in lines]


def read_runs(texts: list[str]) -> dict[str, Suite]:
    suites: dict[str, Suite] = defaultdict(Suite)
    for name, machine, table in SUITE.findall("\n".join(texts)):
        suites[name].machines.add(machine)
        for cells in read_table(table):
            if "FAILED" in cells.values():
                sys.exit(f"the row {cells['row']} of the {name} suite has failed")
            if cells["tutti"] != "n/a":
                suites[name].rows[cells["row"]].append(cells)
    return suites


def summarise(values: list[float], with_range: bool) -> str:
    def shown(value: float) -> str:
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"

    if not values:
        return ""
    low, high = min(values), max(values)
    if with_range and high > SPREAD * low and shown(low) != shown(high):
        return f"{shown(low)} to {shown(high)}"
    return shown(statistics.median(values))


def figures(runs: list[Cells]) -> Cells:
    """All of a row but its name and its description."""
    columns: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        own: dict[str, float] = {}
        for runtime, cell in run.items():
            if runtime != "row" and re.fullmatch(r"-?[\d.]+x?", cell):
                title = TITLES.get(runtime, runtime.replace("_", " ").capitalize())
                value = float(cell.rstrip("x"))
                own[title] = min(value, own.get(title, value))
        for title, value in own.items():
            columns[title].append(value)
    cells = {
        title: summarise(values, title in ("Tutti", "Speed-up"))
        for title, values in columns.items()
    }
    target = runs[-1]["target"]
    if any(run["verdict"] == "MISSED" for run in runs):
        judged = "Tutti" if target.startswith("<=") else "Speed-up"
        cells[judged] = f"**{cells[judged]}**"
    return {
        "Unit": runs[-1]["unit"],
        **cells,
        "Target": target.replace(">=", "≥").replace("<=", "≤").rstrip("x"),
    }


def write_table(rows: list[Cells]) -> str:
    used = dict.fromkeys(title for row in rows for title, cell in row.items() if cell)
    runtimes = [
        title for title in dict.fromkeys([*TITLES.values(), *used]) if title not in FIRST + LAST
    ]
    header = [title for title in (*FIRST, *runtimes, *LAST) if title in used]
    lines = (" | ".join(row.get(title, "") for title in header) for row in rows)
    body = "".join(f"| {line} |\n".replace("  ", " ") for line in lines)
    return f"| {' | '.join(header)} |\n{'|---' * len(header)}|\n{body}"


def fill(name: str, suite: Suite, pages: list[Path]) -> None:
    place = re.compile(
        rf"^## The `{name}` suite\n.*?^(\| Row \|.*?\n)\nMeasured on [^\n]*\n",
        re.MULTILINE | re.DOTALL,
    )
    for page in pages:
        text = page.read_text(encoding="utf-8")
        if found := place.search(text):
            break
    else:
        sys.exit(f"no page has a table for the {name} suite")
    rows = {cells["Row"].strip("`"): cells for cells in read_table(found[1])}
    for row in rows:
        if row not in suite.rows:
            print(f"{name}: {row} is in no run, and keeps its figures")
    for row, runs in suite.rows.items():
        if row not in rows:
            print(f"{name}: {row} is new, and needs a description in {page.name}")
        rows[row] = {
            "Row": f"`{row}`",
            "Measures": rows.get(row, {}).get("Measures", ""),
            **figures(runs),
        }
    count = max(len(runs) for runs in suite.rows.values())
    source = (
        f"Measured on {' and '.join(sorted(suite.machines))}, in {count} run{'s' * (count > 1)}."
    )
    table = write_table(list(rows.values()))
    page.write_text(
        f"{text[: found.start(1)]}{table}\n{source}\n{text[found.end() :]}", encoding="utf-8"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outputs", nargs="+", type=Path, help="what ./dev bench printed")
    parser.add_argument("--server", action="store_true", help=f"fill {SERVER_PAGE.name} instead")
    options = parser.parse_args()
    others = sorted(set(DOCS.glob("performance-*.md")) - {SERVER_PAGE})
    suites = read_runs([path.read_text(encoding="utf-8") for path in options.outputs])
    if not suites:
        sys.exit("there is no table of a suite in those files")
    for name, suite in suites.items():
        fill(name, suite, [SERVER_PAGE] if options.server else others)


if __name__ == "__main__":
    main()
