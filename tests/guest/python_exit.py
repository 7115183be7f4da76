"""Python exits while workers call into it. CPython then ends them with pthread_exit.

usage: python_exit.py LIBRARY
"""

import ctypes
import functools
import os
import subprocess
import sys
import threading
import time

STATUS = 42
Body = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)


class Destroyer:
    """Destroys the scheduler late in the exit, as a module's global would."""

    def __init__(self, library: ctypes.CDLL, scheduler: ctypes.c_void_p) -> None:
        self.destroy = functools.partial(library.tutti_scheduler_destroy, scheduler)
        self.write = os.write

    def __del__(self) -> None:
        self.write(1, b"destroyed: %d" % self.destroy())


def exit_among_tasks(library: ctypes.CDLL, kind: str) -> None:
    scheduler, running = ctypes.c_void_p(), threading.Event()

    def run(_arg: int, _context: int) -> int:
        running.set()
        time.sleep(0.001 if kind == "sleeping" else 0)
        return 0

    body = Body(run)
    # It must outlive the modules, as a function of an extension would.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(body))
    assert library.tutti_scheduler_create(None, ctypes.byref(scheduler)) == 0
    gate = ctypes.c_uint64()
    assert library.tutti_task_create(ctypes.byref(gate)) == 0
    one = ctypes.c_size_t(1)
    for _ in range(20000):
        assert library.tutti_spawn(scheduler, body, None, ctypes.byref(gate), one, None, None) == 0
    assert library.tutti_scheduler_spawn_task(scheduler, gate) == 0
    running.wait()
    if kind == "destroyed":
        vars(sys)["destroyer"] = Destroyer(library, scheduler)
    sys.exit(STATUS)


def main() -> None:
    # From 3.13.8 on, CPython lets such threads hang instead, and so would whoever joins them.
    joins = ["destroyed"] if sys.version_info < (3, 13, 8) else []
    for kind in ["busy", "sleeping", *joins] * 3:
        result = subprocess.run([sys.executable, *sys.argv, kind], capture_output=True, check=False)
        said = b"destroyed: 0" if kind == "destroyed" else b""
        assert (result.returncode, result.stdout, result.stderr) == (STATUS, said, b""), result


if __name__ == "__main__":
    if len(sys.argv) > 2:
        exit_among_tasks(ctypes.CDLL(sys.argv[1]), sys.argv[2])
    main()
