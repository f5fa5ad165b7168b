"""A pin, whichever file it came from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pipeline.config.document import Table
from pipeline.config.pins import FULL_COMMIT, Source
from pipeline.config.values import Allowance
from pipeline.errors import PipelineError
from pipeline.redaction import without_credentials
from pipeline.sources.addresses import Address
from pipeline.sources.torch_pins import project

_ABBREVIATED = re.compile(r"[0-9a-fA-F]{4,39}")


@dataclass(frozen=True, kw_only=True)
class Pin:
    name: str  # a component, project, toolchain or picked commit
    aliases: tuple[str, ...] = ()  # the other toolchains that share a ROCm pin through an anchor
    kind: Literal["git", "patch", "archive", "rocm", "image"] = "git"
    address: str = ""  # the repository, archive or index; empty where the file does not say
    value: str  # the commit, SHA-256, version or image
    branch: str | None = None
    scope: str = ""  # an override's selector, or a row's system
    cells: tuple[str, ...] = ()
    systems: frozenset[str] = frozenset()
    recipe: str | None = None
    allow: Allowance | None = None
    pinned_by: str | None = None
    unresolved: Source | None = None  # with `pinned_by`, until torch has been read
    fault: PipelineError | None = None  # why reading torch gave no commit
    file: Path
    line: int | None = None
    written: Table = field(default_factory=Table, compare=False)  # in a matrix, the mapping that states it

    @property
    def label(self) -> str:
        return f"{self.name} ({self.scope})" if self.scope else self.name

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def shown_address(self) -> str:
        return without_credentials(self.address)

    @property
    def exact(self) -> bool:
        return bool(FULL_COMMIT.fullmatch(self.value))

    @property
    def abbreviated(self) -> bool:
        return bool(_ABBREVIATED.fullmatch(self.value))

    @property
    def target(self) -> tuple[Address, str]:
        return Address.of(self.address), self.value


def counterparts(pin: Pin, others: Iterable[Pin]) -> list[Pin]:
    """The pins of the same project: by name, or else by the repository's name."""
    alike = [other for other in others if other.kind == pin.kind]
    named = [other for other in alike if set(map(project, other.names)) & set(map(project, pin.names))]
    return named or [other for other in alike if pin.kind == "git" and _projects(pin) & _projects(other)]


def peers(pin: Pin, own: Iterable[Pin], others: Sequence[Pin]) -> list[Pin]:
    """Its counterparts, except those for cells in which `own` has another pin of the project."""
    elsewhere = {cell for one in counterparts(pin, own) for cell in one.cells}.difference(pin.cells)
    return [
        other
        for other in counterparts(pin, others)
        if elsewhere.isdisjoint(other.cells) or not set(pin.cells).isdisjoint(other.cells)
    ]


def _projects(pin: Pin) -> set[str]:
    return {project(name) for name in (pin.name, Address.of(pin.address).name) if name}
