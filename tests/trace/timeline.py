"""Reads a timeline as a viewer would, and holds it to Chrome's Trace Event Format."""

import json
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

FIELDS = {
    "M": {"name", "args"},
    "X": {"name", "cat", "ts", "dur"},
    "i": {"name", "ts", "s"},
    "s": {"name", "cat", "ts", "id"},
    "f": {"name", "cat", "ts", "id", "bp"},
    "C": {"name", "ts", "args"},
}


@dataclass(frozen=True)
class Slice:
    name: str
    category: str
    track: str
    start: Decimal
    end: Decimal
    args: dict[str, Any]


class Timeline:
    def __init__(self, path: Path) -> None:
        document = json.loads(path.read_bytes().decode("utf-8"), parse_float=Decimal)
        self.totals: dict[str, int] = document["otherData"]
        events = defaultdict(list)
        for event in document["traceEvents"]:
            assert event.keys() >= FIELDS[event["ph"]] | {"pid", "tid"}, event
            assert event.get("ts", 0) >= 0 and event.get("dur", 1) > 0, event
            events[event["ph"]].append(event)

        named = (event for event in events["M"] if event["name"] == "thread_name")
        self.tracks = {event["tid"]: event["args"]["name"] for event in named}
        self.counters = {event["name"] for event in events["C"] if event["args"]["tasks"] > 0}
        self.marks = [event["name"] for event in events["i"]]
        self._by_track: dict[int, list[Slice]] = defaultdict(list)
        for event in sorted(events["X"], key=lambda event: (event["ts"], -event["dur"])):
            track, start, args = event["tid"], event["ts"], event.get("args", {})
            self._by_track[track].append(
                Slice(
                    event["name"],
                    event["cat"],
                    self.tracks[track],
                    start,
                    start + event["dur"],
                    args,
                )
            )
        self.slices = [one for track in self._by_track.values() for one in track]
        self._check_nesting()

        starts = {event["id"]: event for event in events["s"]}
        assert len(starts) == len(events["s"]) == len(events["f"])
        assert all(starts[end["id"]]["ts"] <= end["ts"] for end in events["f"])
        self.arrows = [(self._at(starts[end["id"]]), self._at(end)) for end in events["f"]]

    def _check_nesting(self) -> None:
        for track in self._by_track.values():
            outer: list[Slice] = []
            for one in track:
                outer = [other for other in outer if other.end > one.start]
                assert all(one.end <= other.end for other in outer), (one, outer)
                outer.append(one)

    def _at(self, event: dict[str, Any]) -> Slice:
        """The innermost slice, to which one end of an arrow binds."""
        track, time = self._by_track[event["tid"]], event["ts"]
        return next(one for one in reversed(track) if one.start <= time < one.end)

    def named(self, name: str) -> list[Slice]:
        return sorted((one for one in self.slices if one.name == name), key=lambda one: one.start)

    def only(self, name: str) -> Slice:
        (found,) = self.named(name)
        return found
