"""Repeats tests with more processes than cores, to find races. `./dev repeat` runs it.

Every test runs once. After that the next is always the one that has had the least time, so a limit
on time cuts only the runs of the slowest. Other arguments choose tests, as they do for ctest.
"""

from __future__ import annotations

import argparse
import heapq
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# These build, read or sweep things, and race with nothing that the other areas leave out.
AREAS_LEFT_OUT = {"abi", "compat", "docs", "harness", "hostile", "package"}
# Many tests mostly sleep, and the cores must be contended all the same.
PROCESSES_PER_CORE = 6
# A test that has failed this often has made its point.
ENOUGH_FAILURES = 3
SECONDS_BETWEEN_REPORTS = 60


@dataclass
class Test:
    name: str
    command: list[str]
    properties: dict[str, Any]
    started: int = 0
    runs: int = 0
    seconds: float = 0
    is_skipped: bool = False
    failures: list[str] = field(default_factory=list)

    def is_wanted(self, times: int) -> bool:
        return self.started < times and not self.is_skipped and len(self.failures) < ENOUGH_FAILURES

    def matches(self, kind: str, output: str) -> bool:
        patterns = self.properties.get(f"{kind}_REGULAR_EXPRESSION", [])
        return any(re.search(pattern, output, re.DOTALL) for pattern in patterns)

    def judge(self, status: int | None, output: str) -> str:
        """As ctest does: "passed", "skipped", or what went wrong."""
        if status is None:
            return "timed out"
        if status == self.properties.get("SKIP_RETURN_CODE") or self.matches("SKIP", output):
            return "skipped"
        if status < 0:
            return f"died of signal {-status}"
        if "PASS_REGULAR_EXPRESSION" in self.properties:
            return "passed" if self.matches("PASS", output) else "printed the wrong text"
        if status != 0:
            return f"exited with {status}"
        return "printed the wrong text" if self.matches("FAIL", output) else "passed"

    def run(self, folder: str) -> tuple[int | None, str]:
        """The exit status, which is None after a timeout, and the output."""
        variables = dict(pair.split("=", 1) for pair in self.properties.get("ENVIRONMENT", []))
        with subprocess.Popen(
            self.command,
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=self.properties.get("TIMEOUT", 600))[0]
            except subprocess.TimeoutExpired as hang:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                return None, (hang.output or b"").decode(errors="replace")
            return process.returncode, output.decode(errors="replace")


def list_tests(build: Path, choice: list[str]) -> list[Test]:
    command = ["ctest", "--test-dir", str(build), "--show-only=json-v1", *choice]
    tests = []
    for test in json.loads(subprocess.check_output(command))["tests"]:
        properties = {entry["name"]: entry["value"] for entry in test.get("properties", [])}
        is_left_out = AREAS_LEFT_OUT.intersection(properties.get("LABELS", []))
        if not is_left_out and "FIXTURES_REQUIRED" not in properties:
            if "command" not in test:
                sys.exit(f"repeat: {test['name']} has not been built")
            tests.append(Test(test["name"], test["command"], properties))
    return tests


class Repeater:
    def __init__(self, tests: list[Test], times: int, seconds: float, logs: Path) -> None:
        self.tests = tests
        self.times = times
        self.logs = logs
        self.deadline = time.monotonic() + seconds
        self.next_report = time.monotonic() + SECONDS_BETWEEN_REPORTS
        self.changed = threading.Condition()
        # The time that each test has had, and its index. It leaves the line during its first run.
        self.line = [(0.0, index) for index in range(len(tests))]
        self.first_runs_left = len(tests)

    def take(self) -> int | None:
        with self.changed:
            while time.monotonic() < self.deadline and (self.line or self.first_runs_left):
                if not self.line:
                    self.changed.wait()
                    continue
                index = heapq.heappop(self.line)[1]
                test = self.tests[index]
                if test.is_wanted(self.times):
                    test.started += 1
                    if test.runs:
                        heapq.heappush(self.line, (test.seconds / test.runs * test.started, index))
                    return index
        return None

    def record(self, index: int, seconds: float, verdict: str, output: str) -> None:
        test = self.tests[index]
        with self.changed:
            test.runs += 1
            test.seconds += seconds
            if test.runs == 1:
                heapq.heappush(self.line, (seconds, index))
                self.first_runs_left -= 1
                self.changed.notify_all()
            if verdict == "skipped":
                test.is_skipped = True
            elif verdict != "passed":
                log = self.logs / f"{test.name}.{test.runs}.txt"
                test.failures.append(f"run {test.runs} {verdict}: {log}")
                log.write_text(output)
                print(f"FAILED {test.name}: run {test.runs} {verdict}", flush=True)
            if time.monotonic() > self.next_report:
                self.next_report += SECONDS_BETWEEN_REPORTS
                print(self.totals(), flush=True)

    def work(self) -> None:
        # A folder of its own, since a test may run beside itself.
        with tempfile.TemporaryDirectory() as folder:
            while (index := self.take()) is not None:
                test, start = self.tests[index], time.monotonic()
                try:
                    status, output = test.run(folder)
                    verdict = test.judge(status, output)
                except OSError as error:
                    verdict, output = "could not start", str(error)
                self.record(index, time.monotonic() - start, verdict, output)

    def stop(self, *_: object) -> None:
        self.deadline = 0

    def totals(self) -> str:
        tests = self.tests
        return (
            f"{sum(test.runs for test in tests)} runs of {len(tests)} tests: "
            f"{sum(test.runs == self.times and not test.failures for test in tests)} passed "
            f"{self.times} times, {sum(test.is_skipped for test in tests)} skipped, "
            f"{sum(bool(test.failures) for test in tests)} failed"
        )

    def summarise(self) -> None:
        table = self.logs / "runs.txt"
        tests = sorted(self.tests, key=lambda test: test.runs)
        ran = [test for test in tests if not test.is_skipped]
        table.write_text("".join(f"{t.runs}\t{t.seconds:.1f} s\t{t.name}\n" for t in ran))
        print(f"\n{self.totals()}")
        if short := [test.runs for test in ran if test.runs < self.times and not test.failures]:
            print(
                f"Time ran out for {len(short)}, which passed {short[0]} to {short[-1]} times, "
                f"{short[len(short) // 2]} at the median: {table}"
            )
        for test in tests:
            if test.failures:
                heading = f"{test.name} failed {len(test.failures)} of {test.runs} runs"
                print(heading, *test.failures, sep="\n  ")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev repeat", description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, required=True, help="CMake's build folder")
    parser.add_argument("--times", type=int, default=200, help="runs of each test (200)")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no run after this")
    processes = PROCESSES_PER_CORE * len(os.sched_getaffinity(0))
    parser.add_argument("--processes", type=int, default=processes, help=f"at once ({processes})")
    arguments, choice = parser.parse_known_args()
    if min(arguments.times, arguments.minutes, arguments.processes) <= 0:
        parser.error("--times, --minutes and --processes must be above 0")
    tests = list_tests(arguments.build, choice)
    if not tests:
        parser.error(f"no test is chosen; these are left out: {', '.join(sorted(AREAS_LEFT_OUT))}")

    logs = arguments.build / "repeat"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    repeater = Repeater(tests, arguments.times, arguments.minutes * 60, logs)
    signal.signal(signal.SIGINT, repeater.stop)
    signal.signal(signal.SIGTERM, repeater.stop)
    with ThreadPoolExecutor(arguments.processes) as pool:
        for worker in [pool.submit(repeater.work) for _ in range(arguments.processes)]:
            worker.result()
    repeater.summarise()
    sys.exit(any(test.failures for test in tests))


if __name__ == "__main__":
    main()
