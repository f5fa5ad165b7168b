"""Which errors of a log belong to a failure, and which the job survived."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from pipeline.diagnose.hits import NEAR, Hit
from pipeline.diagnose.lines import indentation
from pipeline.diagnose.units import TEST_UNITS, Unit, Units

ASSERTIONS = ("assertion", "assertion-on-text", "assertion-like-a-compiler")
ENDING_LINES = 12  # a log that ends within this many lines of an error, with no progress since, has failed
_QUIET_LINES = 200  # a job that prints this many lines after an error, and no other error, has survived it
_PROBE_LINES = 200
_BEYOND_A_PROBE = ("disk-full", "job-failed", "script-exit", "refused")
_LOOKUP_MISS = re.compile(r"(?:E +)?(?:KeyError|StopIteration|\w*\.?Empty)\b")


def outside_harmless_units(hits: Sequence[Hit], units: Units) -> list[Hit]:
    """Drops what a passed test, a probe, a quoted script or an ignored exception printed."""
    harmless = {*_in_finished_streams(hits, units), *_quoted_by_exceptions(hits, units)}
    return [
        hit
        for hit in hits
        if hit.rule.role == "success"
        or not (hit in harmless or any(_excuses(unit, hit, units) for unit in units.at(hit.line)))
    ]


def _excuses(unit: Unit, hit: Hit, units: Units) -> bool:
    if hit.annotated and hit.rule.role == "wrapper":  # the CI's own verdict
        return False
    if unit.type == "probe":  # nothing marks the end of one that compiled
        return hit.line - unit.first <= _PROBE_LINES and hit.rule.name not in _BEYOND_A_PROBE
    if unit.outcome == "quoted":
        # If a section or listing is cut off, its remainder may hold the error that someone pasted.
        return unit.has_end
    if unit.outcome != "passed" or unit.type in ("retry", "stream"):
        return False
    if not unit.has_start:
        return hit.rule.recoverable and unit.last - hit.line <= NEAR and not units.failed_at(hit.line)
    if unit.type == "cmake":  # runs of sub-projects nest and interleave
        return hit.rule.name != "cmake-error" and not units.failed_at(hit.line, "edge")
    return True


def _in_finished_streams(hits: Sequence[Hit], units: Units) -> Iterator[Hit]:
    """Numbers start again with each run, so a failure of the same number ends the search."""
    finished: set[str] = set()
    passed = units.of("stream")
    for hit in reversed(hits):
        while passed and passed[-1].first > hit.line:
            finished.add(passed.pop().name)
        if "did not complete successfully" in hit.text:
            finished -= {*hit.streams}
        elif failed := re.search(r"Test +#(\d+:) .*\*\*\*", hit.text):
            finished.discard(failed[1])
        if finished.intersection(hit.streams):
            yield hit


def _quoted_by_exceptions(hits: Sequence[Hit], units: Units) -> Iterator[Hit]:
    """Tracebacks and pytest's reports show source lines, which may name any error."""
    lines = [hit.line for hit in hits]
    for hit, following in pairwise([*hits, None]):
        if hit is not None and hit.traceback:
            inside = hits[bisect_left(lines, hit.line - hit.traceback.length) : bisect_left(lines, hit.line)]
            yield from (other for other in inside if indentation(other.text) > indentation(hit.text))
            yield from [hit] if hit.traceback.ignored else ()
        if hit is not None and following is not None and following.rule.name == "while-handling":
            yield from [hit] if _LOOKUP_MISS.match(hit.text.lstrip()) and hits[-1] is not following else ()
    for report in units.of("report"):
        inside = hits[bisect_right(lines, report.first) : bisect_right(lines, report.last)]
        shown = next((index for index, hit in enumerate(inside) if hit.from_pytest), 0)
        yield from (hit for hit in inside[:shown] if not hit.raised)


def steps_of(hits: Sequence[Hit], units: Units) -> Iterator[tuple[bool, list[Hit]]]:
    """The errors of each CI step and each test that was retried, and whether it passed in the end."""
    for around, group in groupby(hits, key=lambda hit: units.at(hit.line, "step")):
        inside = list(group)
        passed = any(step.outcome == "unknown" and step.has_end for step in around)
        passed = passed and not any(hit.annotated for hit in inside)
        retried = [hit for hit in inside if passed or units.at(hit.line, "retry")]
        if retried:
            yield True, retried
        if len(retried) < len(inside):
            yield False, [hit for hit in inside if not units.at(hit.line, "retry")]


def unrecovered(hits: Sequence[Hit], units: Units, last_line: int, *, failed: bool) -> list[Hit]:
    """Drops the errors that the job survived, and suspects that no failure follows closely."""
    kept: list[Hit] = []
    failure = last_line if failed else None  # the line of the next sign of failure
    passes = [unit.last for unit in units.of("test") if unit.outcome == "passed"]
    survived = has_reason = False  # whether the failure that follows has an error of its own
    for hit in reversed(_before_exit(_without_survived_retries(hits))):
        role = hit.rule.role
        in_failure = units.failed_at(hit.line, *TEST_UNITS) is not None or "output" in hit.captures
        next_pass = passes[index] if (index := bisect_right(passes, hit.line)) < len(passes) else None
        tests_went_on = next_pass is not None and (failure is None or (has_reason and next_pass < failure))
        long_before = has_reason and failure is not None and failure - hit.line > _QUIET_LINES
        if role == "success":
            failure, survived = None, True
        elif role == "suspect":
            at_the_end = not survived and last_line - hit.line < ENDING_LINES and "warn" not in hit.text.lower()
            at_the_end &= hit.line >= max(units.progress[-1:], default=0)
            if at_the_end or "output" in hit.captures or (failure is not None and failure - hit.line <= NEAR):
                kept.append(hit)
        elif in_failure or not (hit.rule.recoverable and (survived or tests_went_on or long_before)):
            kept.append(hit)
            failure, survived = hit.line, False
            has_reason |= is_reason(hit)
    return kept[::-1]


def is_reason(hit: Hit) -> bool:
    """Whether the line says what went wrong, and not only that something did."""
    return hit.rule.role == "cause" or (hit.rule.role == "symptom" and (hit.raised or hit.rule.name in ASSERTIONS))


def _without_survived_retries(hits: Sequence[Hit]) -> Sequence[Hit]:
    """pip counts its retries down. If some were left, they are not why a later command gave an error of its own."""
    retries = [hit for hit in hits if "retries_left" in hit.captures]
    if not retries or any(hit.captures["retries_left"] == "0" for hit in retries):
        return hits
    last_error = max((hit.line for hit in hits if "error" in hit.captures), default=0)
    return [hit for hit in hits if "retries_left" not in hit.captures or hit.line > last_error]


def _before_exit(hits: Sequence[Hit]) -> list[Hit]:
    """A script's exit trap runs after `+ exit 1`, and its errors are not why the script failed."""
    exits = [hit.line for hit in hits if hit.rule.name == "script-exit"]
    return [
        hit
        for hit in hits
        if not (exits and 0 < hit.line - exits[-1] <= NEAR and (hit.rule.recoverable or hit.rule.role == "suspect"))
    ]
