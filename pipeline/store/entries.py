"""Results of finished stages. An entry never changes, appears by rename, and is verified each time it is used."""

import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from pipeline.errors import MachineError
from pipeline.store.manifest import manifest_of

_MANIFEST = "manifest.json"
_FILES = "files"
_QUIET_SECONDS = 10


def remove_folder(folder: Path) -> None:
    """Removes a folder even if it holds read-only files, or if a file or link is in its place."""
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, folders, files in os.walk(folder):
            for path in (Path(parent), *(Path(parent, name) for name in folders + files)):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


def empty_folder(folder: Path) -> Path:
    remove_folder(folder)
    folder.mkdir(parents=True)
    return folder


@dataclass(frozen=True)
class Slot:
    """The cache location of one key, locked against other threads and processes."""

    _entry: Path

    @property
    def _draft(self) -> Path:
        return self._entry.with_suffix(".draft")

    @property
    def entry(self) -> Path | None:
        """The entry's files, unverified: for use after `finished` or `publish`."""
        return self._entry / _FILES if self._entry.exists() else None

    def finished(self) -> Path | None:
        """The entry's files. A damaged entry is dropped, so that its stage runs again."""
        manifest = self._entry / _MANIFEST
        if manifest.is_file() and manifest.read_bytes() == msgspec.json.encode(manifest_of(self._entry / _FILES)):
            manifest.touch()  # `clean` drops the least recently used first
            return self._entry / _FILES
        self.discard()
        return None

    def discard(self) -> None:
        remove_folder(self._entry)

    def draft(self) -> Path:
        """An empty folder to fill. It is dropped unless it is published."""
        return empty_folder(self._draft / _FILES)

    def publish(self) -> Path:
        (self._draft / _MANIFEST).write_bytes(msgspec.json.encode(manifest_of(self._draft / _FILES)))
        self._draft.rename(self._entry)
        return self._entry / _FILES


@dataclass(frozen=True)
class Store:
    root: Path
    while_waiting: Callable[[], None] = lambda: None  # may raise, to give up waiting for a lock
    notify: Callable[[str], None] = lambda text: None

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Holds a file lock, which the operating system releases if its holder dies."""
        (self.root / "locks").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "locks" / name)
        quiet_until: float | None = time.monotonic() + _QUIET_SECONDS
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.2, poll_interval=0.01)
            except Timeout:
                self.while_waiting()
                if quiet_until and time.monotonic() > quiet_until:
                    quiet_until = None
                    self.notify(f"waiting for another cell, command or shell, which holds {lock.lock_file}")
        try:
            yield
        finally:
            lock.release()

    def announce_use(self) -> BaseFileLock:
        """Keep the returned lock alive to block `clean`."""
        (self.root / "users").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / "users" / f"{os.getpid()}-{uuid.uuid4().hex}", thread_local=False)
        with self.lock("users"):
            lock.acquire()
        return lock

    @contextmanager
    def exclusive_use(self) -> Iterator[None]:
        """Fails if another command is using the cache. Commands that start meanwhile wait."""
        with self.lock("users"):
            if self._in_use():
                raise MachineError(f"another rocm-pipeline command is using {self.root}; try again when it has ended")
            yield

    def _in_use(self) -> bool:
        for mark in self.root.glob("users/*"):
            try:
                with FileLock(mark, timeout=0):
                    pass
            except Timeout:
                if not mark.name.startswith(f"{os.getpid()}-"):
                    return True
            else:
                mark.unlink(missing_ok=True)
        return False

    @contextmanager
    def slot(self, key: str) -> Iterator[Slot]:
        entry = self.root / "entries" / key[:32]
        with self.lock(entry.name):
            try:
                yield Slot(entry)
            finally:
                remove_folder(entry.with_suffix(".draft"))
