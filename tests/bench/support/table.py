"""Rows, their targets, and the Markdown table that shows them."""

from collections.abc import Callable
from dataclasses import dataclass

from support.figures import TUTTI, Figures, best_peer, numbers


@dataclass(frozen=True)
class Row:
    """One line of a table, measured when it is printed. It has at most one target."""

    name: str
    unit: str
    measure: Callable[[], Figures]
    speedup: float | None = None  # the least that the best peer's figure over Tutti's may be
    limit: float | None = None  # the most that Tutti's figure may be


def _cell(value: float | str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return "FAILED" if value.startswith("FAILED") else "n/a"
    return f"{value:.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def _judge(row: Row, figures: Figures) -> tuple[str, str, str]:
    """The speed-up, the target and the verdict."""
    ours, theirs = numbers(figures).get(TUTTI), best_peer(figures)
    speedup = theirs / ours if ours and theirs and row.limit is None else None
    shown = "" if speedup is None else f"{speedup:.2f}x"
    if row.limit is not None:
        target, met = f"<= {row.limit:g}", None if ours is None else ours <= row.limit
    elif row.speedup is not None:
        target, met = f">= {row.speedup:.2g}x", None if speedup is None else speedup >= row.speedup
    else:
        return shown, "", ""
    return shown, target, {True: "met", False: "MISSED", None: "unknown"}[met]


def print_table(rows: list[Row], runtimes: list[str]) -> None:
    header = ["row", "unit", *runtimes, "speed-up", "target", "verdict"]
    widths = [max(len(title), 8) for title in header]
    widths[0] = max(len(text) for text in ["row", *(row.name for row in rows)])
    widths[1] = max(len(text) for text in ["unit", *(row.unit for row in rows)])

    def line(cells: list[str]) -> None:
        padded = (
            cell.ljust(width) if column < 2 else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        print(f"| {' | '.join(padded)} |", flush=True)

    print()
    line(header)
    line(["-" * width for width in widths])
    notes: dict[str, list[str]] = {}
    for row in rows:
        figures = row.measure()
        cells = (_cell(figures.get(runtime)) for runtime in runtimes)
        speedup, target, verdict = _judge(row, figures)
        line([row.name, row.unit, *cells, speedup, target, verdict])
        for runtime, value in figures.items():
            if isinstance(value, str):
                notes.setdefault(f"{runtime}: {value}", []).append(row.name)
        if verdict == "MISSED":
            notes.setdefault("Targets missed", []).append(row.name)
    print()
    for note, names in notes.items():
        print(f"{note} ({', '.join(names)})")
