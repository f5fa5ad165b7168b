"""The queues of a matrix: which source each is for, and where its entries are written."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config.document import Table, Text
from pipeline.config.editing import refuse_installed
from pipeline.config.load import load_matrix, matrix_document
from pipeline.config.matrix import Component, Matrix
from pipeline.errors import BadInput
from pipeline.files import atomic_path
from pipeline.plan.expand import plan_cells, select
from pipeline.retries import Notify
from pipeline.sources.pinned_by import resolved
from pipeline.sources.trees import Trees
from pipeline.text import suggestion

Write = Callable[[Path, str | bytes | None], None]  # None deletes the file


@dataclass(frozen=True)
class CellQueue:
    """A component, with the cells in which it has this pin and these patches."""

    name: str
    component: Component
    cells: list[str]

    def resolved(self, trees: Trees, notify: Notify) -> "CellQueue":
        """With the repository and commit that a `pinned_by` stands for."""
        source = resolved(trees, self.component.source, notify)
        return replace(self, component=self.component.model_copy(update={"source": source}))


class QueueFiles:
    """Each method reads the files again, so that positions are right after an edit."""

    def __init__(self, matrix_file: Path) -> None:
        self.matrix_file = matrix_file.resolve()

    def load(self) -> Matrix:
        """A checksum may be missing, since `refresh` writes it."""
        return load_matrix(self.matrix_file, check_pins=False)

    def queues(self, cells: Sequence[str] = (), components: Sequence[str] = ()) -> list[CellQueue]:
        found: dict[tuple[str, ...], CellQueue] = {}
        for cell in select(plan_cells(self.load()), cells, components):
            for name, component in cell.components.items():
                if not components or name in components:
                    key = (name, repr(component.source), *(patch.name for patch in component.patches))
                    found.setdefault(key, CellQueue(name, component, [])).cells.append(cell.id)
        return list(found.values())

    def component(self, name: str) -> Table:
        components = matrix_document(self.matrix_file, [])[Text("components")]
        if name not in components:
            raise BadInput(f"the matrix has no component '{name}'{suggestion(name, components)}")
        table: Table = components[name]
        return table

    def entry(self, component: str, patch: str) -> Table:
        entries: list[Table] = self.component(component)[Text("patches")]
        return next(entry for entry in entries if entry[Text("name")].strip() == patch)

    def folder(self, component: str) -> Path:
        """Where the component's patch files belong."""
        if queue := self.load().components[component].queue:
            return queue.parent
        beside = self.matrix_file.parent
        return (beside.parent if beside.name == "matrices" else beside) / "patches" / component

    @contextmanager
    def editing(self) -> Iterator[Write]:
        """Yields a function that writes a file. Every file is put back unless the matrix loads afterwards."""
        before: dict[Path, bytes | None] = {}

        def write(file: Path, content: str | bytes | None) -> None:
            refuse_installed(file)
            before.setdefault(file, file.read_bytes() if file.exists() else None)
            _replace(file, content.encode() if isinstance(content, str) else content)

        try:
            yield write
            self.load()
        except BaseException:
            for file, content in before.items():
                _replace(file, content)
            raise


def _replace(file: Path, content: bytes | None) -> None:
    """The file keeps its mode, and a symbolic link stays one."""
    if content is None:
        file.unlink(missing_ok=True)
        return
    with atomic_path(file.resolve()) as draft:
        draft.write_bytes(content)
        if file.exists():
            shutil.copymode(file, draft)


def as_written(path: Path, holder: Path) -> str:
    """`path` relative to the YAML file `holder`."""
    return Path(os.path.relpath(path, holder.parent)).as_posix()
