"""A step's log, written as it comes and without secrets."""

import re
import threading
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from pipeline.errors import MachineError

SHORTEST_SECRET = 6  # hiding a setting such as `1` or `true` would garble every log
_USERINFO = re.compile(r"(?:://|^)([^/\s]+)@")


def credentials(settings: Iterable[str]) -> list[str]:
    """The passwords and tokens inside the URLs of these settings."""
    found = []
    for setting in settings:
        for userinfo in _USERINFO.findall(setting):
            user, _, password = userinfo.partition(":")
            found += [userinfo, password or user, unquote(password or user)]
    return found


def without_credentials(url: str) -> str:
    return re.sub(r"://[^/\s]+@", "://", url)


class MaskedLog:
    """Appends to a file. A secret is hidden even if it arrives in two pieces."""

    def __init__(self, path: Path, secrets: Iterable[str] = ()) -> None:
        lines = {line.strip().encode(errors="surrogateescape") for secret in secrets for line in secret.splitlines()}
        self._secrets = sorted((line for line in lines if len(line) >= SHORTEST_SECRET), key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""
        self._lock = threading.Lock()
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise self._unwritable(error) from error

    def __enter__(self) -> "MaskedLog":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, self._file:
            self._append(self._held)

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._file.closed:  # a server that the step left behind may still be talking
                return
            data = self._held + data
            cut = self._undecided_from(data)
            self._held = data[cut:]
            self._append(data[:cut])

    def note(self, message: str) -> None:
        self.write(f"rocm-pipeline: {message}\n".encode())

    def masked(self, text: str) -> str:
        return self._hidden(text.encode()).decode()

    def _hidden(self, data: bytes) -> bytes:
        return self._pattern.sub(b"***", data) if self._secrets else data

    def _undecided_from(self, data: bytes) -> int:
        """Where the end of `data` begins that more output could still turn into a secret."""
        if not self._secrets:
            return len(data)
        inside = [range(match.start() + 1, match.end()) for match in self._pattern.finditer(data)]
        for start in range(max(0, len(data) - len(self._secrets[0])), len(data)):
            if any(secret.startswith(data[start:]) for secret in self._secrets) and all(start not in i for i in inside):
                return start
        return len(data)

    def _append(self, data: bytes) -> None:
        rest = self._hidden(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> MachineError:
        return MachineError(f"The log cannot be written: {error.strerror}.", self.path)
