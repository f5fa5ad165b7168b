"""What a bisection is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pipeline.bisect.graph import Verdict
from pipeline.config.matrix import Matrix
from pipeline.record.findings import Finding
from pipeline.record.run import FORMAT

Means = Literal["build", "preflight", "request"]


@dataclass(frozen=True, kw_only=True)
class BisectRequest:
    """What moves is the commit of `component`, or else the cell's ROCm, whose versions then stand for commits."""

    matrix: Matrix  # with `component` taken from the repository, at the good end
    written: Matrix  # before `--source` and the like
    component: str | None
    cell: str
    good: str
    bad: str
    test: str | None = None
    finding: str | None = None
    skips: Sequence[str] = ()
    preflight: bool = True
    preflight_only: bool = False
    torch: str | None = None  # for `preflight_only`, as is `project`
    project: Path | None = None
    find_fix: bool = False
    index: str | None = None  # in the place of the toolchain's
    out: Path | None = None
    arguments: Sequence[str] = ()  # of `build`, but for the source that moves

    @property
    def repository(self) -> str:
        return self.matrix.components[self.component or ""].source.repository or ""

    @property
    def ends(self) -> tuple[str, str]:
        """The older one first."""
        return (self.bad, self.good) if self.find_fix else (self.good, self.bad)


class Probe(Struct, kw_only=True):
    commit: str
    subject: str
    verdict: Verdict
    by: Means
    reason: str
    resumed: bool = False  # judged before an interruption


class Bisection(Struct, kw_only=True):
    format: int = FORMAT
    verdict: Literal["failed", "passed", "incomplete"]
    first_bad: str | None
    first_fixed: str | None = None
    candidates: list[str]  # oldest first; only the answer if there is one
    finding: Finding  # as the bad side's run has it
    good: str
    bad: str
    commits: int  # between the ends, with the newer one
    steps: list[Probe]
    notes: list[str]
    run: str  # the folder of the last candidate's build
    parent_run: str  # that of a commit right before the candidates
