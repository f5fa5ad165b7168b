"""The pins of a matrix, a run, or another project's file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.config.document import Table, Text
from pipeline.config.editing import read_text
from pipeline.config.load import find_matrix, load_matrix, matrix_document
from pipeline.config.matrix import Component, Matrix
from pipeline.config.pins import DependentSource, Source
from pipeline.errors import BadInput, PipelineError
from pipeline.pins.hosts import Hosts
from pipeline.pins.model import Pin
from pipeline.pins.related import parse_rows
from pipeline.pins.upstream import checkout_pins, parse_commit_pin, parse_manifest
from pipeline.pins.wheel import is_wheel, wheel_pins
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run


@dataclass(frozen=True)
class PinSet:
    pins: list[Pin]
    trusted_owners: list[str] = field(default_factory=lambda: list(Matrix.model_fields["trusted_owners"].default))
    partial_cells: frozenset[str] = frozenset()  # those for which a run does not hold every source


@dataclass(frozen=True)
class MatrixPins:
    path: Path
    matrix: Matrix
    document: Table
    cells: list[Cell]
    pins: list[Pin]


def read_pins(name: str, hosts: Hosts | None = None) -> PinSet:
    """Without `hosts`, a `pinned_by` stays unresolved."""
    path, partial = Path(name), frozenset[str]()
    if is_wheel(name):
        pins = wheel_pins(name)
    elif path.name == "run.json" or (path / "run.json").is_file():
        folder = RunFolder.at(path)
        run = folder.read()
        pins = _run_pins(run, folder.record)
        unfetched = [cell.id for cell in run.cells if not all(part.source for part in cell.components)]
        partial = frozenset([*run.unselected, *unfetched])
    elif path.is_dir():
        pins = checkout_pins(path)
    elif path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        pins = _file_pins(path)
    else:
        found = matrix_pins(find_matrix(name))
        pins = _merged([_resolved(pin, hosts) for pin in found.pins]) if hosts else found.pins
        return PinSet(pins, found.matrix.trusted_owners)
    if not pins:
        message = "found no pins; give a matrix, related_commits, ci_commit_pins, a manifest, a wheel or a run"
        raise BadInput(message, path)
    return PinSet(pins, partial_cells=partial)


def _resolved(pin: Pin, hosts: Hosts) -> Pin:
    if not pin.unresolved:
        return pin
    try:
        source = hosts.resolved(pin.unresolved)
    except PipelineError as error:
        return replace(pin, fault=error)
    return replace(pin, address=source.repository or "", value=source.commit or "", unresolved=None)


def _file_pins(path: Path) -> list[Pin]:
    text = read_text(path)
    if path.suffix.lower() == ".json":
        return parse_manifest(text, path)
    if path.suffix.lower() == ".txt" and "|" not in text:
        return parse_commit_pin(text, path)
    return parse_rows(text, path)


def _run_pins(run: Run, file: Path) -> list[Pin]:
    pins = [
        Pin(
            name=component.name,
            kind="git" if source.commit else "archive",
            address=source.location,
            value=source.commit or source.sha256 or "",
            cells=(cell.id,),
            recipe=component.recipe,
            file=file,
        )
        for cell in run.cells
        for component in cell.components
        if (source := component.source) and (source.commit or source.sha256)
    ]
    return _merged(pins)


def matrix_pins(path: Path) -> MatrixPins:
    """The pins of every cell, with axes filled in and with the place where each is written."""
    matrix, document = load_matrix(path, check_pins=False), matrix_document(path, [])
    cells = plan_cells(matrix)
    pins: list[Pin] = []
    for name, written in document[Text("components")].items():
        pins += _component_pins(name.strip(), matrix.components[name.strip()], written, cells)
    toolchains = {name.strip(): table for name, table in document[Text("toolchains")].items()}
    for cell in cells:
        pins += [_in_cell(pin, cell) for pin in _toolchain_pins(cell, toolchains[cell.toolchain_name])]
    return MatrixPins(path, matrix, document, cells, _merged(_shared_rocm_once(pins)))


def _shared_rocm_once(pins: Sequence[Pin]) -> Iterator[Pin]:
    """Toolchains that share their index and version through an anchor have one pin, under the first one's name."""

    def place(pin: Pin) -> list[int]:
        return [id(pin.written[Text(key)]) for key in ("index", "version")]

    toolchains = {pin.name: place(pin) for pin in pins if pin.kind == "rocm"}
    for pin in pins:
        if pin.kind == "rocm":
            first, *others = (name for name, at in toolchains.items() if at == toolchains[pin.name])
            pin = replace(pin, name=first, aliases=tuple(others))
        yield pin


def _component_pins(name: str, component: Component, written: Any, cells: Sequence[Cell]) -> Iterator[Pin]:
    stated: list[tuple[dict[str, list[str]], Source, Any]] = [({}, component.source, written["source"])]
    for override, table in zip(component.overrides, written.get("overrides") or [], strict=True):
        if override.source:
            stated.append((override.when, override.source, table["source"]))
    unclaimed = {cell.id: cell for cell in cells if name in cell.components}
    pins: list[Pin] = []
    for when, source, table in reversed(stated):  # the last override that matches wins
        users = [unclaimed.pop(cell.id) for cell in list(unclaimed.values()) if cell.matches(when)]
        scope = " ".join(f"{axis}={','.join(values)}" for axis, values in when.items())
        found = [_in_cell(pin, c) for c in users for pin in _source_pin(name, c.components[name].source, table)]
        if not users:
            found = [pin for pin in _source_pin(name, source, table) if "${" not in f"{pin.address}{pin.branch}"]
        pins[:0] = [replace(pin, scope=scope, recipe=component.recipe) for pin in found]
    yield from pins
    for patch, table in zip(component.patches, written.get("patches") or [], strict=True):
        if commit := patch.pick or patch.revert:
            pin = _written(f"{name}/{patch.name}", commit, table, "pick" if patch.pick else "revert")
            yield replace(pin, kind="patch")


def _source_pin(name: str, source: Source, table: Table) -> Iterator[Pin]:
    if isinstance(source, DependentSource):
        torch = source.torch.commit or source.torch.sha256 or source.torch.path
        pin = _written(name, f"what {source.pinned_by} {torch} names", table, "pinned_by")
        pin = replace(pin, address=source.repository or "", allow=source.allow)
        yield replace(pin, pinned_by=source.pinned_by, unresolved=source)
    elif source.pinned_by:  # no cell has it, so there is no torch to read
        return
    elif source.repository:
        pin = _written(name, source.commit, table, "commit")
        yield replace(pin, address=source.repository, branch=source.branch, allow=source.allow)
    elif not source.path:
        pin = _written(name, source.sha256, table, "sha256")
        yield replace(pin, kind="archive", address=source.url or source.file or "")


def _toolchain_pins(cell: Cell, table: Table) -> Iterator[Pin]:
    name, toolchain = cell.toolchain_name, cell.toolchain
    if toolchain.rocm and toolchain.rocm.index:
        pin = _written(name, toolchain.rocm.version, table[Text("rocm")], "version")
        yield replace(pin, kind="rocm", address=toolchain.rocm.index)
    if toolchain.image:
        yield replace(_written(name, toolchain.image, table, "image"), kind="image")
    if toolchain.test_image and (image := toolchain.test_image.image):
        yield replace(_written(f"{name}.test_image", image, table[Text("test_image")], "image"), kind="image")


def _written(name: str, value: str | None, table: Table, key: str) -> Pin:
    place = table.get(Text(key)) or table
    return Pin(name=name, value=value or "", file=place.file, line=place.line, written=table)


def _in_cell(pin: Pin, cell: Cell) -> Pin:
    return replace(pin, cells=(cell.id,), systems=frozenset([cell.system]))


def _merged(pins: Iterable[Pin]) -> list[Pin]:
    """One pin for all the cells that share it."""
    groups: dict[Pin, list[Pin]] = {}
    for pin in pins:
        groups.setdefault(replace(pin, cells=(), systems=frozenset()), []).append(pin)
    return [
        replace(
            pin,
            cells=tuple(cell for one in group for cell in one.cells),
            systems=frozenset(system for one in group for system in one.systems),
        )
        for pin, group in groups.items()
    ]
