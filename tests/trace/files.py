"""Runs the programs of programs.cpp and the samples, and checks the files that they leave.

usage: files.py TEST, in the environment that CMakeLists.txt sets
"""

import contextlib
import itertools
import os
import pty
import re
import shutil
import subprocess
import sys
import tempfile
import xml.etree.ElementTree
from pathlib import Path
from typing import NoReturn

from timeline import Timeline

SKIPPED = 77
TIMELINE, GRAPH, SUMMARY = Path("trace.json"), Path("graph.dot"), Path("summary.txt")
ALL_FILES = {
    "TUTTI_TRACE": str(TIMELINE),
    "TUTTI_TRACE_GRAPH": str(GRAPH),
    "TUTTI_TRACE_SUMMARY": str(SUMMARY),
}


def skip(reason: str) -> NoReturn:
    print(f"skipped: {reason}")
    sys.exit(SKIPPED)


def built(variable: str) -> str:
    return os.environ.get(variable) or skip(f"{variable} was not built")


def program(name: str) -> list[str]:
    return [built("PROGRAMS"), f"program_{name}"]


def attempt(command: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def run(command: list[str], **variables: str) -> str:
    result = attempt(command, **variables)
    if result.returncode == SKIPPED:
        skip(result.stdout + result.stderr)
    assert (result.returncode, result.stderr) == (0, ""), result
    return result.stdout


def trace(name: str, **variables: str) -> Timeline:
    run(program(name), **ALL_FILES | variables)
    return Timeline(TIMELINE)


def test_arrows_are_the_edges_and_the_span_is_the_longest_path() -> None:
    printed = run(program("of_a_random_graph"), **ALL_FILES)
    edges = {tuple(line.split()) for line in printed.splitlines()}
    timeline = Timeline(TIMELINE)
    assert sorted((one.name, other.name) for one, other in timeline.arrows) == sorted(edges)
    assert (timeline.totals["tasks"], timeline.totals["edges"]) == (400, len(edges))

    tasks = [timeline.only(f"t[{number}]") for number in range(400)]
    work = {
        one.name: int(1000 * (one.end - one.start)) if "worker" in one.track else 0 for one in tasks
    }
    longest: dict[str, int] = {}
    for name, own in work.items():
        longest[name] = own + max((longest[one] for one, to in edges if to == name), default=0)
    assert timeline.totals["work_ns"] == sum(work.values())
    assert timeline.totals["span_ns"] == max(longest.values())
    critical = [one.name for one in tasks if one.args.get("critical")]
    assert sum(work[name] for name in critical) == timeline.totals["span_ns"]

    dot = GRAPH.read_text()
    names = dict(re.findall(r'(n\d+) \[label="(t\[\d+\])', dot))
    arcs = re.findall(r"(n\d+) -> (n\d+) \[(.*)\]", dot)
    assert {(names[one], names[to]) for one, to, _ in arcs} == edges
    red = {(names[one], names[to]) for one, to, style in arcs if "red" in style}
    assert red == set(itertools.pairwise(critical))
    for line in (
        "tasks +400\n",
        "work ",
        "span ",
        r"tutti-worker-0 +[\d.]+%",
        r"tutti-worker-1 +[\d.]+%",
    ):
        assert re.search(line, SUMMARY.read_text()), line


def test_names_stay_text() -> None:
    timeline = trace("with_odd_names")
    assert [one.name for one in timeline.slices] == [
        '"quoted" \\N &lt; \\',
        "two\nlines\t\x1b[2J",
        "bad \ufffd\ufffd bytes",
        '"}]; \u20ac',
        '"' * 4096,
    ]
    assert timeline.marks == ['a "mark"\n']
    for path in (GRAPH, SUMMARY):
        text = path.read_text(encoding="utf-8")
        assert "nlines" in text and all(line.isprintable() for line in text.split("\n")), text


def test_graphviz_shows_names_as_they_are() -> None:
    dot = shutil.which("dot") or skip("Graphviz's dot is not on PATH")
    trace("with_odd_names")
    drawn = attempt([dot, "-Tsvg", str(GRAPH)])
    assert drawn.returncode == 0 and "Error" not in drawn.stderr, drawn
    texts = {element.text for element in xml.etree.ElementTree.fromstring(drawn.stdout).iter()}
    assert texts >= {'"quoted" \\N &lt; \\', "two\\nlines\\t\\u{1b}[2J", '"}]; \u20ac'}, texts


def test_outcomes_are_shown() -> None:
    timeline = trace("with_failures")
    outcomes = {one.name: one.args["outcome"] for one in timeline.slices}
    assert outcomes == {"bad": "failed", "behind": "skipped", "unwanted": "cancelled"}
    assert "no luck" in timeline.only("bad").args["message"]
    assert "3, 1 failed, 1 skipped, 1 cancelled" in SUMMARY.read_text()


def test_each_task_says_what_it_waited_for() -> None:
    timeline = trace("with_every_kind_of_waiting")
    for cause in ("dependencies", "memory", "resources", "data"):
        assert timeline.only(cause).args[f"waited_for_{cause}_us"] > 0, cause
        assert f"waiting for {cause}" in timeline.counters
    assert "waited_for_memory_us" not in timeline.only("dependencies").args
    holder, mover = timeline.only("holder"), timeline.only("data.dm.0")
    first, second = timeline.named("continues")
    for arrow in ((first, second), (holder, second), (mover, timeline.only("data"))):
        assert arrow in timeline.arrows, arrow
    assert mover.args["bytes"] == timeline.totals["data_task_bytes"] == 64
    assert {one.track for one in timeline.named("blocked")} == {timeline.only("blocks").track}


def test_a_host_worker_has_a_track() -> None:
    task = trace("with_a_host_worker").only("worker")
    assert task.track == "host worker 0" and task.args["waited_for_worker_us"] > 0


def stream_steps(timeline: Timeline, device: str) -> list[tuple[str, int | None]]:
    steps = [one for one in timeline.slices if one.category == "stream"]
    assert all(device in one.track for one in steps), steps
    return [(one.name, one.args.get("bytes")) for one in steps]


def test_streams_and_copies_show_their_sizes() -> None:
    timeline = trace("with_copies")
    assert stream_steps(timeline, "stream of") == [("fill", 4000), ("idle", None), ("copy", 3000)]
    assert sorted(one.args["bytes"] for one in timeline.slices if one.category == "copy") == [
        100,
        8 << 20,
    ]
    assert timeline.totals["copied_bytes"] == 7100 + (8 << 20)


def test_a_gpu_stream_has_a_track() -> None:
    assert stream_steps(trace("on_a_gpu"), "cuda:0") == [
        ("fill", 4000),
        ("idle", None),
        ("copy", 3000),
    ]


def test_a_full_trace_counts_what_it_drops() -> None:
    timeline = trace("of_a_long_chain", TUTTI_TRACE_MAX_BYTES="131072")
    dropped = timeline.totals["dropped_events"]
    assert 0 < timeline.totals["tasks"] < 5000
    ran = [one for one in timeline.slices if "worker" in one.track]
    returned = [one for one in ran if "outcome" not in one.args]
    # A task is a spawn, a beginning and a return. A worker that starts late adds its name twice.
    assert 0 <= timeline.totals["tasks"] + len(ran) + len(returned) + dropped - 3 * 5000 <= 4
    assert f"{dropped} later events were dropped" in timeline.marks[0]


def test_the_file_is_whole_after_an_exit_inside_a_task() -> None:
    timeline = trace("that_exits_inside_a_task_while_workers_run")
    assert len(timeline.named("spins")) > 3
    assert (
        timeline.only("quits").args["outcome"]
        == timeline.only("never").args["outcome"]
        == "unfinished"
    )


def test_the_file_is_whole_once_the_scheduler_is_destroyed() -> None:
    TIMELINE.write_text("an older and longer file " * 10000)
    trace("that_skips_its_exit_handlers").only("only")


def test_a_forked_child_writes_only_a_file_of_its_own() -> None:
    assert [one.name for one in trace("that_forks").slices] == ["parent"]
    run(program("that_forks"), TUTTI_TRACE="%p.each")
    names = [[one.name for one in Timeline(path).slices] for path in Path().glob("*.each")]
    assert sorted(names) == [["child"], ["parent"]]


def test_a_refused_trace_changes_no_file() -> None:
    TIMELINE.write_text("old")
    for summary, reason in (
        ("no/folder", "No such file"),
        (str(GRAPH), "another output or process"),
    ):
        result = attempt(program("that_idles"), **ALL_FILES | {"TUTTI_TRACE_SUMMARY": summary})
        assert result.returncode != 0 and reason in result.stderr, result
        assert list(Path().iterdir()) == [TIMELINE] and TIMELINE.read_text() == "old"


def test_the_summary_goes_to_stderr_once() -> None:
    assert attempt(program("with_copies"), TUTTI_TRACE_SUMMARY="-").stderr.count("bytes moved") == 1
    assert not list(Path().iterdir())


def test_the_watchdog_says_why_nothing_moves() -> None:
    variables = os.environ | ALL_FILES | {"TUTTI_WATCHDOG": "0.02"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        program("that_stalls"), env=variables, stdin=pipe, stderr=pipe, text=True
    ) as process:
        assert process.stderr is not None
        assert [process.stderr.readline() for _ in range(3)] == [
            "tutti: no task has ended for 0.02 s\n",
            "  task 'forgotten\\n' has not been spawned\n",
            "  task 'patient' waits for task 'forgotten\\n'\n",
        ]
        assert Timeline(TIMELINE).only("patient").args["outcome"] == "unfinished"
    assert process.returncode == 0


def test_the_watchdog_is_silent_while_there_is_nothing_to_do() -> None:
    run(program("that_idles"), TUTTI_WATCHDOG="0.005")


def test_an_nvtx_tool_gets_ranges_and_marks() -> None:
    tool = {"NVTX_INJECTION64_PATH": built("NVTX_TOOL")}
    assert run(program("with_a_host_worker"), **tool) == "domain Tutti\nstart worker\nend \n"
    calls = run(program("with_odd_names"), **tool).splitlines()
    assert [call.split()[0] for call in calls] == ["domain", *["push", "pop"] * 5, "mark"]
    assert calls[3] == "push two\\nlines\\t\\u{1b}[2J"
    assert run(program("with_odd_names"), **tool, TUTTI_NVTX="0") == ""
    assert run(program("with_odd_names"), NVTX_INJECTION64_PATH="./absent.so") == ""


def test_parlas_log_goes_to_the_timeline() -> None:
    assert trace("that_logs_as_parla_does").marks == [
        "scheduler info: starting",
        "task debug: spawned task 'T'",
        "worker log: gave task 'T' to worker 3",
    ]
    assert not Path("parla.blog").exists()


def test_a_parla_host_is_traced_unchanged() -> None:
    run([built("PARLA_HOST")], **ALL_FILES)
    timeline = Timeline(TIMELINE)
    assert all(one.track.startswith("host worker") for one in timeline.slices)
    assert len(timeline.named("parent")) == 2
    for part in range(4):
        assert (timeline.only(f"part{part}.dm.0"), timeline.only(f"part{part}")) in timeline.arrows


def test_cholesky_shows_its_progress_only_on_a_terminal() -> None:
    command = [built("CHOLESKY"), "--size", "96", "--tile", "32"]
    run(command)
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    # The end of a terminal's output is an error.
    with contextlib.suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    assert re.search(rb"\] \d+/10 tasks", shown) and shown.endswith(b"\r\x1b[K"), shown


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        globals()[f"test_{sys.argv[1]}"]()
