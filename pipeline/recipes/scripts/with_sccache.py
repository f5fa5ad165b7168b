"""Runs a command with an sccache server of its own: with_sccache.py STATISTICS_FILE COMMAND...

A server keeps the settings that it started with and runs the compilers itself. A shared one would use another step's
storage, compile in another container, and outlive a time limit.

Without its remote storage, a server does not start, and a running one waits up to a minute for each object. A server
that uses the local folder then takes over. Clients connect through a relay, so the change interrupts no compile.

The counts are appended to the file, under the names that ccache gives them in its statistics log.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_STORAGE = re.compile(r"SCCACHE_(BUCKET|S3_|REDIS|MEMCACHED|GCS_|GHA_|AZURE_|WEBDAV_|OSS_|COS_|MULTILEVEL_|CONF$)")
_LOOPBACK = "127.0.0.1"
_SECONDS = 10  # as long as sccache itself waits for its server
_OUTAGE = "remote_storage_error"


class Server:
    def __init__(self, program: str, *, local: bool) -> None:
        with socket.create_server((_LOOPBACK, 0)) as unused:
            self.address = unused.getsockname()
        self._program = program
        self._env = {name: value for name, value in os.environ.items() if not (local and _STORAGE.match(name))}
        self._env |= {"SCCACHE_SERVER_PORT": str(self.address[1]), **({"SCCACHE_CONF": os.devnull} if local else {})}
        env, quiet = self._env | {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}, subprocess.DEVNULL
        # Its errors would be diagnosed as the build's. SCCACHE_ERROR_LOG names a file for them.
        self._process = subprocess.Popen([program], env=env, stdin=quiet, stdout=quiet, stderr=quiet)
        deadline = time.monotonic() + _SECONDS
        while self.running() and (local or time.monotonic() < deadline):  # it listens once it has reached its storage
            with suppress(OSError), socket.create_connection(self.address):
                return
            time.sleep(0.02)
        self._kill()

    def running(self) -> bool:
        return self._process.poll() is None

    def statistics(self) -> dict[str, Any]:
        with suppress(ValueError):
            return dict(json.loads(self._ask("--show-stats", "--stats-format=json"))["stats"])
        return {}

    def stop(self) -> None:
        self._ask("--stop-server")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS)  # it may still be writing to its storage
        self._kill()

    def _kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _ask(self, *words: str) -> bytes:
        if self.running():
            with suppress(subprocess.TimeoutExpired):
                argv = [self._program, *words]
                return subprocess.run(argv, env=self._env, capture_output=True, timeout=_SECONDS).stdout
        return b""


class Relay:
    """Passes each client to the newest server."""

    def __init__(self, program: str, *, storage_is_down: bool) -> None:
        self._program, self._errors, self._lock = program, 0, threading.Lock()
        self._listener = socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN)
        self.port = self._listener.getsockname()[1]
        self.servers = [Server(program, local=storage_is_down)]
        self.storage_is_down = storage_is_down or not self.servers[0].running()
        threading.Thread(target=self._accept, daemon=True).start()

    def check_storage(self) -> None:
        """Read-only storage gives errors too, so the test is whether another server can start."""
        if self.storage_is_down:
            return
        statistics = self.servers[0].statistics()
        errors = sum(statistics.get(f"cache_{kind}", 0) for kind in ("read_errors", "write_errors", "timeouts"))
        if errors > self._errors:
            self._errors, trial = errors, Server(self._program, local=False)
            self.storage_is_down = not trial.running()
            trial.stop()

    def _server(self) -> Server:
        with self._lock:
            if not self.servers[-1].running() or (self.storage_is_down and len(self.servers) == 1):
                self.servers.append(Server(self._program, local=True))
            return self.servers[-1]

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(self._server().address) as server:
            requests = threading.Thread(target=_copy, args=(client, server), daemon=True)
            requests.start()
            _copy(server, client)
            requests.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _run(program: str, log: Path, argv: list[str]) -> int:
    os.environ.pop("SCCACHE_SERVER_UDS", None)
    # An earlier step of this build may have waited for the storage already.
    relay = Relay(program, storage_is_down=log.exists() and _OUTAGE in log.read_text())
    command = subprocess.Popen(argv, env=os.environ | {"SCCACHE_SERVER_PORT": str(relay.port)})
    while command.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            command.wait(_SECONDS)
        relay.check_storage()
    events = [_OUTAGE] * relay.storage_is_down
    for server in relay.servers:
        statistics = server.statistics()
        for kind, event in (("cache_hits", "preprocessed_cache_hit"), ("cache_misses", "cache_miss")):
            events += [event] * sum(statistics[kind]["counts"].values()) if statistics else []
        server.stop()
    if events:
        with log.open("ab") as file:
            file.write("".join(f"{event}\n" for event in events).encode())
    return command.returncode


def main() -> int:
    log, name, *words = sys.argv[1:]
    if not (found := shutil.which(name)):
        sys.exit(f"rocm-pipeline: error: {name}: no such program")
    signal.signal(signal.SIGINT, lambda *_: None)  # on a terminal, Ctrl-C is for the command
    program = shutil.which("sccache")
    status = _run(program, Path(log), [found, *words]) if program else subprocess.call([found, *words])
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    sys.exit(main())
