"""Detects steps that ran out of memory or disk. That is a fault of the machine, not of the source."""

import re
from pathlib import Path

from pipeline.errors import MachineError
from pipeline.record.findings import Finding
from pipeline.record.run import ComponentRecord
from pipeline.runtime.steps import CellOutput, StepResults

_CERTAIN_RULES = {"python-out-of-memory", "killed", "killed-status", "process-limit"}
_AMBIGUOUS_RULES = {"out-of-memory", "disk-full"}  # these also match a project's own messages
_SYSTEM_MESSAGES = re.compile(
    r"(: |\] )(No space left on device|Disk quota exceeded|Cannot allocate memory)"
    r"|out of memory allocating \d|LLVM ERROR: out of memory|error (C1060|LNK1102|LNK1180):"
)


class ResourceExhausted(MachineError):
    def __init__(self, cause: str, log: Path) -> None:
        super().__init__(f"{cause} (see {log})")
        self._cause = cause

    @property
    def reason(self) -> str:
        return self._cause


def stop_if_exhausted(done: StepResults, output: CellOutput, record: ComponentRecord | None = None) -> None:
    """Raises if every finding is a lack of memory or disk. The record keeps the stages, and so their logs."""
    if done.findings and all(map(_is_exhaustion, done.findings)):
        if record:
            record.stages += done.stages
        raise ResourceExhausted(done.findings[0].message, output.folder / str(done.stages[-1].log))


def _is_exhaustion(finding: Finding) -> bool:
    """A doubtful case stays a failure, since an optional cell that did not run would leave the verdict green."""
    measured = finding.line is None
    return finding.rule in _CERTAIN_RULES or (
        finding.rule in _AMBIGUOUS_RULES and (measured or bool(_SYSTEM_MESSAGES.search(finding.message)))
    )
