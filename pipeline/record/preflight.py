"""What a preflight found, `preflight.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from pipeline.errors import BadInput
from pipeline.record.findings import Finding
from pipeline.record.run import FORMAT, Verdict

RECORD = "preflight.json"

Prediction = Literal["will-fail", "no-fault-found", "incomplete"]


class Checked(Struct, kw_only=True):
    objects: int = 0  # of the new build
    stale: int = 0  # those that may differ from the inventory's
    compiled: int = 0  # of the stale ones


class Remaining(Struct, kw_only=True):
    objects: int  # still to be compiled
    seconds: float  # their total compile time in the inventory's build


class ShardPart(Struct, kw_only=True):
    """What one shard did. Stale objects are its own, another shard's, or common: every shard compiles those."""

    number: int
    count: int
    plan: str  # a digest of the inputs and of which objects are stale
    stale: int
    own_compiled: int
    common_compiled: int
    stale_seconds: float  # these three sum the inventory's compile times
    own_seconds: float
    common_seconds: float
    linked: bool  # all its objects compiled, and linked and passed the audit beside stubs of the other shards'
    changed: list[str] = []  # the objects, not common ones, that it found to have new symbols
    entangled: bool = False  # those changes may affect another shard in ways that the next two fields miss
    newly_needed: list[str] = []  # symbols
    no_longer_defined: list[str] = []


class ComponentPrediction(Struct, kw_only=True):
    name: str
    verdict: Prediction
    reasons: list[str] = []
    checked: Checked = field(default_factory=Checked)
    remaining: Remaining | None = None
    inputs: str = ""  # a digest of the build's and of the inventory's; a merge refuses different ones
    shard: ShardPart | None = None


class CellPrediction(Struct, kw_only=True):
    id: str
    axes: dict[str, str]
    required: bool
    verdict: Prediction
    reasons: list[str]
    checked: Checked
    components: list[ComponentPrediction]


class Preflight(Struct, kw_only=True):
    format: int = FORMAT
    verdict: Verdict
    matrix: str
    inventory: str | None  # the run
    folder: str  # of the logs; a finding's `input` is relative to it
    seconds: float
    cells: list[CellPrediction]
    findings: list[Finding]
    notes: list[str] = []


def find_preflights(paths: Sequence[Path]) -> list[Path]:
    """Returns the preflights' folders, or nothing for runs. Any other folder stands for those directly inside it."""
    found: dict[Path, list[Path]] = {}
    for path in paths:
        folder = path.parent if path.name == RECORD else path
        records = [folder / RECORD] if (folder / RECORD).is_file() else sorted(folder.glob(f"*/{RECORD}"))
        holds_runs = (folder / "run.json").exists() or (
            folder / RECORD not in records and any(folder.glob("*/run.json"))
        )
        found[path] = [] if holds_runs else [record.parent.resolve() for record in records]
    if any(found.values()) and (others := [path for path, folders in found.items() if not folders]):
        raise BadInput(
            f"not a preflight: it has no {RECORD}, and preflights are merged only with each other", others[0]
        )
    return sorted({folder for folders in found.values() for folder in folders})
