"""Watches which files of a folder are opened, by any process, also through a container's read-only mount."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def opened_files(root: Path) -> Iterator[set[str]]:
    """The set is filled with relative paths when the block ends. It stays empty unless every open was seen."""
    opened: set[str] = set()
    if sys.platform != "linux":
        yield opened
        return
    from inotify_simple import INotify, flags

    with ExitStack() as stack:
        folders: dict[int, Path] = {}
        with suppress(OSError):  # the kernel limits the number of watches
            watcher = stack.enter_context(INotify())
            folders = {watcher.add_watch(folder, flags.OPEN): Path(folder) for folder, _, _ in os.walk(root)}
        yield opened
        events = watcher.read(timeout=0) if folders else []
    if not any(event.mask & flags.Q_OVERFLOW for event in events):
        files = (folders[event.wd] / event.name for event in events if not event.mask & flags.ISDIR)
        opened.update(file.relative_to(root).as_posix() for file in files)
