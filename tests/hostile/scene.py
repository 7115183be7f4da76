"""Valid arguments for any function of the library, and the objects that they name."""

import ctypes
import os
import shutil
from collections.abc import Callable
from functools import cached_property
from typing import Any

from library import (
    CONSTANTS,
    FOREVER,
    FUNCTIONS,
    OBJECTS,
    STRUCTS,
    Variable,
    address,
    array,
    call,
    callback,
    get,
    ok,
    struct,
)

Arguments = dict[str, Any]

SIZE = 64
# It stands for any callback: what it is given is ignored, and 0 means success.
SUCCEED = callback("int32_t", 0, lambda: 0)
# Other numbers are 0, but for the counts, which are 1.
NUMBERS = {"size": SIZE, "size_bytes": SIZE, "bytes": SIZE, "capacity": 4, "pattern_size": 4}
NUMBERS |= {"timeout_ns": FOREVER, "arg_size": 8, "count": 1, "to": 1, "length": 1, "status": 1}
NUMBERS |= {"rank": 1, "element_size": 8}
NUMBERS |= {"end": 2, "row_end": 2, "column_end": 2, "limit": 1}


def memory(size: int = 1024) -> Any:  # noqa: ANN401
    return ctypes.create_string_buffer(size)


class Scene:
    """Each object is made on first use. `context` is set while a body runs."""

    def __init__(self) -> None:
        self.context = 0
        self.objects: dict[tuple[str, str], int] = {}

    @cached_property
    def scheduler(self) -> int:
        return int(get("scheduler_create", struct("scheduler_options", num_workers=1)))

    @cached_property
    def stream_scheduler(self) -> int:
        """It has no other tasks, so it can always be waited for."""
        return int(get("scheduler_create", struct("scheduler_options", num_workers=1)))

    def object(self, kind: str, name: str = "") -> int:
        """Parameters of one type and different names get different objects."""
        name = name if kind in ("memory", "task", "command_buffer", "parla_task") else ""
        if (kind, name) not in self.objects:
            self.objects[kind, name] = self.make(kind)
        return self.objects[kind, name]

    def make(self, kind: str) -> int:
        special: dict[str, Callable[[], int]] = {
            "context": lambda: self.context,
            "scheduler": lambda: self.scheduler,
            "device": lambda: get("device_open", 0, 0),
            "array": lambda: self.run("array_register"),
            "compilation": lambda: self.run("compiler_compile", options=None),
            "parla_array": lambda: self.run("parla_array_create", parent=None),
            "graph": self.record_graph,
            "instruction": lambda: self.run("compilation_get_instruction"),
            "stream": lambda: self.run("stream_create", scheduler=self.stream_scheduler),
            "compiler": lambda: self.run("compiler_create", scheduler=self.stream_scheduler),
        }
        made = special.get(kind, lambda: self.run(f"{kind}_create"))()
        if kind == "compilation":
            ok("compilation_wait", made, FOREVER)
        elif kind == "event":
            ok("stream_record_event", self.object("stream"), made)
        elif kind == "scope":
            ok("scope_set_memory", made, b"x", self.object("memory"))
        elif kind == "parla_task":
            call("parla_task_bind", made, memory(), memory(), memory())
        return made

    def record_graph(self) -> int:
        def spawn(*_: int) -> int:
            return int(call("spawn", self.stream_scheduler, *[0] * 4, options, 0))

        uses = struct("access", array=self.object("array"))
        options = struct("task_options", accesses=uses, num_accesses=1)
        function = callback("int32_t", 0, spawn)
        return int(get("graph_record", self.stream_scheduler, function, None, None))

    def run(self, function: str, **given: Any) -> int:  # noqa: ANN401
        """Makes a valid call. Returns its last output, or its result if it is one of Parla's."""
        arguments = self.arguments(function, **given)
        if function.startswith("parla_"):
            return int(call(function, *arguments.values()) or 0)
        ok(function, *arguments.values())
        return int.from_bytes(bytes(arguments.get("out", b""))[:8], "little")

    def arguments(self, function: str, **given: Any) -> Arguments:  # noqa: ANN401
        return {
            one.name: given[one.name] if one.name in given else self.value(one)
            for one in FUNCTIONS[function]
        }

    def value(self, of: Variable) -> Any:  # noqa: ANN401
        target = of.type.removesuffix("*")
        kind = target.removeprefix("tutti_")
        if of.type == "function":
            return SUCCEED
        if target in OBJECTS or of.type == "tutti_task":
            return self.object(kind, of.name)
        if target in STRUCTS:
            is_output = of.type.endswith("*") and not of.is_const
            return struct(kind) if is_output else struct(kind, **self.fields(kind))
        if of.is_const and of.type == "tutti_task*":
            return array("tutti_task", [get("spawn", self.stream_scheduler, *[0] * 5)])
        if of.is_const and of.type == "tutti_parla_task**":
            return array("void*", [self.object("parla_task")])
        if of.is_const and of.type == "char*":
            return b"x"
        if of.type.endswith("*"):
            return memory()
        return NUMBERS.get(of.name, int(of.name.startswith("num_")))

    def fields(self, kind: str) -> Arguments:
        one = struct("dim3", x=1, y=1, z=1)
        words = array("char*", [address(b"-DX")])
        makers: dict[str, Callable[[], Arguments]] = {
            "scheduler_options": lambda: {"num_workers": 1},
            "task_options": lambda: {
                "accesses": struct("access", array=self.object("array")),
                "num_accesses": 1,
                "placement": self.object("placement"),
            },
            "copy_entry": lambda: {"destination": memory(), "source": memory(), "size": SIZE},
            "shape": lambda: {"rank": 1, "element_size": 8, "extents": array("uint64_t", [4] * 4)},
            "reduction": lambda: {"element_size": 8, "identity": memory(), "combine": SUCCEED},
            "event_options": lambda: {"flags": CONSTANTS["EVENT_TIMING"]},
            "geometry": lambda: {"grid": one, "block": one},
            "argument": lambda: {"value": memory(), "size": 8},
            "kernel_options": lambda: {
                "function": SUCCEED,
                "parameter_sizes": array("size_t", [8]),
                "num_parameters": 1,
            },
            "kernel_group": lambda: {"parameters": b"float *x", "statements": b"x = 1"},
            "compile_options": lambda: {
                "last_stage": CONSTANTS["COMPILE_STAGE_LOWER"],
                "cpu_options": words,
                "num_cpu_options": 1,
            },
            "builder": lambda: {"function": SUCCEED},
            "parla_data_tasks": lambda: {"make": SUCCEED, "destroy": SUCCEED},
        }
        return makers.get(kind, dict)()

    def prepare(self, function: str) -> Arguments:
        """Puts the objects in the state that the function needs, and returns its arguments."""
        given: Arguments = {}
        match function:
            case "task_wait" | "task_get_failure" | "stream_wait_task":
                self.run("scheduler_spawn_task")
            case "task_complete":
                self.run("task_defer")
            case "task_get_array" | "task_get_view":
                given = {"task": get("context_get_task", self.context)}
            case "barrier_notify":
                self.run("barrier_add_count")
            case "array_release":
                self.run("array_acquire")
            case "array_set_size" | "array_set_host" | "array_set_tracked":
                given = {"array": self.run("array_declare")}
            case "numa_free":
                given = {"memory": self.run("numa_allocate")}
            case "event_get_elapsed":
                self.run("event_synchronize")
            case "instruction_run" | "command_buffer_add_instruction":
                given = {"geometry": None}
            case "instruction_get_variable":
                source = b"__device__ int x; __global__ void k() {}"
                group = struct("kernel_group", source=source)
                compilation = self.run("compiler_compile", groups=group, options=None)
                ok("compilation_wait", compilation, FOREVER)
                given = {"instruction": get("compilation_get_instruction", compilation, 0)}
            case "command_buffer_submit" | "command_buffer_update":
                self.run("command_buffer_finalize")
            case "command_buffer_cancel_update":
                self.run("command_buffer_finalize")
                self.run("command_buffer_update")
            case "trace_convert":
                path = f"{os.getpid()}.json".encode()
                self.run("trace_start", options=struct("trace_options", timeline_path=path))
                given = {"events_path": shutil.copy(path + b".events", path + b".copy")}
                ok("trace_stop", None)
            case "trace_stop":
                self.run("trace_start")
            case "parla_scheduler_create":
                given = {"stop_callback": memory()}
            case "worker_create" | "worker_enqueue":
                pass
            case _ if function.startswith("worker_"):
                self.run("worker_enqueue")
                self.run("spawn", options=struct("task_options", host_task=memory()))
                self.run("worker_wait")
        return self.arguments(function, **given)

    def state(self) -> tuple[Any, ...]:
        """What a refused call must leave as it is."""
        ok("scheduler_wait", self.stream_scheduler, FOREVER)
        tasks = memory(1 << 16)
        ok("describe_tasks", tasks, len(tasks), None)
        buffers = [made for (kind, _), made in self.objects.items() if kind == "command_buffer"]
        return (
            tasks.value,
            [
                bytes(get("scheduler_get_counters", it))
                for it in (self.scheduler, self.stream_scheduler)
            ],
            get("device_get_memory_used", self.object("device")),
            [get("command_buffer_get_state", buffer) for buffer in buffers],
            call("trace_is_active"),
        )
