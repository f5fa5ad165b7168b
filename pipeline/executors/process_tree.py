"""A process and its descendants, killed together. Run as a program, it supervises the steps of a POSIX host."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import psutil

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _CREATE_SUSPENDED = 0x4
    _KILL_ON_JOB_CLOSE = 0x2000
    _EXTENDED_LIMITS = 9
    _ALL_ACCESS = 0x1F0FFF
    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    class _Limits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of 64-bit Windows, of which only the flags matter here."""

        _fields_ = (("times", ctypes.c_int64 * 2), ("flags", wintypes.DWORD), ("rest", ctypes.c_byte * 124))

    def _checked(result: int) -> wintypes.HANDLE:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return wintypes.HANDLE(result)

    class ProcessTree:
        """A job object. Its handle is never closed, so Windows kills what is left when this program ends or dies."""

        def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
            self._job = _checked(_kernel.CreateJobObjectW(None, None))
            limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
            size = ctypes.sizeof(limits)
            _checked(_kernel.SetInformationJobObject(self._job, _EXTENDED_LIMITS, ctypes.byref(limits), size))
            # It starts suspended, so that it spawns nothing before it is in the job.
            self.root = _spawn(argv, cwd, env, _CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP)
            try:
                handle = _checked(_kernel.OpenProcess(_ALL_ACCESS, False, self.root.pid))
                _checked(_kernel.AssignProcessToJobObject(self._job, handle))
                _kernel.CloseHandle(handle)
                psutil.Process(self.root.pid).resume()
            except BaseException:
                self.root.kill()
                raise

        def kill(self) -> None:
            _kernel.TerminateJobObject(self._job, 1)

        def kill_leftovers(self) -> None:
            """Leaves servers such as mspdbsrv running, since other steps share them."""

else:

    class _Supervisor:
        """A process that kills our steps when its input closes, as it does even if this program gets `kill -9`."""

        def __init__(self) -> None:
            self._lock = threading.Lock()
            self._process: subprocess.Popen[bytes] | None = None

        def start(self) -> None:
            with self._lock:
                if self._process is None or self._process.poll() is not None:
                    self._process = subprocess.Popen(
                        [sys.executable, "-P", __file__],
                        cwd="/",
                        bufsize=0,
                        stdin=subprocess.PIPE,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        start_new_session=True,
                    )

        def report(self, session: int) -> None:
            """A negative number says that the session has ended."""
            assert self._process and self._process.stdin
            with suppress(BrokenPipeError):
                self._process.stdin.write(b"%d\n" % session)

    _supervisor = _Supervisor()

    def _supervise(lines: Iterable[str]) -> None:
        sessions: set[int] = set()
        for number in map(int, lines):
            sessions = sessions | {number} if number > 0 else sessions - {-number}
        for session in sessions:
            _kill_session(session)

    def _kill_session(session: int) -> None:
        # Suspend them all first. A child that has left the session can be found only while its parent lives.
        stopped: set[psutil.Process] = set()
        while fresh := _members(session) - stopped:
            stopped |= fresh
            for process in fresh:
                with suppress(psutil.Error):
                    process.suspend()
        for process in stopped:
            with suppress(psutil.Error):
                process.kill()

    def _members(session: int) -> set[psutil.Process]:
        members: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == session and (process := psutil.Process(pid)) not in members:
                    members |= {process, *process.children(recursive=True)}
        return members

    if __name__ == "__main__":
        _supervise(sys.stdin)

    class ProcessTree:
        """A session, not a process group: Ninja gives each compiler a group of its own."""

        def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str]) -> None:
            _supervisor.start()
            self.root = _spawn(argv, cwd, env, 0)
            _supervisor.report(self.root.pid)

        def kill(self) -> None:
            _kill_session(self.root.pid)
            _supervisor.report(-self.root.pid)

        def kill_leftovers(self) -> None:
            """Kills what the step left running, except servers that detached themselves."""
            self.kill()


def _spawn(argv: Sequence[str], cwd: str, env: Mapping[str, str], flags: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        argv,
        cwd=cwd,
        env=env,
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        creationflags=flags,
    )
