"""One container's whole life.

Its main process, the supervisor, is a shell that waits on standard input, and steps run beside it. When our end of that
input closes, for whatever reason (even `kill -9`), the supervisor ends and the engine removes the container.
"""

import os
import socket
import struct
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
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
#    has killed for memory (cgroup v2, then v1), because the engine's own flag can miss a kill.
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
  kills=0
  for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    while read -r key value; do [ "$key" = oom_kill ] && kills=$value; done <$file
  done
  echo $kills
done"""
# The engine carries two streams, and would weave them together in any order, even within a line.
_ONE_STREAM = ("/bin/sh", "-c", 'exec "$@" 2>&1', "sh")
_GRACE_SECONDS = 30


class ContainerGone(Exception):
    """The container, or our line to it, ended under a step."""


def _frames(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """The payloads of the engine's stream of standard output and error."""
    while len(header := read(8)) == 8:
        yield read(struct.unpack(">4xL", header)[0])


class Container:
    def __init__(self, client: DockerClient, *, windows: bool) -> None:
        self.name = f"rocm-pipeline-{uuid.uuid4().hex[:12]}"  # known before it exists, so it can always be removed
        self._client = client
        self._windows = windows
        self._lock = threading.Lock()
        self._removed = False
        self._line: Any = None
        self._replies: Iterator[bytes] = iter(())
        self._memory_kills = 0

    def start(
        self, image: str, mounts: Mapping[str, Folder], user: str, env: Mapping[str, str], limits: Mapping[str, Any]
    ) -> None:
        """`mounts` is keyed by the path inside, and `limits` holds options of the engine's host configuration."""
        api = self._client.api
        binds = [Mount(at, str(f.path.resolve()), "bind", read_only=not f.writable) for at, f in mounts.items()]
        with ExitStack() as probes, self._lock:
            if self._removed:
                raise ContainerGone
            landmarks = [] if self._windows else _landmarks(mounts, probes)
            supervisor = ["/bin/sh", "-c", SUPERVISOR, self.name, *(inside for inside, _ in landmarks)]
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
                    mounts=binds, auto_remove=True, log_config=LogConfig(type="none"), **limits
                ),
            )
            self._attachment = api.attach_socket(self.name, params={"stdin": 1, "stdout": 1, "stream": 1})
            self._line = getattr(self._attachment, "_sock", self._attachment)
            self._replies = _frames(self._line.makefile("rb").read)
            api.start(self.name)
            if not self._windows and (unseen := self._reply()) and os.path.lexists(landmarks[unseen - 1][1]):
                raise MachineError(
                    "The Docker engine does not see this folder's files. It probably runs on another machine or "
                    "outside this container. Keep the cache and the run in folders that it has at the same path.",
                    landmarks[unseen - 1][1].parent,
                )

    def execute(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str], write: Callable[[bytes], None], timeout: float
    ) -> int:
        """Returns the exit status. The caller enforces `timeout`; here it only bounds the wait for a dead engine."""
        api = self._client.api
        through_shell = not self._windows and all(map(str.isidentifier, env))  # it would drop other variables
        words = [*(_ONE_STREAM if through_shell else ()), *argv]
        execution = api.exec_create(self.name, words, environment=dict(env), workdir=cwd)["Id"]
        # Not exec_start: it reads past its own buffer, and so loses output that arrives with the headers.
        url = f"{api.base_url}/v{api.api_version}/exec/{execution}/start"
        with api.post(url, json={"Tty": False}, stream=True, timeout=timeout + _GRACE_SECONDS) as response:
            try:
                response.raise_for_status()
            except HTTPError as error:
                create_api_error_from_http_exception(error)
            for output in _frames(response.raw.read):
                write(output)
        for _ in range(40):  # the engine may close the stream a moment before it notes the exit
            state = api.exec_inspect(execution)
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.05)
        raise ConnectionError("the output ended before the step did")

    def kill_leftovers(self) -> bool:
        """Kills what the last step left running. True if the kernel killed any of its processes for memory."""
        if self._windows:
            return False
        self._line.sendall(b"\n")
        before, self._memory_kills = self._memory_kills, self._reply()
        return self._memory_kills > before

    def was_stopped(self) -> bool:
        """After a fault: whether the engine answers, and says that the container has ended."""
        try:
            return not self._client.api.inspect_container(self.name)["State"]["Running"]
        except APIError:
            return True
        except CONNECTION_FAULTS:
            return False

    def remove(self) -> None:
        """From any thread. If the engine is out of reach, closing the line still ends the container."""
        with self._lock:
            if self._removed:
                return
            with suppress(*CONNECTION_FAULTS):
                remove(self._client, self.name)
            if self._line is not None:
                with suppress(OSError):
                    self._line.shutdown(socket.SHUT_RDWR)
                self._attachment.close()
                self._line.close()
            self._removed = True

    def _reply(self) -> int:
        if (reply := next(self._replies, None)) is None:
            raise ContainerGone
        return int(reply)


def _landmarks(mounts: Mapping[str, Folder], probes: ExitStack) -> list[tuple[str, Path]]:
    """For each mount, a file that must be visible in it: its path inside and on the host."""
    found = []
    for inside, folder in mounts.items():
        if not folder.path.is_dir():
            continue
        landmark = next((entry for entry in folder.path.iterdir() if entry.name.isprintable()), None)
        if landmark is None and folder.writable:
            landmark = folder.path / f".rocm-pipeline-{uuid.uuid4().hex}"
            landmark.touch()
            probes.callback(landmark.unlink, missing_ok=True)
        if landmark is not None:
            found.append((f"{inside}/{landmark.name}", landmark))
    return found
