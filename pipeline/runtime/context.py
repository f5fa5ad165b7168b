"""What the stages of one command share: the cache, the source trees, the toolchains and the workers."""

import shutil
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pipeline.errors import MachineError
from pipeline.executors.base import Cancelled
from pipeline.paths import CACHE_VARIABLE, cache_root
from pipeline.runtime.resources import Resources
from pipeline.runtime.toolchains import Toolchains
from pipeline.single_flight import SingleFlight
from pipeline.sources.trees import Trees
from pipeline.store.digests import code_digest, digest
from pipeline.store.entries import Store

Item = TypeVar("Item")
Value = TypeVar("Value")


class Context:
    def __init__(
        self, notify: Callable[[str], None] = lambda text: None, executor: str | None = None, cores: int | None = None
    ) -> None:
        self._cancelled = threading.Event()
        self.on_note = notify
        self.store = Store(cache_root(), self.stop_if_cancelled, self.notify)
        try:
            self._presence = self.store.announce_use()
        except OSError as error:
            message = f"the cache cannot be written: {error.strerror}. Name another folder in {CACHE_VARIABLE}"
            raise MachineError(message, self.store.root) from error
        self.trees = Trees(self.store)
        self.toolchains = Toolchains(self.store, self.notify, executor)
        self.resources = Resources.of_this_machine(cores)
        self.once = SingleFlight()

    def notify(self, text: str) -> None:
        self.on_note(text)

    def subset(self, tree: str, globs: Sequence[str]) -> str:
        return self.once(("subset", tree, tuple(globs)), lambda: self.trees.subset(tree, globs))

    def shared_checkout(self, tree: str) -> Path:
        """A folder with the tree's files, which no step may write to."""

        def check_out() -> Path:
            folder = self._shared_place(tree) / "src"
            with self.store.lock(tree[:16]):
                self.trees.checkout(tree, folder)
            folder.parent.touch()  # for `clean`
            return folder

        return self.once(("checkout", tree), check_out)

    def share_checkout(self, tree: str, workspace: Path) -> None:
        """Turns a workspace whose `src` holds the tree into the shared checkout, which saves writing it again."""
        place = self._shared_place(tree)
        place.parent.mkdir(exist_ok=True)
        with self.store.lock(place.name), suppress(OSError):  # it is there already, or on another file system
            workspace.rename(place)

    def _shared_place(self, tree: str) -> Path:
        return self.store.root / "trees" / tree[:16]

    def export_tree(self, tree: str, archive: Path) -> None:
        def export() -> None:
            with self.store.slot(digest("export", tree, code_digest())) as slot:
                if not (entry := slot.finished()):
                    self.trees.export(tree, slot.draft() / "tree.tar.gz")
                    entry = slot.publish()
                archive.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry / "tree.tar.gz", archive)

        self.once(("export", archive), export)

    def each(self, work: Callable[[Item], Value], items: Iterable[Item], workers: int) -> list[Value]:
        """Does the work side by side. On any exception, Ctrl-C too, it first stops every step that is running."""
        pool = ThreadPoolExecutor(max(1, workers))
        try:
            futures = [pool.submit(work, item) for item in items]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        except BaseException:
            self._cancelled.set()
            self.toolchains.cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled
