"""The commits between two sets of pins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.errors import PipelineError
from pipeline.pins.hosts import Hosts
from pipeline.pins.model import Pin, counterparts, peers
from pipeline.pins.read import PinSet
from pipeline.sources.github import Commit


@dataclass
class Difference:
    name: str
    kind: str
    scope: str
    before: str | None  # None for a pin that is new
    after: str | None  # None for one that is gone
    repository_before: str | None
    repository: str | None
    added: Sequence[Commit] = field(default_factory=list)  # oldest first
    removed: Sequence[Commit] = field(default_factory=list)
    not_listed: str | None = None  # why the commits are unknown


def diff_pins(first: PinSet, second: PinSet, hosts: Hosts | None) -> list[Difference]:
    before, after = _comparable(first, second), _comparable(second, first)
    differences: dict[object, Difference] = {}
    # Not every kind of file can hold archives and toolchains, so their absence from one says nothing.
    kinds = {"git"} | ({pin.kind for pin in before} & {pin.kind for pin in after})
    for old, new in _pairs(*([pin for pin in side if pin.kind in kinds] for side in (before, after))):
        pin = new or old
        assert pin
        if old and new and _same(old, new):
            continue
        key = (pin.name, pin.kind, old and old.target, new and new.target)
        if key not in differences:
            differences[key] = _difference(pin, old, new, hosts)
        elif pin.scope not in differences[key].scope:
            differences[key].scope += f", {pin.scope}"
    return list(differences.values())


def _comparable(side: PinSet, other: PinSet) -> list[Pin]:
    """Drops the pins that `other`, if it is a run, lacks only because it did not build their cells."""
    return [
        pin
        for pin in side.pins
        if not (pin.cells and other.partial_cells.issuperset(pin.cells)) or peers(pin, side.pins, other.pins)
    ]


def _same(old: Pin, new: Pin) -> bool:
    return old.target == new.target if old.kind == "git" and old.address and new.address else old.value == new.value


def _pairs(before: Sequence[Pin], after: Sequence[Pin]) -> Iterator[tuple[Pin | None, Pin | None]]:
    """Where a project has several pins, those of the same cells, or else of the same scope, are compared."""
    for new in after:
        olds = counterparts(new, before)
        same_cells = [old for old in olds if set(old.cells) & set(new.cells)]
        for old in same_cells or [old for old in olds if old.scope == new.scope] or olds:
            yield old, new
        if not olds:
            yield None, new
    yield from ((old, None) for old in before if not counterparts(old, after))


def _difference(pin: Pin, old: Pin | None, new: Pin | None, hosts: Hosts | None) -> Difference:
    values = [side.value if side else None for side in (old, new)]
    addresses = [side.shown_address or None if side else None for side in (old, new)]
    difference = Difference(pin.name, pin.kind, pin.scope, values[0], values[1], addresses[0], addresses[1])
    if not (old and new) or pin.kind != "git" or old.value == new.value:
        return difference
    if hosts is None:
        difference.not_listed = "offline"
    elif fault := old.fault or new.fault:
        difference.not_listed = str(fault)
    elif not (old.exact and new.exact):
        difference.not_listed = "a pin is not a full commit id"
    elif not (old.address or new.address):
        difference.not_listed = "neither file names the repository"
    else:
        ends = (old.address or new.address, old.value), (new.address or old.address, new.value)
        try:
            difference.added, difference.removed = hosts.between(*ends)
        except PipelineError as error:
            difference.not_listed = str(error)
    return difference
