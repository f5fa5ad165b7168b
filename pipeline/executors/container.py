"""One container, from its start to its removal.

Its main process, the supervisor, is a shell that waits on standard input, and steps run beside it. When our end of that
input closes, for whatever reason (even `kill -9`), the supervisor ends and the engine removes the container.
"""

import os
import re
import socket
import struct
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.errors import APIError, create_api_error_from_http_exception
from docker.types import LogConfig, Mount
from requests import HTTPError

from pipeline.errors import MachineError
from pipeline.executors.base import Folder
from pipeline.executors.engine import CONNECTION_FAULTS, owner_labels, remove

HOME = "/tmp/home"
# The supervisor's $0 is the container's random name, and its arguments are paths. It does three things:
# 1. It exits unless process 1 has that name in its command line, which proves that the PID namespace was made for this
#    container. Anywhere else, `kill -9 -1` would kill all of the user's processes.
# 2. It prints the number of an argument that does not exist in the container, or 0.
# 3. For each line of input, it kills what the last step left running. It then prints how many processes the kernel
#    has killed for memory, and how many it has refused to start (cgroup v2, then v1). The engine's own flag for
#    memory can miss a kill.
SUPERVISOR = f"""own=
while read -r line || [ -n "$line" ]; do
  case $0:$PPID:$line in rocm-pipeline-????????????:[01]:*"$0"*) own=yes ;; esac
done </proc/1/cmdline
read -r pid _ </proc/self/stat
[ "$own:$pid" = "yes:$$" ] || {{ echo "the engine gave the container no PID namespace of its own" >&2; exit 1; }}
exec 2>/dev/null
mkdir -p {HOME}
unseen=0 n=0
for path; do n=$((n + 1)); [ -e "$path" ] || [ -L "$path" ] || unseen=$n; done
echo $unseen
while read -r _; do
  kill -9 -1
  killed=0 refused=0
  for file in memory.events pids.events memory/memory.oom_control pids/pids.events; do
    while read -r key value; do
      case $file:$key in *:oom_kill) killed=$value ;; *pids.events:max) refused=$value ;; esac
    done </sys/fs/cgroup/$file
  done
  echo $killed $refused
done"""
# The engine would interleave standard output and error in any order, even within a line.
_ONE_STREAM = ("/bin/sh", "-c", 'exec "$@" 2>&1', "sh")
_GRACE_SECONDS = 30
_STANDARD_ERROR = 2
UNSEEN_FOLDER = (
    "The Docker engine does not see this folder's files. It probably runs on another machine, outside this container "
    "or as a snap. Keep the cache (ROCM_PIPELINE_CACHE), the run and rocm-pipeline itself in folders that it has at "
    "the same path."
)


class ContainerGone(Exception):
    """The container, or our connection to it, ended during a step."""


class DiedAtStart(Exception):
    """Holds what the container printed."""


def _frames(read: Callable[[int], bytes]) -> Iterator[tuple[int, bytes]]:
    """The engine's multiplexed stream, as pairs of a file descriptor and its data."""
    while len(header := read(8)) == 8:
        descriptor, size = struct.unpack(">B3xL", header)
        yield descriptor, read(size)


class Container:
    def __init__(self, client: DockerClient, *, windows: bool, podman: bool = False) -> None:
        self.name = f"rocm-pipeline-{uuid.uuid4().hex[:12]}"  # chosen first, so removal always has a name
        self._client = client
        self._windows = windows
        self._podman = podman
        self._lock = threading.Lock()
        self._removed = False
        self._socket: Any = None
        self._replies: Iterator[tuple[int, bytes]] = iter(())
        self._errors = b""
        self._limit_hits = [0, 0]

    def start(
        self, image: str, mounts: Mapping[str, Folder], user: str, env: Mapping[str, str], limits: Mapping[str, Any]
    ) -> None:
        """`mounts` is keyed by the path inside, and `limits` holds options of the engine's host configuration."""
        api = self._client.api
        typed, binds = [], []
        for inside, folder in mounts.items():
            source = str(folder.path.resolve())
            if self._podman and "," in source:  # Podman splits a mount at commas, and the older form at colons
                binds.append(f"{source}:{inside}:{'rw' if folder.writable else 'ro'}")
            else:
                typed.append(Mount(inside, source, "bind", read_only=not folder.writable))
        with ExitStack() as probes, self._lock, explain_missing_mounts():
            if self._removed:
                raise ContainerGone
            markers = [] if self._windows else _markers(mounts, probes)
            supervisor = ["/bin/sh", "-c", SUPERVISOR, self.name, *(inside for inside, _ in markers)]
            api.create_container(
                image,
                name=self.name,
                entrypoint=["cmd.exe", "/D", "/Q"] if self._windows else supervisor,
                user=user,
                environment=dict(env),
                stdin_open=True,
                labels=owner_labels(),
                use_config_proxy=False,
                healthcheck={"test": ["NONE"]},
                host_config=api.create_host_config(
                    mounts=typed, binds=binds, auto_remove=True, log_config=LogConfig(type="none"), **limits
                ),
            )
            self._attachment = api.attach_socket(self.name, params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._socket = getattr(self._attachment, "_sock", self._attachment)
            self._replies = _frames(self._socket.makefile("rb").read)
            api.start(self.name)
            if not self._windows:
                self._check_start(markers)

    def execute(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], write: Callable[[bytes], None], timeout: float
    ) -> int:
        """Returns the exit status. The caller enforces `timeout`; here it only bounds the wait for a dead engine."""
        api = self._client.api
        through_shell = not self._windows and all(map(str.isidentifier, env))  # sh drops other variable names
        words = [*(_ONE_STREAM if through_shell else ()), *argv]
        execution = api.exec_create(self.name, words, environment=dict(env), workdir=cwd)["Id"]
        # Not exec_start: it reads past its own buffer, and so loses output that arrives with the headers.
        url = f"{api.base_url}/v{api.api_version}/exec/{execution}/start"
        with api.post(url, json={"Tty": False}, stream=True, timeout=timeout + _GRACE_SECONDS) as response:
            try:
                response.raise_for_status()
            except HTTPError as error:
                create_api_error_from_http_exception(error)
            for _, output in _frames(response.raw.read):
                write(output)
        for _ in range(40):  # the engine may close the stream a moment before it notes the exit
            state = api.exec_inspect(execution)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.05)
        raise ConnectionError("the output ended before the step did")

    def kill_leftovers(self) -> tuple[bool, bool]:
        """Kills what the last step left running. Says whether the step hit the limits on memory and on processes."""
        if self._windows:
            return False, False
        self._socket.sendall(b"\n")
        before, self._limit_hits = self._limit_hits, self._reply()
        return self._limit_hits[0] > before[0], self._limit_hits[1] > before[1]

    def was_stopped(self) -> bool:
        """After a fault: whether the engine answers, and says that the container has ended."""
        try:
            return not self._client.api.inspect_container(self.name)["State"]["Running"]
        except APIError:
            return True
        except CONNECTION_FAULTS:
            return False

    def remove(self) -> None:
        """Any thread may call it. If the engine is out of reach, closing the socket still ends the container."""
        with self._lock:
            if self._removed:
                return
            with suppress(*CONNECTION_FAULTS):
                remove(self._client, self.name)
            if self._socket is not None:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._attachment.close()
                self._socket.close()
            self._removed = True

    def _reply(self) -> list[int]:
        for descriptor, data in self._replies:
            if descriptor != _STANDARD_ERROR and all(map(bytes.isdigit, data.split())):
                return list(map(int, data.split()))
            self._errors += data
        raise ContainerGone

    def _check_start(self, markers: Sequence[tuple[str, Path]]) -> None:
        try:
            (unseen,) = self._reply()
        except ContainerGone:
            self._client.ping()  # raises if it is the engine that has gone
            raise DiedAtStart(self._errors) from None
        if unseen and os.path.lexists(marker := markers[unseen - 1][1]):
            raise MachineError(UNSEEN_FOLDER, marker.parent)


@contextmanager
def explain_missing_mounts() -> Iterator[None]:
    """An engine that lacks a mount's folder altogether refuses to create the container."""
    try:
        yield
    except APIError as error:
        if missing := re.search(
            r"(?:bind source path does not exist: |statfs )(.+?)(?:: no such|$)", str(error.explanation)
        ):
            raise MachineError(UNSEEN_FOLDER, missing[1]) from error
        raise


def _markers(mounts: Mapping[str, Folder], probes: ExitStack) -> list[tuple[str, Path]]:
    """For each mount, a file that must be visible in it: its path inside and on the host."""
    found = []
    for inside, folder in mounts.items():
        if not folder.path.is_dir():
            continue
        marker = next((entry for entry in folder.path.iterdir() if entry.name.isprintable()), None)
        if marker is None and folder.writable:
            marker = folder.path / f".rocm-pipeline-{uuid.uuid4().hex}"
            marker.touch()
            probes.callback(marker.unlink, missing_ok=True)
        if marker is not None:
            found.append((f"{inside}/{marker.name}", marker))
    return found
