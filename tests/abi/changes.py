"""usage: changes.py CASE

Edits a copy of the headers, and tries the ABI check on that.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CORE, PARLA, MPI = "tutti.h", "parla/tutti_parla.h", "mpi.h"

# The header, its text, what replaces that, and what the check then says.
Edit = tuple[str, str, str, str]

BREAKS: list[Edit] = [
    (CORE, "tutti_task_cancel(", "tutti_task_abort(", "function tutti_task_cancel is gone"),
    (
        CORE,
        "task, int32_t priority)",
        "task, int64_t priority)",
        "function tutti_task_set_priority",
    ),
    (CORE, "const char *tutti_version", "int tutti_version", "function tutti_version"),
    (
        CORE,
        "uint64_t offset_bytes, uint64_t size_bytes",
        "uint64_t size_bytes, uint64_t offset_bytes",
        "parameters tutti_array_slice",
    ),
    (CORE, "TUTTI_TIMEOUT 4", "TUTTI_TIMEOUT 44", "constant TUTTI_TIMEOUT was `4, int`"),
    (CORE, "#define TUTTI_EVENT_TIMING 1U", "", "constant TUTTI_EVENT_TIMING is gone"),
    (
        CORE,
        "typedef int32_t tutti_copy_path",
        "typedef float tutti_copy_path",
        "type tutti_copy_path",
    ),
    (CORE, "(*tutti_host_fn)(void *arg)", "(*tutti_host_fn)(int arg)", "type tutti_host_fn"),
    (CORE, "    uint32_t x;\n    uint32_t y;", "uint32_t y; uint32_t x;", "field tutti_dim3.x"),
    (CORE, "    int32_t is_data_task;", "float is_data_task;", "field tutti_transfer.is_data_task"),
    (CORE, "    uint64_t span_ns;", "uint64_t a; uint64_t span_ns;", "tutti_trace_summary.span_ns"),
    (CORE, "    uint64_t bytes_evicted;", "", "field tutti_array_traffic.bytes_evicted is gone"),
    (CORE, "} tutti_argument;", "size_t more; } tutti_argument;", "struct tutti_argument"),
    (
        PARLA,
        "barrier_create(int32_t",
        "barrier_create(int64_t",
        "function tutti_parla_barrier_create",
    ),
    (PARLA, "(*destroy)(void *host)", "(*destroy)(void)", "field tutti_parla_data_tasks.destroy"),
    (MPI, "MPI_Comm comm", "MPI_Datatype comm", "function tutti_mpi_create"),
]

ADDITIONS: list[Edit] = [
    (CORE, "} tutti_task_options;", "void *more; } tutti_task_options;", "tutti_task_options.more"),
    (CORE, "#define TUTTI_OK 0", "#define TUTTI_OK 0\n#define TUTTI_NEW -1", "TUTTI_NEW: -1, int"),
    (CORE, "task, int32_t priority)", "task, int32_t rank)", "parameters tutti_task_set_priority"),
    (MPI, "tutti_mpi tutti_mpi;", "tutti_mpi tutti_mpi; int tutti_mpi_new(void);", "tutti_mpi_new"),
]


class Copy:
    """The headers with some edits, and the description from before those."""

    def __init__(self, folder: str, edits: list[Edit]) -> None:
        self.include = shutil.copytree(ROOT / "include", Path(folder, "include"))
        self.description = Path(shutil.copy(ROOT / "tests/abi/frozen.txt", folder))
        self.before = self.description.read_text()
        for header, old, new, _ in edits:
            path = self.include / "tutti" / header
            assert old in path.read_text(), f"{header} has no `{old}`"
            path.write_text(path.read_text().replace(old, new))

    def expect(self, status: int, parts: list[str], *action: str) -> None:
        command = [sys.executable, "-B", str(ROOT / "tools/abi/main.py"), *action]
        result = subprocess.run(
            [*command, self.include, self.description], check=False, capture_output=True, text=True
        )
        output = result.stdout + result.stderr
        missing = [part for part in parts if part not in output]
        assert result.returncode == status and not missing, f"{missing} not in:\n{output}"


def every_kind_of_break_is_refused(folder: str) -> None:
    copy = Copy(folder, BREAKS)
    for action in ("check", "update"):
        copy.expect(1, [edit[3] for edit in BREAKS], action)
    assert copy.description.read_text() == copy.before


def additions_are_allowed_and_then_kept(folder: str) -> None:
    copy = Copy(folder, ADDITIONS)
    copy.expect(0, [edit[3] for edit in ADDITIONS], "check")
    copy.expect(1, ["run ./dev abi"], "check", "--complete")
    copy.expect(0, [], "update")
    copy.include = ROOT / "include"
    copy.expect(1, ["tutti_mpi_new is gone", "struct tutti_task_options was"], "check")


def unnamed_padding_is_refused(folder: str) -> None:
    edit = (CORE, "} tutti_task_options;", "int32_t odd; } tutti_task_options;", "")
    Copy(folder, [edit]).expect(1, ["tutti_task_options has unnamed padding"], "update")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        globals()[sys.argv[1]](scratch)
