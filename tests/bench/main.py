"""Builds the benchmarks against an installed Tutti and prints one table a suite.

A suite is a folder with a CMakeLists.txt, which declares its drivers, and a suite.py, whose
`rows(runner)` describes its table.
"""

import argparse
import re
import runpy
import subprocess
import sys
from pathlib import Path

from support import build, machine
from support.runner import Runner
from support.table import print_table

SUITES = sorted(path.parent.name for path in build.SOURCE.glob("*/suite.py"))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("build_dir", type=Path, help="where drivers and peers go")
    parser.add_argument("prefix", type=Path, help="where Tutti is installed")
    parser.add_argument("suite", nargs="?", choices=SUITES, help="default: all")
    parser.add_argument("--rows", type=pattern, default="", help="only names that match this regex")
    parser.add_argument("--runtimes", type=pattern, default="", help="likewise for the columns")
    parser.add_argument("--rounds", type=positive, default=5, help="processes a figure (5)")
    parser.add_argument("--cores", type=positive, default=2, help="cores, and workers (2)")
    parser.add_argument("--build-only", action="store_true", help="build, and measure nothing")
    return parser.parse_args()


def run_suite(suite: str, options: argparse.Namespace) -> bool:
    """Returns whether every driver that ran gave a right result."""
    known = build.drivers(options.build_dir, suite)
    drivers = [driver for driver in known if options.runtimes.search(driver.runtime)]
    if not drivers:
        sys.exit(f"--runtimes matches none of: {' '.join(driver.runtime for driver in known)}")
    runner = Runner(drivers, options.rounds, machine.choose_cores(options.cores))
    # By path, because a suite may share its name with a standard module, as `copy` does.
    definitions = runpy.run_path(str(build.SOURCE / suite / "suite.py"))
    every_row = definitions["rows"](runner)
    rows = [row for row in every_row if options.rows.search(row.name)]
    if not rows:
        sys.exit(f"--rows matches none of: {' '.join(row.name for row in every_row)}")
    build.compile_drivers(options.build_dir, drivers)
    if options.build_only:
        return True
    print(f"{suite}: {machine.describe(runner.cores)}; medians of up to {options.rounds} rounds")
    for driver in drivers:
        print(f"  {driver.runtime}: {driver.about}")
    print_table(rows, [*runner.programs, *definitions.get("EXTRA_COLUMNS", ())])
    return not runner.failed


def main() -> int:
    options = parse_arguments()
    options.build_dir = options.build_dir.resolve()
    try:
        build.configure(options.build_dir, options.prefix.resolve())
        passed = [run_suite(name, options) for name in SUITES if options.suite in (None, name)]
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.output}\nThe benchmarks did not build.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
