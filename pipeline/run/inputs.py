"""Writes a matrix into its run with every file that it names, so that the run can be tested and rebuilt anywhere."""

import shutil
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.config.load import load_matrix
from pipeline.config.matrix import Component, Matrix, RecordedPin, TestImage, Toolchain
from pipeline.config.pins import Source, TriedSource
from pipeline.images.dockerfile import context_files
from pipeline.plan.expand import plan_cells
from pipeline.record.folder import RunFolder, read_json, write_json
from pipeline.record.run import Run
from pipeline.redaction import without_credentials
from pipeline.run.same_inputs import CHECKOUTS
from pipeline.runtime.context import Context
from pipeline.stages.fetch import fetched
from pipeline.store.digests import digest, file_digest
from pipeline.store.manifest import manifest_of

# A larger local source stays where it is; the run holds its path and tree id.
MAX_COPIED_FILES = 5000
MAX_COPIED_BYTES = 50 * 2**20
_ALREADY_READ = {(Matrix, "include"), (Component, "queue"), (TriedSource, "ref"), (TriedSource, "replaces")}


def keep_inputs(context: Context, matrix: Matrix, folder: RunFolder) -> str:
    """Copies the inputs and returns their digest. Files are named by content, so every machine gets the same."""
    copier = _InputCopier(context, folder.matrix.parent)
    document = copier.as_json(matrix, None)
    write_json(folder.matrix, document)
    if copier.checkouts:
        write_json(folder.matrix.with_name(CHECKOUTS), copier.checkouts)
    sources = {name: component.source for name, component in matrix.components.items()}
    if refs := {name: source.ref for name, source in sources.items() if isinstance(source, TriedSource)}:
        write_json(folder.tried, refs)
    write_json(folder.input_manifest, manifest_of(folder.matrix.parent))
    return digest(document)


def kept_matrix(folder: RunFolder) -> Matrix:
    """Loads a run's matrix for `--from`. A source that came from `--source` stays marked as overridden."""
    run = folder.read()
    matrix = _with_recorded_pins(load_matrix(folder.matrix), run)
    refs = read_json(folder.tried, dict[str, str | None]) if folder.tried.exists() else {}
    for part in (part for cell in run.cells for part in cell.components):
        if part.source and part.source.overridden:  # older runs have no tried.json
            refs[part.name] = part.source.ref
    tried = {
        name: component.model_copy(
            update={"source": TriedSource.model_construct(**dict(component.source), ref=refs[name])}
        )
        for name, component in matrix.components.items()
        if name in refs
    }
    return matrix.model_copy(update={"components": matrix.components | tried})


def _with_recorded_pins(matrix: Matrix, run: Run) -> Matrix:
    """The run's copy of a local torch may lack the files that `pinned_by` read, so its record is used."""
    planned = {cell.id: cell.components for cell in plan_cells(matrix)}
    cells: dict[tuple[str, Source], list[str]] = {}
    for cell in run.cells:
        for part in cell.components:
            if part.source and part.source.pinned_by:
                pin = {"repository": part.source.location, "commit": part.source.commit}
                source = planned[cell.id][part.name].source.model_copy(update=pin)
                cells.setdefault((part.name, source), []).append(cell.id)
    for (name, source), ids in cells.items():
        recorded = RecordedPin.model_construct(when={"cell": ids}, source=source)
        matrix = matrix.with_component(name, overrides=[*matrix.components[name].overrides, recorded])
    return matrix


def _without_recorded_pins(entry: tuple[str, Any]) -> tuple[str, Any]:
    key, value = entry
    return (key, [one for one in value if not isinstance(one, RecordedPin)]) if key == "overrides" else entry


@dataclass(frozen=True)
class _InputCopier:
    context: Context
    folder: Path
    checkouts: dict[str, str] = field(default_factory=dict)

    def as_json(self, value: Any, component: Component | None) -> Any:
        if isinstance(value, BaseModel):
            return self._model(value, value if isinstance(value, Component) else component)
        if isinstance(value, dict):
            return {key: self.as_json(item, component) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.as_json(item, component) for item in value]
        if isinstance(value, str):
            return without_credentials(value)
        return self._copy(value, [value]) if isinstance(value, Path) else value

    def _model(self, model: BaseModel, component: Component | None) -> dict[str, Any]:
        special: dict[str, Any] = {}
        if isinstance(model, Toolchain | TestImage) and model.dockerfile:
            special["dockerfile"] = self._copy(model.dockerfile, [model.dockerfile, *context_files(model.dockerfile)])
        if isinstance(model, Source) and model.path and component:
            special = self._local_source(model, model.path, component)
        fields = type(model).model_fields
        stated = {
            key: self.as_json(value, component)
            for key, value in map(_without_recorded_pins, model)
            if key not in special and (type(model), key) not in _ALREADY_READ
            if key not in fields or value != fields[key].default
        }
        return stated | special

    def _local_source(self, source: Source, path: Path, component: Component) -> dict[str, str]:
        record = fetched(self.context, component.model_copy(update={"source": source}))
        tree = record.tree
        kept = self.folder / tree[:12] / (path.name if path.is_file() else "source.tar.gz")
        if path.is_file() and path.stat().st_size <= MAX_COPIED_BYTES:
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, kept)
        elif path.is_dir() and len(self.context.trees.files(tree)) <= MAX_COPIED_FILES:
            self.context.export_tree(tree, kept)
        else:
            if record.commit and not (record.uncommitted or record.empty_submodules):
                self.checkouts[tree] = record.commit
            return {"path": str(path), "tree": tree}
        return {"path": kept.relative_to(self.folder).as_posix(), "tree": tree}

    def _copy(self, main: Path, files: Sequence[Path]) -> str:
        names = {file.relative_to(main.parent).as_posix(): file for file in files}
        place = digest({name: file_digest(file) for name, file in names.items()})[:12]
        for name, file in names.items():
            copy = self.folder / place / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
            copy.chmod(copy.stat().st_mode | stat.S_IWUSR)  # a checkout may be read-only; a run is not
        return f"{place}/{main.name}"
