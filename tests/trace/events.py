"""The events file that a process leaves when it dies, and the command that reads it.

usage: events.py TEST, in the environment that CMakeLists.txt sets
"""

import os
import random
import resource
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from files import ALL_FILES, GRAPH, SUMMARY, TIMELINE, attempt, built, program, run
from timeline import Timeline

EVENTS, PARTIAL = Path("trace.json.events"), Path("trace.partial.json")
TRACED = {"TUTTI_TRACE": str(TIMELINE)}
HEADER, CHUNK, NEVER = 65536, 16384, 2**64 - 1
FAILED, MISUSED, ONLY_A_PART = 1, 2, 3


def convert(*arguments: object, status: int = 0) -> str:
    """Gives what the command says on stderr."""
    result = attempt([built("TUTTI_TRACE_COMMAND"), *map(str, arguments)])
    assert result.returncode == status, result
    return result.stderr


def die(ending: str) -> None:
    assert attempt(program("that_dies"), **TRACED, ENDING=ending).returncode == -signal.SIGABRT


def check_whole(path: Path, outcome: str) -> Timeline:
    timeline = Timeline(path)
    assert (timeline.totals["tasks"], timeline.totals["edges"]) == (3001, 2999), timeline.totals
    last = timeline.only("last")
    assert last.args["outcome"] == outcome and timeline.marks == ["late"]
    # It has slept for 20 ms, in a test that has 60 s.
    assert 19_900 < last.end - last.start < 60_000_000, last
    return timeline


def stored(version: int = 1) -> bytes:
    """A file as docs/tracing.md describes it: 'b' comes after 'a', and is running at the end."""

    def event(time: int, tag: int, subject: int, name: bytes = b"", after: int = 0) -> bytes:
        start = struct.pack("<QQ", time << 5 | tag, subject)
        if tag < 2:
            return start
        listed = struct.pack("<Q", after) if after else b""
        return (
            start
            + struct.pack("<HHIQ", len(name), bool(after), 0, 0)
            + listed
            + name.ljust(8, b"\0")
        )

    events = [
        event(10, 17, 77, b"main"),
        event(100, 2, 1, b"a"),
        event(200, 2, 2, b"b", after=1),
        event(1000, 0, 1),
        event(3000, 1, 1),
        event(4000, 0, 2),
        event(8000, 16, 0, b"end"),
    ]
    chunk = struct.pack("<QQ", 2 + sum(map(len, events)) // 8, 77) + b"".join(events)
    header = b"\x89Tutti events\r\n\x1a"
    header += struct.pack("<IIQdQQQ", version, 4321, HEADER + CHUNK, 0.5, NEVER, 0, NEVER)
    return header.ljust(HEADER, b"\0") + chunk.ljust(CHUNK, b"\0")


def test_an_abort_leaves_every_event() -> None:
    die("abort")
    assert not Timeline(TIMELINE).slices
    convert(EVENTS)
    track = check_whole(TIMELINE, "unfinished").only("last").track
    convert("--graph", GRAPH, "--summary", SUMMARY, EVENTS)
    assert GRAPH.read_text().count(" -> ") == 2999
    assert SUMMARY.read_text().split("running at the end")[1].split() == [track, "last"]


def test_an_uncaught_exception_leaves_every_event() -> None:
    die("throw")
    convert("-o", "other.json", EVENTS)
    assert (
        "nobody catches" in check_whole(Path("other.json"), "failed").only("last").args["message"]
    )


def test_events_can_be_read_during_a_hang_and_after_ctrl_c_or_a_kill() -> None:
    variables, pipe = os.environ | TRACED | {"ENDING": "hang"}, subprocess.PIPE
    # A test runner may have left it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen(
            program("that_dies"), env=variables, stdin=pipe, stdout=pipe
        ) as process:
            assert process.stdout is not None and process.stdout.readline() == b"hanging\n"
            assert f"process {process.pid} is still writing" in convert(EVENTS, status=ONLY_A_PART)
            check_whole(PARTIAL, "unfinished")
            process.send_signal(number)
            assert process.wait() == -number
            convert(EVENTS)
            check_whole(TIMELINE, "unfinished")
            assert f'"pid":{process.pid},' in TIMELINE.read_text()


def test_a_normal_end_leaves_no_events_file() -> None:
    die("abort")
    run(program("that_dies"), **ALL_FILES)
    assert set(Path().iterdir()) == {TIMELINE, GRAPH, SUMMARY}


def test_another_file_of_that_name_is_left_alone() -> None:
    EVENTS.write_text("somebody's own list of events")
    run(program("that_dies"), **TRACED)
    assert Timeline(TIMELINE).totals["tasks"] == 3001
    assert EVENTS.read_text() == "somebody's own list of events"


def test_a_file_that_cannot_grow_costs_the_process_nothing() -> None:
    resource.setrlimit(resource.RLIMIT_FSIZE, (4 * HEADER, resource.RLIM_INFINITY))
    run(program("that_dies"), TUTTI_TRACE_SUMMARY=str(SUMMARY))
    assert " 3001\n" in SUMMARY.read_text()
    die("abort")
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert "it ends early" in convert(EVENTS, status=ONLY_A_PART)
    assert 0 < Timeline(PARTIAL).totals["tasks"] < 3000


def test_version_1_is_read_as_it_is_documented() -> None:
    EVENTS.write_bytes(stored())
    convert(EVENTS)
    timeline = Timeline(TIMELINE)
    first, second = timeline.only("a"), timeline.only("b")
    assert first.track == "main" and [first.start * 1000, first.end * 1000] == [500, 1500]
    assert timeline.arrows == [(first, second)] and timeline.marks == ["end"]
    assert second.args["outcome"] == "unfinished" and '"pid":4321,' in TIMELINE.read_text()


def test_what_is_no_events_file_is_refused_and_changes_nothing() -> None:
    TIMELINE.write_text("old")
    whole = stored()
    for content, reason in (
        (b"", "it is empty"),
        (b"some notes", "not an events file of Tutti's"),
        (b'{"traceEvents": []}', "but JSON"),
        (whole.replace(b"\r\n", b"\n"), "as if it were text"),
        (whole[:5], "truncated"),
        (whole[:40], "truncated"),
        (stored(version=2), "version 2, and this release of Tutti reads version 1"),
        (whole[:32] + bytes(8) + whole[40:], "header is damaged"),
    ):
        EVENTS.write_bytes(content)
        said = convert(EVENTS, status=FAILED)
        assert reason in said and str(EVENTS) in said, said
    EVENTS.write_bytes(whole)
    assert "No such file" in convert("absent", status=FAILED)
    assert "Is a directory" in convert(".", status=FAILED)
    assert "would replace it" in convert("-o", f"./{EVENTS}", EVENTS, status=FAILED)
    for arguments in ([], ["--grahp", "x", EVENTS], [EVENTS, EVENTS], ["-o", "", EVENTS]):
        assert "usage:" in convert(*arguments, status=MISUSED)
    assert set(Path().iterdir()) == {TIMELINE, EVENTS}
    assert (TIMELINE.read_text(), EVENTS.read_bytes()) == ("old", whole)


def test_a_truncated_or_damaged_file_gives_what_it_has() -> None:
    whole, began = stored(), HEADER + 16 + 40 + 40 + 48 + 32
    for content, reason in (
        (whole[: began + 11], f"truncated: it has {began + 11} of its {len(whole)} bytes"),
        (whole[:began] + b"\xff" + whole[began + 1 :], f"damaged at byte {began}"),
    ):
        EVENTS.write_bytes(content)
        assert reason in convert(EVENTS, status=ONLY_A_PART)
        timeline = Timeline(PARTIAL)
        assert timeline.only("a").track == "main" and timeline.only("b").track != "main"
    assert not TIMELINE.exists()


def test_no_damage_crashes_the_command() -> None:
    assert attempt(program("with_every_kind_of_event"), **TRACED).returncode == 0
    whole, choose = EVENTS.read_bytes(), random.Random(1)
    used = [at for at in range(0, len(whole), 8) if any(whole[at : at + 8])]
    for _ in range(200):
        content = bytearray(whole)
        for at in choose.sample(used, choose.randint(1, 4)):
            word = int.from_bytes(whole[at : at + 8], "little")
            other = int.from_bytes(whole[choose.choice(used) :][:8], "little")
            word = choose.choice(
                [word ^ 1 << choose.randrange(64), word ^ choose.randrange(32), other, NEVER, 0]
            )
            content[at : at + 8] = word.to_bytes(8, "little")
        EVENTS.write_bytes(content)
        outputs = ["-o", "/dev/null", "--graph", "/dev/null", "--summary", "/dev/null"]
        result = attempt([built("TUTTI_TRACE_COMMAND"), *outputs, str(EVENTS)])
        assert result.returncode in (0, FAILED, ONLY_A_PART), result
        assert "internal error" not in result.stderr, result


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        globals()[f"test_{sys.argv[1]}"]()
