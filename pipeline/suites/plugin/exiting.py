"""Ends a process that hangs as it exits, as ROCm's can, with the status that it meant to have.

The hang may hold the interpreter's lock or come after the interpreter is gone, so no Python thread can end it.
"""

from __future__ import annotations

import ctypes
import dis
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

LIMIT_VARIABLE = "ROCM_PIPELINE_EXIT_SECONDS"
_SIGEV_THREAD, _CLOCK_MONOTONIC = 2, 1
_WINDOWS_WATCHDOG = """
import _winapi, sys
pid, seconds, status = map(int, sys.argv[1:])
process = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid)
if _winapi.WaitForSingleObject(process, seconds * 1000) == _winapi.WAIT_TIMEOUT:
    _winapi.TerminateProcess(process, status)
"""


def limit_exit(status: Callable[[int | None], int]) -> None:
    """The time runs from the end of the main program: before threads are joined, and before `atexit`.

    Python does not show the exit status by then, so `status` works it out. It is given that of the last `sys.exit`.
    """
    if not (seconds := os.environ.get(LIMIT_VARIABLE)):
        return
    given: int | None = None
    real_exit = sys.exit

    def noted_exit(code: str | int | None = None) -> NoReturn:
        nonlocal given
        given = code if isinstance(code, int) else int(code is not None)
        real_exit(code)

    sys.exit = noted_exit
    threading._register_atexit(lambda: _exit_after(int(seconds), status(given)))  # type: ignore[attr-defined]


def limit_exit_of_run_test() -> None:
    """Only the main program's frame tells a return from a `raise SystemExit`, whose status is lost."""
    main: list[FrameType] = []

    def note_main(frame: FrameType, *_: object) -> None:
        if frame.f_globals.get("__name__") == "__main__":
            main.append(frame)
            sys.setprofile(None)

    def status(given: int | None) -> int:
        if any(dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN") for frame in main):
            return 0
        return 1 if given is None or hasattr(sys, "last_value") else given

    sys.setprofile(note_main)
    limit_exit(status)


def _exit_after(seconds: int, status: int) -> None:
    if sys.platform == "win32":
        argv = [sys.executable, "-I", "-c", _WINDOWS_WATCHDOG, str(os.getpid()), str(seconds), str(status)]
        subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    elif sys.platform == "linux":
        # A POSIX timer calls _exit(status) on a thread of the C library's own.
        library, timer = ctypes.CDLL("librt.so.1"), ctypes.c_void_p()
        function = ctypes.cast(library._exit, ctypes.c_void_p).value or 0
        event = (ctypes.c_uint64 * 8)(status, _SIGEV_THREAD << 32, function)  # struct sigevent
        if not library.timer_create(_CLOCK_MONOTONIC, event, ctypes.byref(timer)):
            library.timer_settime(timer, 0, (ctypes.c_long * 4)(0, 0, seconds, 0), None)
