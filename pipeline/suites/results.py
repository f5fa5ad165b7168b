"""How the results of attempts, reports and shards combine, and the file that holds a shard's results."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath

import msgspec
from msgspec.structs import replace

from pipeline.errors import BadInput
from pipeline.record.folder import RunFolder
from pipeline.record.suites import PASSING, Result, Results, SuiteRecord
from pipeline.redaction import mask, mask_record
from pipeline.text import printable
from pipeline.zstd import zstd

Tests = dict[str, Result]
REASON_LENGTH = 300
DETAIL_LINES = 25
_MAX_BYTES = 2**31
# The end of a report's name: PyTorch's random part, or a word for a retry and its number.
_ATTEMPT = re.compile(r"(?i)-([0-9a-f]{16})$|[-_.]?(?<![a-z])(retry|rerun|attempt|try)[-_.]?(\d*)$")
_WEIGHT = {state: weight for weight, state in enumerate(("not-run", "skip", "xfail", "pass", "flaky", "fail"))}


def _storable(text: str) -> str:
    """A test's message may hold lone surrogates, which UTF-8 cannot. A secret is masked before it can be cut in two."""
    return printable(mask(text)).encode(errors="replace").decode()


def brief(reason: str) -> str:
    """On one line, and short enough for a table."""
    line = " ".join(_storable(reason[: 4 * REASON_LENGTH]).split())
    return line if len(line) <= REASON_LENGTH else line[: REASON_LENGTH - 3] + "..."


def clipped(lines: Iterable[str]) -> str:
    return "\n".join(_storable(line)[:REASON_LENGTH] for line in lines)


def tail(output: str) -> str:
    return clipped(output.strip("\n").splitlines()[-DETAIL_LINES:])


def worse(first: Result, second: Result) -> Result:
    """For parts of one attempt, such as a test and its teardown."""
    return second if _WEIGHT[second.state] > _WEIGHT[first.state] else first


def retried(first: Result, second: Result) -> Result:
    """For separate attempts whose order is unknown."""
    worst = worse(first, second)
    passed = first.state in PASSING or second.state in PASSING
    return replace(worst, state="flaky") if passed and worst.state == "fail" else worst


def tried_again(earlier: Result, later: Result) -> Result:
    """A failure is flaky only if a later attempt passes. One that first shows in a retry has not been tried again."""
    return later if later.state == "fail" and earlier.state != "fail" else retried(earlier, later)


def add_results(
    tests: Tests, more: Mapping[str, Result], combine: Callable[[Result, Result], Result] = retried
) -> None:
    repeated = {test: combine(tests[test], more[test]) for test in more.keys() & tests.keys()} if tests else {}
    tests.update(more)
    tests.update(repeated)


def merged(parts: Iterable[Results]) -> Results:
    """For shards, suites or folders of reports. A test that is in several gets its worst result."""
    whole = Results()
    for part in parts:
        add_results(whole.tests, part.tests, worse)
        whole.timings |= part.timings
        whole.max_slowdown_percent = part.max_slowdown_percent
    return whole


def across_reports(reports: Mapping[PurePath, Tests]) -> Tests:
    """Only its name makes a report a retry. Any other, such as `py312.xml` beside `py311.xml`, excuses no failure."""

    def order(report: PurePath) -> tuple[int, PurePath]:
        match = _ATTEMPT.search(report.stem)
        return int(match[3] or 1) if match and match[2] else -1, report

    by_first: dict[tuple[PurePath, str], Tests] = {}
    for report in sorted(reports, key=order):
        attempts = by_first.setdefault((report.parent, _ATTEMPT.sub("", report.stem)), {})
        add_results(attempts, reports[report], retried if order(report)[0] < 0 else tried_again)
    tests: Tests = {}
    for attempts in by_first.values():
        add_results(tests, attempts, worse)
    return tests


def write_results(path: Path, results: Results) -> None:
    path.write_bytes(zstd.compress(msgspec.json.encode(mask_record(results))))


def read_results(path: Path) -> Results:
    try:
        with zstd.open(path) as file:
            return msgspec.json.decode(file.read(_MAX_BYTES), type=Results)
    except FileNotFoundError as error:
        raise BadInput("the run names this file of test results, but lacks it; copy the whole run", path) from error
    except (msgspec.DecodeError, zstd.ZstdError, EOFError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"the file of test results is damaged: {error}", path) from error


def suite_results(run: RunFolder, cell_id: str, shards: Iterable[SuiteRecord]) -> Results:
    """The results of one suite, from those of its shards that ran."""
    return merged(read_results(run.file(cell_id, shard.results)) for shard in shards if shard.results)


def timings(run: RunFolder, cell_id: str, suite: str) -> dict[str, float]:
    """Seconds by test, to balance shards with. Every shard of a suite must be given the same."""
    shards = [
        record for cell in run.read().cells if cell.id == cell_id for record in cell.suites if record.name == suite
    ]
    tests = suite_results(run, cell_id, shards).tests
    return {test: result.seconds for test, result in tests.items() if result.state != "not-run"}


def by_suite(records: Iterable[SuiteRecord]) -> dict[str, list[SuiteRecord]]:
    suites: dict[str, list[SuiteRecord]] = {}
    for record in records:
        suites.setdefault(record.name, []).append(record)
    return suites


def missing_part(shards: Sequence[SuiteRecord]) -> str | None:
    """Why these records do not stand for the whole suite."""
    if not shards:
        return "it did not run"
    ran = [shard for shard in shards if shard.status != "not-run"]
    if not ran:
        return shards[0].reason or "it did not run"
    if any(shard.narrowed for shard in ran):
        return "only selected tests ran"
    if any(_lost(ran, total) == [] for total in {shard.shards for shard in ran}):
        return None
    total = ran[0].shards
    lost = _lost(ran, total)
    return f"{'shards' if lost[1:] else 'shard'} {', '.join(f'{number}/{total}' for number in lost)} did not run"


def _lost(ran: Sequence[SuiteRecord], total: int) -> list[int]:
    return sorted(set(range(1, total + 1)) - {shard.shard for shard in ran if shard.shards == total})
