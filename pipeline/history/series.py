"""What one test's results in one cell show. A series has a letter for each run, oldest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pipeline.history.vectors import LETTERS

ABSENT = "a"  # missing from a run that had all its results
UNKNOWN = "\0"
STATE_OF = {letter: state for state, letter in LETTERS.items()} | {ABSENT: "absent"}
FLAKY_FLIPS = 3  # a break and its fix make two
STEADY_FAILURES = (5, 10)  # this many in a row may end a test's flakiness, and this many always do


@dataclass(frozen=True, slots=True)
class Period:
    letter: str
    first: int  # an index into the series, as is `last`
    last: int
    results: int


@dataclass(frozen=True, slots=True)
class Summary:
    state: str
    current: Period
    before: int | None  # the run to compare with: for a failure the last pass, and otherwise the previous result
    flaky: bool
    failures: int  # runs in which it failed, or passed only when retried
    results: int


def periods(series: str) -> list[Period]:
    """Stretches of one state. A run with no result for the test neither ends a stretch nor extends it."""
    found, start = [], len(series) - len(series.lstrip(UNKNOWN))
    while start < len(series):
        letter = series[start]
        end = len(series) - len(series[start:].lstrip(letter + UNKNOWN))
        found.append(Period(letter, start, series.rindex(letter, start, end), series.count(letter, start, end)))
        start = end
    return found


def with_absence(series: str, complete: Sequence[bool]) -> str:
    """Marks the complete runs after the test's last result. Earlier gaps say nothing about its state."""
    known = series.rstrip(UNKNOWN)
    return known + "".join(ABSENT if whole else UNKNOWN for whole in complete[len(known) :]) if known else series


def summarize(series: str, pins: Sequence[str | None]) -> Summary:
    """`pins` has a digest of each run's pins and patches, or None where they are not known."""
    *earlier, current = stretches = periods(series)
    if current.letter == "f" and (passes := [period for period in earlier if period.letter in "pk"]):
        earlier = passes
    flips = sum(
        (was.letter == "f") != (now.letter == "f") and len({pins[was.last], pins[now.first]} - {None}) < 2
        for was, now in pairwise(period for period in stretches if period.letter in "pkf")
    )
    flaky = (flips >= FLAKY_FLIPS or "k" in series) and not _fails_steadily(stretches)
    failures = series.count("f") + series.count("k")
    results = len(series) - series.count(UNKNOWN) - series.count(ABSENT)
    before = earlier[-1].last if earlier else None
    return Summary(STATE_OF[current.letter], current, before, flaky, failures, results)


def _fails_steadily(stretches: Sequence[Period]) -> bool:
    """A flaky test can break for good, which shows as far more failures in a row than it ever had."""
    *earlier, current = stretches
    longest = max((period.results for period in earlier if period.letter == "f"), default=0)
    least, most = STEADY_FAILURES
    return current.letter == "f" and current.results >= min(max(least, 2 * longest + 1), most)
