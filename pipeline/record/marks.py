"""What a branch's history says about a run's failures."""

from typing import Literal

from msgspec import Struct

MarkKind = Literal["new", "already-failing", "flaky", "fixed"]


class Mark(Struct, kw_only=True, gc=False):
    """For one test or one finding, in one cell. `fixed` marks what fails on the branch and passes in this run."""

    mark: MarkKind
    test: str | None = None
    finding: str | None = None  # its id
    cell: str | None = None
    reason: str = ""  # the message of the failure
    since: str | None = None  # the branch's first run with this failure
    failures: int = 0  # on the branch, out of `results`
    results: int = 0

    @property
    def text(self) -> str:
        if self.mark == "flaky":
            return f"known to be flaky: it failed in {self.failures:,} of the branch's {self.results:,} runs"
        if self.mark == "new":
            return "new" if self.results else "new: the history has no result for it"
        return f"{'already failing' if self.mark == 'already-failing' else 'failing'} on the branch since {self.since}"
