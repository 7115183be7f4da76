"""The figures of one row, by runtime. Lower is better."""

from collections.abc import Callable

TUTTI = "tutti"
# A key whose figure Tutti's is compared with, in place of the lowest peer's.
BEST_PEER = "best peer"

# Each value is a figure, or the reason why there is none.
Figures = dict[str, float | str]


def numbers(figures: Figures) -> dict[str, float]:
    return {runtime: value for runtime, value in figures.items() if not isinstance(value, str)}


def best_peer(figures: Figures) -> float | None:
    if isinstance(figures.get(BEST_PEER), str):
        return None
    peers = {runtime: value for runtime, value in numbers(figures).items() if runtime != TUTTI}
    return peers.get(BEST_PEER, min(peers.values(), default=None))


def combine(parts: list[Figures], how: Callable[[list[float]], float]) -> Figures:
    """One figure a runtime out of several; a runtime that lacks one keeps the reason."""
    combined: Figures = {}
    for runtime in parts[0]:
        values = [part[runtime] for part in parts]
        present = [value for value in values if not isinstance(value, str)]
        reasons = [value for value in values if isinstance(value, str)]
        combined[runtime] = reasons[0] if reasons else how(present)
    return combined
