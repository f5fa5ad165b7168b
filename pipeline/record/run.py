"""The run record, `run.json`."""

from typing import Final, Literal

from msgspec import Struct

from pipeline.record.comparison import Comparison, PromiseCheck
from pipeline.record.findings import Finding
from pipeline.record.marks import Mark
from pipeline.record.reasons import code_for_old_record
from pipeline.record.sources import PatchRecord, SourceRecord
from pipeline.record.suites import Status, SuiteRecord

FORMAT = 1
UNPATCHED: Final = "unpatched"  # as `Run.baseline`
Verdict = Literal["passed", "failed", "incomplete"]


class StageRecord(Struct, kw_only=True):
    name: str
    status: Status = "passed"
    seconds: float = 0  # spent in this run
    reused: bool = False
    commands: list[list[str]] = []
    log: str | None = None  # relative to the cell's folder


class Artifact(Struct, kw_only=True):
    path: str  # relative to the cell's folder
    sha256: str
    size: int


class ComponentRecord(Struct, kw_only=True):
    name: str
    recipe: str
    status: Status
    reason: str = ""  # why it did not run
    reason_code: str = ""
    source: SourceRecord | None = None
    patches: list[PatchRecord] = []
    tree: str | None = None  # git's id of what was compiled: patched and hipified
    options: dict[str, str] = {}
    stages: list[StageRecord] = []
    artifacts: list[Artifact] = []  # the regular files
    manifest: dict[str, str] | None = None  # the whole artifact tree: files with their modes, links, empty folders
    reused_from: str | None = None  # the run that `--reuse` took it from
    clean_tree: bool | None = None  # whether it was built in an empty build tree; None if it compiled nothing
    findings: list[Finding] = []  # as first read, with `input` relative to the cell's folder
    notes: list[str] = []
    warnings: list[str] = []  # the run's notes repeat them, with the cell
    compiler_cache: dict[str, int] = {}  # hits and misses
    test_sources: dict[str, str] = {}  # by suite, the id of the tree in the run's `sources` that it runs from

    def __post_init__(self) -> None:
        if self.status == "not-run" and not self.reason_code:
            self.reason_code = code_for_old_record(self.reason)


class ToolchainRecord(Struct, kw_only=True):
    name: str
    executor: str
    isolated: bool
    image: str | None = None
    image_id: str | None = None
    fingerprint: str | None = None  # of the host's tools
    versions: dict[str, str] = {}
    notes: list[str] = []


class NotRun(Struct, kw_only=True):
    what: str  # "build kernels", "suite gpu", "suite full 2/6"
    reason: str
    reason_code: str = ""
    required: bool

    def __post_init__(self) -> None:
        self.reason_code = self.reason_code or code_for_old_record(self.reason)


class CellRecord(Struct, kw_only=True):
    id: str
    axes: dict[str, str]
    targets: list[str]
    verdict: Verdict = "incomplete"
    label: str | None = None
    required: bool = True
    toolchain: ToolchainRecord | None = None
    components: list[ComponentRecord] = []
    suites: list[SuiteRecord] = []
    not_run: list[NotRun] = []


class Run(Struct, kw_only=True):
    format: int = FORMAT
    verdict: Verdict = "incomplete"
    matrix: str
    inputs: str  # a digest of the whole matrix and its files; runs merge only if it is the same
    started: str  # ISO 8601, UTC
    seconds: float = 0
    arguments: list[str] = []  # of `build`, without those that select cells or name the output
    unselected: list[str] = []  # cells of the matrix that `--cell` or `--component` left out, wholly or in part
    cells: list[CellRecord] = []
    findings: list[Finding] = []  # merged over cells and explained; `input` is relative to the run's folder
    promises: list[PromiseCheck] = []
    baseline: str | None = None  # in words; the run itself is in the folder `baseline`
    comparison: Comparison | None = None
    superseded: bool = False  # a later build was started in this folder, and did not get far enough to replace it
    marks: list[Mark] | None = None  # with `--history`
    gate: list[str] | None = None  # after `report --gate`: what the release policy still misses
    notes: list[str] = []

    @property
    def warnings(self) -> list[str]:
        return [f"Warning for {c.id}: {text}" for c in self.cells for part in c.components for text in part.warnings]


def cells_failed_by_checks(run: Run) -> dict[str, set[str | None]]:
    """Returns the ids of the cells that a promise or the comparison with the baseline fails, by cause."""
    comparison = run.comparison or Comparison()
    return {
        "promise broken": {check.cell for check in run.promises if check.state == "broken"},
        "test regression": {change.cell for change in comparison.changes if change.blocking},
        "kernel over a limit": {change.cell for change in comparison.kernels if change.over_limit},
        "benchmark too slow": {change.cell for change in comparison.timings if change.blocking},
    }


def component_names(*runs: Run) -> set[str]:
    return {component.name for run in runs for cell in run.cells for component in cell.components}
