"""Moving pins: `update` and `import` write a matrix, `export` writes `related_commits`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pipeline.config.document import Items, Table, Text
from pipeline.config.editing import Edit, edited, read_text, refuse_installed, write_text
from pipeline.config.load import load_matrix
from pipeline.errors import BadInput, MachineError
from pipeline.pins import related
from pipeline.pins.hosts import Hosts
from pipeline.pins.model import Pin, counterparts, peers
from pipeline.pins.read import MatrixPins
from pipeline.pins.rocm_index import index_for, newest_rocm, stream
from pipeline.plan.expand import plan_cells, select
from pipeline.redaction import without_credentials
from pipeline.sources.addresses import Address
from pipeline.sources.remotes import UnknownCommit
from pipeline.sources.torch_pins import RELATED_COMMITS, NamedPin, named_pins
from pipeline.text import suggestion


@dataclass(frozen=True)
class PinChange:
    name: str
    scope: str
    key: str  # commit, branch, repository, version or index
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
    changes: list[PinChange] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)  # pins that the command could not or should not move
    edits: dict[tuple[Pin, str], Edit] = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)

    def keep(self, pin: Pin, reason: str) -> None:
        self.kept.append(Kept(pin.name, pin.scope, reason))

    def note(self, pin: Pin, key: str, before: str, after: str, file: Path, line: int | None) -> None:
        shown = without_credentials(before), without_credentials(after)
        self.changes.append(PinChange(pin.name, pin.scope, key, *shown, pin.shown_address, pin.cells, str(file), line))

    def set(self, pin: Pin, key: str, before: str, after: str, edit: Edit | None = None) -> None:
        if before != after:
            edit = edit or Edit(pin.written, key, after)
            if pin.kind != "rocm" or all(edit.position != other.position for other in self.edits.values()):
                self.note(pin, key, before, after, edit.place.file, edit.place.line)
            self.edits[pin, key] = edit

    def render(self, pins: Sequence[Pin]) -> None:
        """Unchanged values are checked too, so that an edit cannot move another pin through a shared anchor."""
        staying = [
            Edit(pin.written, key, old.strip())
            for pin in pins
            for key in ("commit", "branch", "repository", "index")
            if (pin, key) not in self.edits and (old := pin.written.get(Text(key)))
        ]
        self.texts = edited(list(self.edits.values()), staying)


def chosen(found: MatrixPins, cells: Sequence[str], names: Sequence[str]) -> list[Pin]:
    """The pins that those cells use, of those components or toolchains."""
    known = dict.fromkeys(name for pin in found.pins for name in pin.names)
    for name in names:
        if name not in known:
            raise BadInput(f"the matrix has no pin for '{name}'{suggestion(name, known)}")
    ids = {cell.id for cell in select(found.cells, cells)}
    return [pin for pin in found.pins if (not names or {*pin.names} & {*names}) and (not cells or ids & set(pin.cells))]


def plan_update(found: MatrixPins, pins: Sequence[Pin], hosts: Hosts) -> Moves:
    moves = Moves()
    for pin in pins:
        if pin.pinned_by:
            moves.keep(pin, _follows(pin))
        elif pin.kind == "git":
            _follow_branch(moves, pin, hosts)
        elif pin.kind == "rocm":
            _follow_index(moves, pin, found)
    moves.render(found.pins)
    return moves


def _follows(pin: Pin) -> str:
    return f"it is pinned by {pin.pinned_by}, and moves with it"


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
    if not (sharing := _sharing_version(moves, pin, found)):
        return
    if stream(pin.value) is None:
        moves.keep(pin, f"ROCm '{pin.value}' is neither a release nor a nightly")
        return
    uses = {(other.address, other.systems) for other in sharing}
    newest, indexes = newest_rocm(pin.value, uses, partial(moves.keep, pin))
    _set_rocm(moves, sharing, found, newest, indexes)


def _sharing_version(moves: Moves, pin: Pin, found: MatrixPins) -> list[Pin]:
    """The ROCm pins that get their version from the same YAML value as `pin`. Empty if that cannot be moved."""
    if (written := _written_version(pin, found)) is None:
        moves.keep(pin, f"ROCm {pin.value} is one of an axis's chosen values")
        return []
    return [other for other in found.pins if other.kind == "rocm" and _written_version(other, found) is written]


def _set_rocm(moves: Moves, pins: Sequence[Pin], found: MatrixPins, version: str, indexes: Mapping[str, str]) -> None:
    for pin in pins:
        edit = Edit(Table({Text("version"): _written_version(pin, found)}), "version", version)
        moves.set(pin, "version", pin.value, version, edit)
        moves.set(pin, "index", pin.address, indexes.get(pin.address, pin.address))


def _written_version(pin: Pin, found: MatrixPins) -> Text | None:
    """The YAML value that holds the version: in the toolchain, or in an axis that has only one value."""
    written: Text = pin.written[Text("version")]
    if "${" not in written:
        return written
    axis = re.fullmatch(r"\$\{(.+)\}", written.strip())
    values = found.document[Text("matrix")].get(axis and axis[1])
    values = values if isinstance(values, Items) else [values]
    return values[0] if len(values) == 1 and values[0] is not None and values[0].strip() == pin.value else None


def plan_import(found: MatrixPins, pins: Sequence[Pin], given: Sequence[Pin], *, overrides: bool) -> Moves:
    moves = Moves()
    for pin in pins:
        if pin.pinned_by and peers(pin, found.pins, given):
            moves.keep(pin, _follows(pin))
    if not _take_commits(moves, found, pins, given, overrides) and not moves.kept:
        raise BadInput(f"no chosen component matches any of: {', '.join(dict.fromkeys(pin.name for pin in given))}")
    moves.render(found.pins)
    return moves


def _take_commits(moves: Moves, found: MatrixPins, pins: Sequence[Pin], given: Sequence[Pin], overrides: bool) -> bool:
    """Moves each pin without `pinned_by` to its match in `given`. Returns whether any had a match."""
    pairs = list(_paired([pin for pin in pins if not pin.pinned_by], given, found.pins))
    for pin, other in pairs:
        if pin.scope and not overrides:
            moves.keep(pin, "it overrides the component's pin; name its cells with --cell to move it")
        elif _set_commit(moves, pin, other.value):
            for key, before, after in _differences(pin, other):
                moves.set(pin, key, before, after)
    return bool(pairs)


def plan_wheel_import(
    found: MatrixPins, pins: Sequence[Pin], given: Sequence[Pin], hosts: Hosts, *, overrides: bool
) -> Moves:
    """Moves torch to the wheel's commit, ROCm to the wheel's, and the other components to what that commit names."""
    moves, (wheel, *rocm) = Moves(), given
    torches = [pin for pin in found.pins if pin.kind == "git" and (pin.recipe == "pytorch" or counterparts(pin, given))]
    if not torches:
        raise BadInput("the matrix does not build torch from a repository, so no pin can take the wheel's commit")
    torch = next((pin for pin in torches if pin in pins), torches[0])
    # Only a release branch follows from the wheel's version. Left as it is, `pins update` would move torch back.
    branch = wheel.branch if re.fullmatch(r"release/\d+\.\d+", torch.branch or "") else None
    wanted = [replace(wheel, name=torch.name, branch=branch)]
    others = [pin for pin in pins if pin.kind == "git" and pin not in torches]
    read = partial(hosts.file_at, torch.address, wheel.value)
    try:
        read(RELATED_COMMITS)  # this also shows that the repository has the commit
        for pin in others:
            if pin.pinned_by:
                moves.keep(pin, _follows(pin))
            elif not (named := named_pins(read, pin.name, pin.address)):
                moves.keep(pin, f"{torch.name} at {wheel.value[:12]} does not name it")
            else:
                wanted += [_as_pin(pin.name, row) for row in named]
    except UnknownCommit as error:
        advice = "A wheel that was built after committing hipify's output names a commit that is not public"
        raise BadInput(f"no pin was changed: {error}. {advice}", wheel.file) from error
    except MachineError as fault:
        for pin in others:
            moves.keep(pin, f"what {torch.name} names for it could not be read: {fault}")
    _take_commits(moves, found, pins, wanted, overrides)
    for pin in pins:
        if pin.kind == "rocm" and not rocm:
            moves.keep(pin, "the wheel names no version of AMD's pip packages")
        elif pin.kind == "rocm":
            sharing, version = _sharing_version(moves, pin, found), rocm[0].value
            _set_rocm(moves, sharing, found, version, {one.address: index_for(one.address, version) for one in sharing})
    moves.render(found.pins)
    return moves


def _as_pin(name: str, row: NamedPin) -> Pin:
    return Pin(name=name, address=row.repository or "", value=row.commit, branch=row.branch, file=Path(row.file))


def plan_export(pins: Sequence[Pin], path: Path, *, overrides: bool) -> Moves:
    text, moves = read_text(path), Moves()
    rows = related.parse_rows(text, path)
    for pin in pins:
        if pin.pinned_by and counterparts(pin, rows):
            moves.keep(pin, f"it is pinned by {pin.pinned_by}, so the rows are its pin")
    pairs = list(_paired(rows, [pin for pin in pins if not pin.pinned_by and (overrides or not pin.scope)]))
    if not pairs and not moves.kept:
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
    """Pairs each pin with its match in `others`. `own` are all the pins of the first one's matrix."""
    for pin in pins:
        if pin.kind != "git" or not (matches := peers(pin, own, others)):
            continue
        for other in matches:
            if other.fault:
                raise other.fault
            if not other.exact:
                raise BadInput(f"{other.label} is '{other.value}', not a full commit id", other.file, other.line)
            if other.target != matches[0].target:
                message = f"{other.label} and {matches[0].label} disagree, so neither is taken"
                raise BadInput(message, other.file, other.line)
        yield pin, matches[0]


def _differences(pin: Pin, other: Pin) -> Iterator[tuple[str, str, str]]:
    """The differences other than the commit. A value that `other` does not state is kept."""
    if other.branch and other.branch != pin.branch:
        yield "branch", pin.branch or "", other.branch
    if other.address and Address.of(other.address) != Address.of(pin.address):
        yield "repository", pin.address, without_credentials(other.address)


def write_moves(moves: Moves, matrix: Path | None) -> None:
    """Writes every file or none. A matrix that would no longer load is put back."""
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
