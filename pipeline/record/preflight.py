"""What a preflight found, `preflight.json`."""

from typing import Literal

from msgspec import Struct, field

from pipeline.record.findings import Finding
from pipeline.record.run import FORMAT, Verdict

Prediction = Literal["will-fail", "no-fault-found", "incomplete"]


class Checked(Struct, kw_only=True):
    objects: int = 0  # of the new build
    stale: int = 0  # those that the inventory does not vouch for
    compiled: int = 0  # of the stale ones


class ComponentPrediction(Struct, kw_only=True):
    name: str
    verdict: Prediction
    reasons: list[str] = []
    checked: Checked = field(default_factory=Checked)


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
