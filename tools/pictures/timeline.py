"""Draws a timeline from TUTTI_TRACE: the workers, the critical path, and the tasks that wait."""

import argparse
import itertools
import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from svg import COLOURS, FAINT, INK, Picture

WIDTH, LEFT, RIGHT, TOP = 880, 184, 856, 86
LANE, BAR, CURVE = 44, 28, 48

Event = dict[str, Any]


def family(task: Event) -> str:
    """A task's name without its indices."""
    return re.split(r"[^A-Za-z_ ]", task["name"])[0].strip() or "task"


def tick_step(length: float) -> float:
    steps = (digit * 10.0**power for power in itertools.count(-3) for digit in (1, 2, 5))
    return next(step for step in steps if length / step <= 8)


def draw(document: dict[str, Any], title: str) -> Picture:
    events, totals = document["traceEvents"], document["otherData"]
    tasks = [event for event in events if event["ph"] == "X" and event["cat"] in ("task", "data")]
    if not tasks:
        sys.exit("the trace has no tasks")
    names = {
        event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"
    }
    lanes = {
        track: TOP + LANE * at for at, track in enumerate(sorted({task["tid"] for task in tasks}))
    }
    start = min(task["ts"] for task in tasks)
    length = max(task["ts"] + task["dur"] for task in tasks) - start
    curves: dict[str, list[tuple[float, float]]] = {}
    for event in events:
        if event["ph"] == "C":
            curves.setdefault(event["name"], []).append((event["ts"], event["args"]["tasks"]))
    curves = {name: points for name, points in curves.items() if any(y >= 1 for _, y in points)}

    def x(time: float) -> float:
        return LEFT + (RIGHT - LEFT) * min(max(float((time - start) / length), 0), 1)

    bottom = TOP + LANE * len(lanes) + CURVE * len(curves)
    subtitle = (
        f"{totals['tasks']} tasks and {totals['edges']} edges; work {totals['work_ns'] / 1e6:.1f} ms, "
        f"span {totals['span_ns'] / 1e6:.1f} ms, elapsed {length / 1e3:.1f} ms"
    )
    picture = Picture(WIDTH, bottom + 30, title, subtitle)
    step = tick_step(length)
    for tick in range(int(length / step) + 1):
        picture.grid_line(x(start + tick * step), TOP - 4, bottom, f"{tick * step / 1e3:g} ms")

    families = [name for name, _ in Counter(map(family, tasks)).most_common(len(COLOURS) - 1)]
    colours = dict(zip(families, (COLOURS[4], *COLOURS[1:4], COLOURS[0], COLOURS[5]), strict=False))
    after_legend = picture.legend(LEFT, 70, colours)
    picture.add("path", d=f"M{after_legend},66h22", stroke=INK, stroke_width=1.3)
    picture.text(after_legend + 28, 70, "critical path")
    for track, y in lanes.items():
        picture.text(LEFT - 10, y + 18, names[track], text_anchor="end")
    for task in tasks:
        left, right = x(task["ts"]), x(task["ts"] + task["dur"])
        fill = colours.get(family(task), COLOURS[-1])
        picture.add(
            "rect",
            x=left,
            y=lanes[task["tid"]],
            width=max(right - left - 0.7, 0.4),
            height=BAR,
            fill=fill,
        )

    critical = [
        (x(task["ts"] + task["dur"] / 2), lanes[task["tid"]] + BAR / 2)
        for task in tasks
        if task["args"].get("critical")
    ]
    picture.add("polyline", points=listed(critical), fill="none", stroke=INK, stroke_width=1.3)
    for across, down in critical:
        picture.add("circle", cx=across, cy=down, r=2.4, fill=INK)

    for at, (name, samples) in enumerate(curves.items()):
        base, peak = TOP + LANE * len(lanes) + CURVE * (at + 1) - 8, max(y for _, y in samples)
        heights = {round(x(time)): base - (CURVE - 14) * y / peak for time, y in samples}
        outline: list[tuple[float, float]] = [(LEFT, base)]
        for across, down in [*heights.items(), (RIGHT, base)]:
            if abs(down - outline[-1][1]) >= 0.1:
                outline += [(across, outline[-1][1]), (across, down)]
        picture.add("polygon", points=listed(outline), fill="#afb8c1")
        picture.text(LEFT - 10, base - 18, name, text_anchor="end")
        picture.text(LEFT - 10, base - 3, f"up to {peak:.0f} tasks", fill=FAINT, text_anchor="end")
    return picture


def listed(points: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument(
        "--title", default="A tiled Cholesky factorisation, as TUTTI_TRACE records it"
    )
    options = parser.parse_args()
    draw(json.loads(options.trace.read_bytes()), options.title).save(options.svg)


if __name__ == "__main__":
    main()
