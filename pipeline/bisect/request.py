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
    matrix: Matrix  # with `component` taken from the repository, at the good end
    component: str
    cell: str
    bad: str
    test: str | None = None
    finding: str | None = None
    skips: Sequence[str] = ()
    preflight: bool = True
    out: Path | None = None
    arguments: Sequence[str] = ()  # of `build`, but for the source that moves

    @property
    def repository(self) -> str:
        return self.matrix.components[self.component].source.repository or ""

    @property
    def good(self) -> str:
        return self.matrix.components[self.component].source.commit or ""

    def matrix_at(self, commit: str) -> Matrix:
        source = self.matrix.components[self.component].source.model_copy(update={"commit": commit, "ref": commit})
        return self.matrix.with_component(self.component, source=source)


class Probe(Struct, kw_only=True):
    commit: str
    subject: str
    verdict: Verdict
    by: Means
    reason: str
    resumed: bool = False  # judged before an interruption


class Bisection(Struct, kw_only=True):
    format: int = FORMAT
    verdict: Literal["failed", "incomplete"]
    first_bad: str | None
    candidates: list[str]  # oldest first; only `first_bad` if there is one
    finding: Finding  # as `run` has it
    good: str
    bad: str
    commits: int  # between the ends, with the bad one
    steps: list[Probe]
    notes: list[str]
    run: str  # the folder of the last candidate's build
    parent_run: str  # that of a good commit right before the candidates
