"""Steps that died for want of memory or disk, which says nothing about the source."""

from pathlib import Path

from pipeline.build.stepping import Site, Stepped
from pipeline.errors import MachineError
from pipeline.record.run import ComponentRecord

_RULES = {"out-of-memory", "python-out-of-memory", "killed", "killed-status", "disk-full"}


class Starved(MachineError):
    def __init__(self, cause: str, log: Path) -> None:
        super().__init__(f"{cause} (see {log})")
        self._cause = cause

    @property
    def reason(self) -> str:
        return self._cause


def stop_if_starved(done: Stepped, site: Site, record: ComponentRecord | None = None) -> None:
    """Any other finding beside it is a failure all the same. The record keeps the stages, and so their logs."""
    if done.findings and all(finding.rule in _RULES for finding in done.findings):
        if record:
            record.stages += done.stages
        raise Starved(done.findings[0].message, site.folder / str(done.stages[-1].log))
