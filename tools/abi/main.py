"""Compares the C headers with the committed description of the ABI. `./dev abi` runs `update`."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from describe import Undescribable, describe

HEADING = "# The ABI that every release keeps. `./dev abi` adds to it. Do not edit.\n"

Facts = dict[str, str]


def parse(description: str) -> Facts:
    lines = (line.partition(": ") for line in description.splitlines() if not line.startswith("#"))
    return {key: value for key, _, value in lines}


def number_in(fact: str) -> int:
    """A struct's size, or a field's offset."""
    return int(fact.removeprefix("at ").split()[0].rstrip(","))


def is_compatible(key: str, old: Facts, new: Facts) -> bool:
    """Whether a fact that has changed does no harm to a program."""
    kind, name = key.split()
    if kind == "struct":
        return f"field {name}.struct_size" in old and number_in(new[key]) > number_in(old[key])
    if kind == "parameters":
        after = new[key].split()
        return all(
            one not in after or after.index(one) == at for at, one in enumerate(old[key].split())
        )
    return False


def breaks(old: Facts, new: Facts) -> Iterator[str]:
    """A struct has no unnamed padding, so a new field that is not at its end moves another."""
    for key, value in old.items():
        if key not in new:
            yield f"{key} is gone"
        elif new[key] != value and not is_compatible(key, old, new):
            yield f"{key} was `{value}`, and is `{new[key]}`"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "update"])
    parser.add_argument("include", type=Path, help="the folder that holds tutti/tutti.h")
    parser.add_argument("description", type=Path)
    parser.add_argument("--complete", action="store_true", help="check that additions are recorded")
    arguments = parser.parse_args()
    try:
        committed = arguments.description.read_text()
        current = HEADING + describe(arguments.include, os.environ.get("CXX", "c++"))
    except (OSError, Undescribable) as error:
        sys.exit(f"abi: {error}")

    old, new = parse(committed), parse(current)
    if broken := list(breaks(old, new)):
        sys.exit("\n  ".join(["abi: this would break programs; add a new name instead:", *broken]))
    for key, value in new.items():
        if old.get(key) != value:
            print(f"compatible: {key}: {value}")
    if arguments.action == "update":
        arguments.description.write_text(current)
    elif arguments.complete and old != new:
        sys.exit("abi: the description lacks these; run ./dev abi")


if __name__ == "__main__":
    main()
