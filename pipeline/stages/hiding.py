"""Hides a build's workspace from `check` and the suites, which must show that the artifacts work without it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork
from pipeline.store.digests import digest
from pipeline.store.entries import remove_folder


@contextmanager
def hidden_workspace(root: Path) -> Iterator[Path]:
    """Hides the workspace, and yields its temporary path. The caller holds its lock.

    A container sees only what is mounted. On the host, an absolute run path would lead into it, so it is renamed.
    """
    place = root.with_name(digest("hidden", root.name)[:8])  # named like a workspace, so that `clean` trims it
    try:
        remove_folder(place)  # a killed command left it
        root.rename(place)
    except OSError:  # on Windows, a compiler's server may still have it open
        place = root
    try:
        yield place
    finally:
        if place != root:
            place.rename(root)


@contextmanager
def hidden_builds(work: CellWork, names: Iterable[str]) -> Iterator[None]:
    """Hides the workspaces of these components."""
    on_host = work.context.toolchains.kind(work.cell) == "host"
    roots = [Task(work, name).bare_job.root for name in names] if on_host else []
    with ExitStack() as held:
        for root in filter(Path.exists, roots):
            with suppress(Timeout):  # another command is building there, and tests need not wait for it
                held.enter_context(FileLock(work.context.store.root / "locks" / root.name, timeout=0))
                held.enter_context(hidden_workspace(root))
        yield
