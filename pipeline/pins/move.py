"""Moving pins: `update` and `import` write a matrix, `export` writes `related_commits`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.document import Items, Table, Text
from pipeline.config.editing import Edit, edited, read_text, refuse_installed, write_text
from pipeline.config.load import load_matrix
from pipeline.errors import BadInput
from pipeline.pins import related
from pipeline.pins.hosts import Hosts
from pipeline.pins.model import Pin, peers
from pipeline.pins.read import MatrixPins
from pipeline.pins.rocm_index import newest_rocm, stream
from pipeline.plan.expand import plan_cells, select
from pipeline.redaction import without_credentials
from pipeline.sources.addresses import Address, storable
from pipeline.text import suggestion


@dataclass(frozen=True)
class Change:
    name: str
    scope: str
    key: str  # commit, branch, repository or version
    before: str
    after: str
    repository: str  # or index
    cells: tuple[str, ...]
    file: str
    line: int | None


@dataclass(frozen=True)
class Kept:
    name: str
    scope: str
    reason: str


@dataclass
class Moves:
    changes: list[Change] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)  # pins that the command could not or should not move
    edits: dict[tuple[Pin, str], Edit] = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)

    def keep(self, pin: Pin, reason: str) -> None:
        self.kept.append(Kept(pin.name, pin.scope, reason))

    def note(self, pin: Pin, key: str, before: str, after: str, file: Path, line: int | None) -> None:
        shown = without_credentials(before), without_credentials(after)
        self.changes.append(Change(pin.name, pin.scope, key, *shown, pin.shown_address, pin.cells, str(file), line))

    def set(self, pin: Pin, key: str, before: str, after: str, edit: Edit | None = None) -> None:
        if before != after:
            self.edits[pin, key] = edit = edit or Edit(pin.written, key, after)
            self.note(pin, key, before, after, edit.place.file, edit.place.line)

    def render(self, pins: Sequence[Pin]) -> None:
        """A value that stays is an edit too, so that one shared by an anchor cannot be moved from under its pin."""
        staying = [
            Edit(pin.written, key, old.strip())
            for pin in pins
            for key in ("commit", "branch", "repository")
            if (pin, key) not in self.edits and (old := pin.written.get(Text(key)))
        ]
        self.texts = edited(list(self.edits.values()), staying)


def chosen(found: MatrixPins, cells: Sequence[str], names: Sequence[str]) -> list[Pin]:
    """The pins that those cells use, of those components or toolchains."""
    known = dict.fromkeys(pin.name for pin in found.pins)
    for name in names:
        if name not in known:
            raise BadInput(f"the matrix has no pin for '{name}'{suggestion(name, known)}")
    ids = {cell.id for cell in select(found.cells, cells)}
    return [pin for pin in found.pins if (not names or pin.name in names) and (not cells or ids & set(pin.cells))]


def plan_update(found: MatrixPins, pins: Sequence[Pin], hosts: Hosts) -> Moves:
    moves = Moves()
    for pin in pins:
        if pin.kind == "git":
            _follow_branch(moves, pin, hosts)
        elif pin.kind == "rocm":
            _follow_index(moves, pin, found)
    moves.render(found.pins)
    return moves


def _follow_branch(moves: Moves, pin: Pin, hosts: Hosts) -> None:
    ref = pin.branch or (None if pin.exact or pin.abbreviated else pin.value or "HEAD")
    if ref is None and pin.abbreviated and (full := hosts.expanded(pin.address, pin.value)):
        _set_commit(moves, pin, full)
    elif ref is None:
        moves.keep(pin, "it has no 'branch' to follow")
    elif tip := hosts.tip(pin.address, ref):
        if _set_commit(moves, pin, tip) and not pin.branch and ref != "HEAD":
            moves.set(pin, "branch", "", ref)
    else:
        raise BadInput(f"{pin.shown_address} has no branch or tag '{ref}'; no pin was changed", pin.file, pin.line)


def _set_commit(moves: Moves, pin: Pin, commit: str) -> bool:
    if pin.written.get(Text("tree")) and commit != pin.value:
        moves.keep(pin, f"its 'tree' would not fit {commit}; remove it first")
        return False
    moves.set(pin, "commit", pin.value, commit)
    return True


def _follow_index(moves: Moves, pin: Pin, found: MatrixPins) -> None:
    table, key = _version_place(pin, found)
    if table is None:
        moves.keep(pin, f"ROCm {pin.value} is one of an axis's chosen values")
    elif stream(pin.value) is None:
        moves.keep(pin, f"ROCm '{pin.value}' is neither a release nor a nightly")
    else:
        sharing = [other for other in found.pins if other.kind == "rocm" and _is_at(other, found, table[Text(key)])]
        newest = newest_rocm(pin.value, {(other.address, other.systems) for other in sharing})
        moves.set(pin, "version", pin.value, newest, Edit(table, key, newest))


def _version_place(pin: Pin, found: MatrixPins) -> tuple[Table | None, str]:
    """Where the version is written: in the toolchain, or in an axis that has one value."""
    written = pin.written[Text("version")]
    if "${" not in written:
        return pin.written, "version"
    axis = re.fullmatch(r"\$\{(.+)\}", written.strip())
    values = found.document[Text("matrix")].get(axis and axis[1])
    values = values if isinstance(values, Items) else [values]
    if len(values) != 1 or values[0] is None or values[0].strip() != pin.value:
        return None, ""
    return Table({Text("version"): values[0]}), "version"


def _is_at(pin: Pin, found: MatrixPins, version: Text) -> bool:
    table, key = _version_place(pin, found)
    return table is not None and table[Text(key)] is version


def plan_import(found: MatrixPins, pins: Sequence[Pin], given: Sequence[Pin], *, overrides: bool) -> Moves:
    moves = Moves()
    pairs = list(_paired(pins, given, found.pins))
    for pin, other in pairs:
        if pin.scope and not overrides:
            moves.keep(pin, "it overrides the component's pin; name its cells with --cell to move it")
        elif _set_commit(moves, pin, other.value):
            for key, before, after in _differences(pin, other):
                moves.set(pin, key, before, after)
    if not pairs:
        raise BadInput(f"no chosen component matches any of: {', '.join(dict.fromkeys(pin.name for pin in given))}")
    moves.render(found.pins)
    return moves


def plan_export(pins: Sequence[Pin], path: Path, *, overrides: bool) -> Moves:
    text, moves = read_text(path), Moves()
    rows = related.parse_rows(text, path)
    pairs = list(_paired(rows, [pin for pin in pins if overrides or not pin.scope]))
    if not pairs:
        raise BadInput("no row matches a chosen component", path)
    fields: dict[int, dict[str, str]] = {}
    for row, pin in pairs:
        for key, before, after in [("commit", row.value, pin.value), *_differences(row, pin)]:
            if before != after:
                moves.note(row, key, before, after, path, row.line)
                fields.setdefault(row.line or 0, {})["origin" if key == "repository" else key] = after
    moves.texts = {path: related.with_fields(text, fields)}
    return moves


def _paired(pins: Sequence[Pin], others: Sequence[Pin], own: Sequence[Pin] = ()) -> Iterator[tuple[Pin, Pin]]:
    """Each pin with the one that it is to become. `own` are all the pins of its matrix."""
    for pin in pins:
        if pin.kind != "git" or not (matches := peers(pin, own, others)):
            continue
        for other in matches:
            if not other.exact:
                raise BadInput(f"{other.label} is '{other.value}', not a full commit id", other.file, other.line)
            if other.target != matches[0].target:
                raise BadInput(
                    f"{other.label} and {matches[0].label} disagree, so neither is taken", other.file, other.line
                )
        yield pin, matches[0]


def _differences(pin: Pin, other: Pin) -> Iterator[tuple[str, str, str]]:
    """Beside the commit. What `other` does not state stays."""
    if other.branch and other.branch != pin.branch:
        yield "branch", pin.branch or "", other.branch
    if other.address and Address.of(other.address) != Address.of(pin.address):
        yield "repository", pin.address, storable(other.address)


def write_moves(moves: Moves, matrix: Path | None) -> None:
    """Every file or none. A matrix that would no longer load is put back."""
    before = {path: read_text(path) for path in moves.texts if moves.changes}
    changed = [path for path in before if moves.texts[path] != before[path]]
    for path in changed:
        refuse_installed(path)
    written = []
    try:
        for path in changed:
            write_text(path, moves.texts[path])
            written.append(path)
        if matrix and written:
            plan_cells(load_matrix(matrix, check_pins=False))
    except BaseException as error:
        for path in written:
            write_text(path, before[path])
        if isinstance(error, BadInput):
            raise BadInput(f"no pin was changed, because the new ones would break the matrix: {error}") from error
        raise
