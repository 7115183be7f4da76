"""Tries the limits of docs/limits.md, at them and just past them, with little memory to spare.

usage: limits.py [CHECK...], with LIBRARY naming libtutti.so

The limits that only hold work back or cut it short are tested with their features, and so is running out of
task slots, which memory does first.
"""

import ctypes
import os
import re
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

from library import (
    CONSTANTS,
    FOREVER,
    ROOT,
    array,
    call,
    ctype,
    get,
    last_error,
    ok,
    passes_apart,
    struct,
)
from scene import SUCCEED, Scene, memory

MEMORY_CAP = 1 << 30
TUNING = {
    name: int(value.replace("_", "")) << int(shift or 0)
    for name, value, shift in re.findall(
        r"pub const (\w+): \w+ = ([\d_]+)(?: << (\d+))?;", (ROOT / "src/tuning.rs").read_text()
    )
}


def status(function: str, scene: Scene, **given: object) -> int:
    return int(call(function, *scene.arguments(function, **given).values()))


def refused(result: int, limit: int, expected: str = "INVALID_ARGUMENT") -> None:
    assert result == CONSTANTS[expected] and str(limit) in last_error(), (result, last_error())


def straddle(limit: int, attempt: Callable[[int], int], expected: str = "INVALID_ARGUMENT") -> None:
    refused(attempt(limit + 1), limit, expected)
    assert attempt(limit) == 0, last_error()


def fits_or_says_so(result: int) -> None:
    assert result == 0 or result == CONSTANTS["OUT_OF_RESOURCES"] and last_error(), last_error()


def repeated(item: Any, count: int) -> Any:  # noqa: ANN401
    return (ctypes.c_char * (ctypes.sizeof(item) * count)).from_buffer(bytearray(item) * count)


def check_the_table_has_the_limits_of_the_source(_: Scene) -> None:
    table = (ROOT / "docs/limits.md").read_text()
    others = [
        "DEFAULT_SPARE_THREADS",
        "TASKS_IN_FLIGHT",
        "FIBER_FRAME_BYTES",
        "DEFAULT_TRACE_BYTES",
    ]
    others += ["ANALYSED_KERNEL_TOKENS"]
    for name in [name for name in TUNING if name.startswith("MAX_")] + others:
        value = TUNING[name]
        spellings = [f"{value:,}", f"{value / 1024:g} KiB", f"{value / 1024**2:g} MiB"]
        assert any(re.search(rf" {it}\b(?!,\d)", table) for it in spellings), name


def check_dependencies(scene: Scene) -> None:
    limit, task = TUNING["MAX_DEPENDENCIES"], scene.object("task")
    handles = repeated(ctypes.c_uint64(task), limit + 1)
    spawn = partial(status, "spawn", scene, options=None, dependencies=handles)
    refused(spawn(num_dependencies=limit + 1), limit)
    # The edges do not fit, and once the dependency has ended there are none.
    assert spawn(num_dependencies=limit) == CONSTANTS["OUT_OF_RESOURCES"]
    ok("scheduler_spawn_task", scene.scheduler, task)
    ok("scheduler_wait", scene.scheduler, FOREVER)
    fits_or_says_so(spawn(num_dependencies=limit))


def check_names(scene: Scene) -> None:
    for function in ("task_set_name", "space_create", "spawn_poll", "scope_set_integer"):
        attempt = partial(status, function, scene)
        straddle(TUNING["MAX_NAME_BYTES"], lambda size: attempt(name=b"x" * size))  # noqa: B023


def check_copied_arguments(scene: Scene) -> None:
    straddle(
        CONSTANTS["MAX_ARG_SIZE"], lambda size: status("task_set_closure", scene, arg_size=size)
    )


def check_placements(scene: Scene) -> None:
    add, limit = partial(status, "placement_add_alternative", scene), TUNING["MAX_TASK_DEVICES"]
    simulated = struct("device_options", flags=CONSTANTS["DEVICE_SIMULATED"])
    slots = [
        struct("requirement", device=get("device_create", simulated)) for _ in range(limit + 1)
    ]
    straddle(
        limit,
        lambda count: add(requirements=array("tutti_requirement", slots), num_requirements=count),
    )
    ok("task_wait", scene.run("spawn"), FOREVER)
    for field in ("memory_bytes", "vcus"):
        assert (
            add(requirements=struct("requirement", **{field: 2**63}))
            == CONSTANTS["INVALID_ARGUMENT"]
        )
        assert add(requirements=struct("requirement", **{field: 2**63 - 1})) == 0
    assert not any(add() for _ in range(TUNING["MAX_ALTERNATIVES"] - 3))
    refused(add(), TUNING["MAX_ALTERNATIVES"])


def check_array_uses(scene: Scene) -> None:
    limit = TUNING["MAX_TASK_ARRAYS"]
    uses = repeated(struct("access", array=scene.object("array")), limit + 1)
    options = partial(struct, "task_options", accesses=uses)
    straddle(limit, lambda count: status("spawn", scene, options=options(num_accesses=count)))
    ok("scheduler_wait", scene.scheduler, FOREVER)


def check_schedulers(_: Scene) -> None:
    out, flags = memory(), CONSTANTS["SCHEDULER_HOST_WORKERS_ONLY"]
    options = struct("scheduler_options", flags=flags, num_workers=1)
    made = [get("scheduler_create", options) for _ in range(65535)]
    refused(call("scheduler_create", options, out), 65535, "OUT_OF_RESOURCES")
    ok("scheduler_destroy", made[1000])
    ok("scheduler_create", options, out)


def check_threads(scene: Scene) -> None:
    def create(**fields: int) -> int:
        return status("scheduler_create", scene, options=struct("scheduler_options", **fields))

    hosted = CONSTANTS["SCHEDULER_HOST_WORKERS_ONLY"]
    straddle(TUNING["MAX_WORKERS"], lambda count: create(num_workers=count, flags=hosted))
    straddle(
        TUNING["MAX_SPARE_THREADS"], lambda count: create(num_workers=1, max_spare_threads=count)
    )
    assert create(num_workers=TUNING["MAX_WORKERS"]) == CONSTANTS["OUT_OF_RESOURCES"]


def check_copy_batches(scene: Scene) -> None:
    limit = TUNING["MAX_BATCH_ENTRIES"]
    submit = partial(status, "copy_engine_submit_batch", scene)
    entries = repeated(struct("copy_entry"), limit + 1)
    straddle(limit, lambda count: submit(entries=entries, num_entries=count))


def check_launches(scene: Scene) -> None:
    def launch(size: int = 8, shared: int = 0, **shapes: tuple[int, int, int]) -> int:
        grid, block = (ctype("tutti_dim3")(*shapes.get(it, (1, 1, 1))) for it in ("grid", "block"))
        geometry = struct("geometry", grid=grid, block=block, shared_bytes=shared)
        argument = struct("argument", value=memory(size), size=size)
        return status("stream_launch", scene, kernel=kernel, geometry=geometry, arguments=argument)

    # It takes any arguments, and fails at its first block, so that no grid is too large to run.
    fail = ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: 1)
    kernel = get("kernel_create", struct("kernel_options", function=fail))
    straddle(2**31 - 1, lambda x: launch(grid=(x, 65535, 65535)))
    straddle(65535, lambda y: launch(grid=(1, y, 1)))
    straddle(65535, lambda z: launch(grid=(1, 1, z)))
    straddle(1024, lambda x: launch(block=(x, 1, 1)))
    straddle(1024, lambda y: launch(block=(1, y, 1)))
    straddle(64, lambda z: launch(block=(1, 1, z)))
    refused(launch(block=(25, 41, 1)), 1024)
    straddle(TUNING["MAX_ARGUMENT_BYTES"], launch)
    straddle(TUNING["MAX_CPU_SHARED_BYTES"], lambda size: launch(shared=size))
    assert call("stream_synchronize", scene.object("stream"), FOREVER) == CONSTANTS["DEVICE_ERROR"]


def lower(scene: Scene, groups: object, count: int) -> int:
    """The status of the call, or else that of the compilation."""
    out = ctypes.c_void_p()
    result = status("compiler_compile", scene, groups=groups, num_groups=count, out=out)
    return result or int(call("compilation_wait", out.value, FOREVER))


def check_groups(scene: Scene) -> None:
    limit = TUNING["MAX_GROUPS"]
    groups = repeated(struct("kernel_group", **scene.fields("kernel_group")), limit + 1)
    refused(lower(scene, groups, limit + 1), limit)
    fits_or_says_so(lower(scene, groups, limit))


def check_sources(scene: Scene) -> None:
    limit = TUNING["MAX_SOURCE_BYTES"]
    # A token in every byte takes the most memory.
    text = repeated(ctypes.c_char(b";"), limit + 2)
    for size in (limit + 1, limit):
        text[size] = 0
        for fields in (
            {"source": text, "kernel": b"k"},
            {"parameters": text, "statements": b"x = 1"},
            {"parameters": b"float *x", "statements": text},
        ):
            result = lower(scene, struct("kernel_group", **fields), 1)
            refused(result, limit) if size > limit else fits_or_says_so(result)


def check_traces(_: Scene) -> None:
    def start(size: int) -> int:
        return int(
            call("trace_start", struct("trace_options", max_bytes=size)) or call("trace_stop", None)
        )

    refused(start((64 << 10) - 1), 64 << 10)
    refused(start((1 << 40) + 1), 1 << 40)
    assert start(64 << 10) == 0
    assert start(1 << 40) == CONSTANTS["OUT_OF_RESOURCES"]


def nest(scene: Scene, *parts: int) -> tuple[int, int]:
    """A new buffer, and the status of adding the last of `parts` to it."""
    buffer = scene.make("command_buffer")
    for part in parts[:-1]:
        ok("command_buffer_add_nested", buffer, 0, part)
    return buffer, call("command_buffer_add_nested", buffer, 0, parts[-1])


def check_commands(scene: Scene) -> None:
    scene.run("command_buffer_fill")
    buffer = scene.object("command_buffer", "buffer")
    while (doubled := nest(scene, buffer, buffer))[1] == 0:
        buffer = doubled[0]
    refused(doubled[1], TUNING["MAX_COMMANDS"], "OUT_OF_RESOURCES")
    fits_or_says_so(call("command_buffer_finalize", buffer))


def check_nesting(scene: Scene) -> None:
    scene.run("command_buffer_fill")
    buffer, limit = scene.object("command_buffer", "buffer"), TUNING["MAX_COMMAND_DEPTH"]
    for _ in range(limit):
        buffer, result = nest(scene, buffer)
        assert result == 0, last_error()
    refused(nest(scene, buffer)[1], limit)
    ok("command_buffer_finalize", buffer)
    ok("command_buffer_submit", buffer, scene.object("stream"))
    ok("stream_synchronize", scene.object("stream"), FOREVER)


def check_branches(scene: Scene) -> None:
    limit = TUNING["MAX_BRANCHES"]
    case = partial(status, "command_buffer_case", scene)
    branches = repeated(struct("builder", function=SUCCEED), limit + 1)
    straddle(limit, lambda count: case(branches=branches, num_branches=count))
    scene.run("command_buffer_finalize")


def check_struct_sizes(scene: Scene) -> None:
    def create(size: int) -> int:
        return status("event_create", scene, options=array("uint32_t", [size] + [0] * 1024))

    assert create(4096) == 0
    refused(create(4100), 4100)


def capped(check: Callable[[Scene], None]) -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    check(Scene())


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in dir() if name.startswith("check_")]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TUTTI_CACHE_DIR"] = folder
        results = [passes_apart(name, partial(capped, globals()[name])) for name in names]
    sys.exit(not all(results))
