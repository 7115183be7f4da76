"""Calls every function of the headers with each argument spoiled in turn, and the others valid.

usage: sweep.py [FUNCTION...], with LIBRARY naming libtutti.so

A value must be refused unless a table here excuses it, so a new function is swept as strictly as can be.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from library import (
    CONSTANTS,
    FOREVER,
    FUNCTIONS,
    INTEGERS,
    OBJECTS,
    RESULTS,
    ROOT,
    STRUCTS,
    Variable,
    address,
    array,
    call,
    callback,
    ctype,
    get,
    last_error,
    lowered,
    ok,
    passes_apart,
)
from scene import Arguments, Scene, memory

# These match `function.parameter` or `function.parameter.field`.
MAY_BE_NULL = re.compile(
    r""".*\.(arg|user|drop|host|host_\w+|py_parray|list|out_(count|length|location)|reason)
    | (?!kernel_create).*\.options | .*\.(options|declaration|groups|requirements)\.(?!accesses)\w+
    | (spawn|spawn_poll|task_group_spawn|copy_engine_submit_\w+|trace_stop)\.out
    | (spawn|task_group_spawn|task_set_\w+|context_continue_after)\.(body|placement)
    | (spawn_poll|space_create|task_set_name)\.name | \w+_callback\.(launch|stop)
    | (worker_get_task|array_get_range|array_get_presence)\.out_\w+
    | graph_run\.out
    | array_(prefetch|write_back|discard)\.out | array_adopt\.shape | array_create_token\.name
    | array_declare\.declaration | numa_free\.memory | \w*instruction\w*\.geometry | context_set_failure_payload\.payload
    | parla_(manager_share\.manager|array_create\.parent)""",
    re.VERBOSE,
)
MAY_BE_ANYTHING = re.compile(
    r""".*\.(\w*timeout_ns|priority|key|code|tag|value|pattern|iterations|tracked|capacity|scope|from|to)
    | .*\.(max_threads|offload_size|cache_max_bytes|declaration\.size_bytes|options\.ordinal)
    | device_create\.options\.(memory_bytes|vcus|copy_engines) | .*\.entries\.pattern_size
    | parallel_(for|reduce)\.end | parallel_\w+\.options\.\w*grain | task_group_wait_below\.limit
    | cuda_set_pinned_limit\.max_bytes | trace_convert\.options\.max_bytes
    | (barrier_add_count\.count|array_set_size\.size_bytes) | .*\.groups\.geometry\..*
    | parla_(device_create|array_\w+|task_add_\w+)\.\w+ | parla_.*\.(parent_id|change|multi_device|is_data)""",
    re.VERBOSE,
)
# Only the driver could judge a native handle. Any time to sleep, and any number of tiles or rounds, is good.
NOT_TRIED = re.compile(
    r".*\.(microseconds|cycles|row_end|column_end|rounds)|parla_\w+\.(event|stream)"
)
# They need a GPU, would block, or never succeed. The areas of their own make the valid calls.
NO_VALID_CALL = re.compile(r"parla_.*|.*_get_native|cuda_get_driver_version|set_last_error")
# A destructor also runs for an object that was never made, and a requirement is judged at the spawn.
SILENT = re.compile(r"parla_\w+_destroy\..*|parla_task_add_device_req\.device")

REFUSALS = {
    CONSTANTS[name]
    for name in ("INVALID_ARGUMENT", "INVALID_HANDLE", "INVALID_STATE", "OUT_OF_RESOURCES")
}


class Spoiled(NamedTuple):
    path: str
    how: str
    value: Any
    is_wrong: bool = True


def spoil(scene: Scene, path: str, of: Variable, valid: Any) -> Iterator[Spoiled]:  # noqa: ANN401
    """The values to try in place of a valid one."""
    target = of.type.removesuffix("*")
    if NOT_TRIED.fullmatch(path):
        return
    if ctype(of.type) is ctypes.c_void_p:
        yield Spoiled(path, "NULL", None, not MAY_BE_NULL.fullmatch(path))
    if target in OBJECTS:
        other = scene.object("space" if target == "tutti_barrier" else "barrier")
        yield Spoiled(path, "another type of object", other)
        yield Spoiled(path, "no object", memory())
        yield Spoiled(path, "misaligned", address(memory()) + 1)
    elif target == "tutti_task" and (of.is_const or of.type == target):
        real = scene.object("task", "real")
        for handle in (0, 1, FOREVER, real + (1000 << 28), real | (1 << 28) - 1):
            yield Spoiled(path, hex(handle), array(target, [handle]) if of.is_const else handle)
    elif target in STRUCTS and valid:
        yield from spoil_struct(scene, path, of, valid)
    elif of.type.endswith("]"):
        for number in (2**64 - 1, 2**63):
            yield Spoiled(path, str(number), ctype(of.type)(*[number] * len(valid)))
    elif ctype(of.type) is not ctypes.c_void_p and of.type not in ("bool", "double"):
        bits = 8 * ctypes.sizeof(ctype(of.type))
        is_signed = INTEGERS.get(of.type, of.type).startswith("int")
        extremes = [-2, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
        for number in extremes if is_signed else [2**bits - 1, 2**bits - 4, 2 ** (bits - 1)]:
            is_count = path == "parla_barrier_create.count" and number > 0
            yield Spoiled(
                path, str(number), number, not (MAY_BE_ANYTHING.fullmatch(path) or is_count)
            )


def spoil_struct(scene: Scene, path: str, of: Variable, valid: Any) -> Iterator[Spoiled]:  # noqa: ANN401
    name = of.type.removesuffix("*")
    layout = ctype(name)
    valid = layout.from_address(valid) if isinstance(valid, int) else valid

    def changed(field: Variable, value: object, tail: bytes = b"") -> object:
        copy = layout.from_buffer(ctypes.create_string_buffer(bytes(valid) + tail, 8192))
        setattr(copy, field.name, lowered(field, value))
        return copy

    is_output = of.type.endswith("*") and not of.is_const
    for field in STRUCTS[name]:
        inner = f"{path}.{field.name}"
        if field.name == "struct_size":
            for size in (0, 3, ctypes.sizeof(layout) + 1, 4104, 2**32 - 8):
                yield Spoiled(inner, str(size), changed(field, size))
            if not is_output:
                yield Spoiled(inner, "too new", changed(field, ctypes.sizeof(layout) + 8, b"\1"))
        elif not is_output:
            for one in spoil(scene, inner, field, getattr(valid, field.name)):
                yield one._replace(value=changed(field, one.value))


def cases(scene: Scene, function: str, valid: Arguments) -> list[tuple[Spoiled, Arguments]]:
    return [
        (one, valid | {parameter.name: one.value})
        for parameter in FUNCTIONS[function]
        for one in spoil(scene, f"{function}.{parameter.name}", parameter, valid[parameter.name])
    ]


def outcome(function: str, arguments: Arguments) -> tuple[int, str]:
    """The status and the message. Parla's calls have only a line on stderr."""
    if not function.startswith("parla_"):
        call("set_last_error", CONSTANTS["TIMEOUT"], b"")
        return call(function, *arguments.values()), last_error()
    with tempfile.TemporaryFile() as said:
        os.dup2(said.fileno(), 2)
        call(function, *arguments.values())
        said.seek(0)
        line = said.read().decode()
    assert not line or re.fullmatch(r"tutti: .+\n", line), line
    return CONSTANTS["INVALID_ARGUMENT"] if line else 0, line


def check_refusals(function: str, scene: Scene) -> None:
    """All on the same objects, which a valid call can then still use."""
    valid = scene.prepare(function)
    faults = []
    for one, arguments in cases(scene, function, valid):
        if not one.is_wrong:
            continue
        buffers = [
            it for it in arguments.values() if isinstance(it, ctypes.Array | ctypes.Structure)
        ]
        before = scene.state(), [bytes(buffer) for buffer in buffers]
        status, message = outcome(function, arguments)
        is_refused = status in REFUSALS and message and "internal error" not in message
        if not is_refused and not SILENT.fullmatch(one.path):
            faults.append(f"{one.path} = {one.how} gives {status}: {message}")
        elif before != (scene.state(), [bytes(buffer) for buffer in buffers]):
            faults.append(f"{one.path} = {one.how} is refused, but changes something")
    assert not faults, "\n".join(["", *faults])
    if not NO_VALID_CALL.fullmatch(function):
        ok(function, *valid.values())


def check_excused(function: str, index: int, scene: Scene) -> None:
    """It may be accepted or not."""
    one, arguments = cases(scene, function, scene.prepare(function))[index]
    status, message = outcome(function, arguments)
    is_clear = message and "internal error" not in message and status != CONSTANTS["INTERNAL_ERROR"]
    assert status == 0 or is_clear, f"{one.path} = {one.how} gives {status}: {message}"
    ok("scheduler_wait", scene.stream_scheduler, FOREVER)


def in_scene(function: str, check: Callable[[Scene], None]) -> None:
    """Checks a function that needs a running task from inside one."""
    scene = Scene()
    if not function.startswith("context_") and function not in ("task_get_array", "task_get_view"):
        return check(scene)
    errors: list[Exception] = []

    def body(_: int, context: int) -> int:
        scene.context = context
        try:
            check(scene)
        except Exception as error:  # noqa: BLE001
            errors.append(error)
        return 1

    # Not on the scene's own scheduler, whose state must stand still.
    scheduler = get("scheduler_create", None)
    call(
        "task_wait",
        scene.run("spawn", scheduler=scheduler, body=callback("int32_t", 2, body)),
        FOREVER,
    )
    assert scene.context, "the body did not run"
    if errors:
        raise errors[0]


def sweep(function: str) -> None:
    excused: list[int] = []

    def check(scene: Scene) -> None:
        found = cases(scene, function, scene.prepare(function))
        excused.extend(index for index, (one, _) in enumerate(found) if not one.is_wrong)

    passed = passes_apart(function, partial(in_scene, function, partial(check_refusals, function)))
    in_scene(function, check)
    for index in excused:
        passed &= passes_apart(
            f"{function}, case {index}",
            partial(in_scene, function, partial(check_excused, function, index)),
        )
    assert passed


def check_exports() -> None:
    listing = subprocess.check_output(
        ["nm", "-D", "--defined-only", os.environ["LIBRARY"]], text=True
    )
    assert set(re.findall(r" tutti_(\w+)", listing)) == set(FUNCTIONS)
    # The MPI component is compiled with its host, so its sweep is in C++.
    case = (
        (ROOT / "tests/mpi/messages.cpp")
        .read_text()
        .split("PAIR(bad_input_is_refused)")[1]
        .split("\n}\n")[0]
    )
    for name in re.findall(
        r"tutti_status (tutti_mpi_\w+\()", (ROOT / "include/tutti/mpi.h").read_text()
    ):
        assert name in case, name
    assert ctypes.string_at(call("status_name", -1)) == b"unknown status"


def main() -> bool:
    names = sys.argv[1:] or [
        name
        for name, parameters in FUNCTIONS.items()
        if parameters and (RESULTS[name] == "tutti_status" or name.startswith("parla_"))
    ]
    unswept = {name for name, parameters in FUNCTIONS.items() if parameters} - set(names)
    assert sys.argv[1:] or unswept == {"status_name"}, unswept
    results = [passes_apart(name, partial(sweep, name)) for name in names]
    return passes_apart("exports", check_exports) and all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["TUTTI_CACHE_DIR"] = folder
        sys.exit(not main())
