"""What the suites of a cell did."""

from datetime import date
from typing import Literal

from msgspec import Struct

from pipeline.record.reasons import Reason, code_for_old_record

Status = Literal["passed", "failed", "not-run"]
PASSING = ("pass", "flaky")


def shard_path(component: str, suite: str, shard: int, shards: int) -> str:
    return f"{component}/suites/{suite}/{shard}-of-{shards}"


class Excused(Struct, kw_only=True):
    """A failure that did not fail its suite: waived, excused by the history, or else known to be unstable."""

    test: str
    reason: str
    until: date | None = None  # the end of the waiver
    by_history: bool = False  # by its mark, as the suite's `excuse_from_history` asks


class SuiteRecord(Struct, kw_only=True):
    """One shard of one suite. Per-test results stay in files, so that the record stays small."""

    name: str
    component: str
    status: Status
    shard: int = 1
    shards: int = 1
    required: bool = True
    reason: str = ""  # why it failed or did not run
    reason_code: str = ""  # why it did not run
    counts: dict[str, int] = {}  # by test state
    results: str | None = None  # relative to the cell's folder, as is `log`
    log: str | None = None
    commands: list[list[str]] = []
    seconds: float = 0
    reused: bool = False
    faults: dict[str, str] = {}  # what failed it other than its tests, by kind: empty, all-skipped, count, report, ...
    gpus: list[str] = []  # the target of each GPU that it had
    image: str | None = None  # the id of the image that it ran in
    expected: int | None = None  # the fewest passes, over all shards
    partition: str | None = None  # equal in shards that split the same tests in the same way
    skip_reasons: dict[str, int] = {}  # the most common ones
    excused: list[Excused] = []
    narrowed: list[str] = []  # `--test`; such a run does not stand for the suite
    probed: bool = False  # the tests on the skip list ran
    stale_skips: list[str] = []  # entries whose tests all passed when probed
    needed_skips: list[str] = []  # entries with a test that did not
    unmatched_skips: list[str] = []  # entries that the probe found no test for

    def __post_init__(self) -> None:
        if self.status == "not-run" and not self.reason_code:
            self.reason_code = code_for_old_record(self.reason)

    def not_run(self, reason: Reason) -> "SuiteRecord":
        """The same shard with no result."""
        return SuiteRecord(
            name=self.name,
            component=self.component,
            status="not-run",
            shard=self.shard,
            shards=self.shards,
            required=self.required,
            reason=reason.text,
            reason_code=reason.code,
        )

    @property
    def folder(self) -> str:
        """Where all its files are, relative to the cell's folder."""
        return shard_path(self.component, self.name, self.shard, self.shards)


class Result(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    state: str  # pass, fail, skip, xfail, flaky or not-run
    reason: str = ""
    seconds: float = 0
    detail: str = ""  # the end of a failure's output
    excuse: str = ""  # why a failure does not block: "waived until ...", "known unstable: ..."
    location: str = ""  # of a failure, as file:line
    assertion: str = ""  # the statement there, and the first lines of its message


class Timing(Struct, frozen=True):
    """One benchmark, in seconds for one iteration."""

    median: float
    spread: float | None  # the standard deviation; None for a single round
    rounds: int


class Results(Struct, kw_only=True):
    """The file that `SuiteRecord.results` names."""

    tests: dict[str, Result] = {}
    timings: dict[str, Timing] = {}
    max_slowdown_percent: float | None = None
