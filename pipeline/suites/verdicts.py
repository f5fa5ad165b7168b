"""Whether a suite passed. A runner's exit status is never enough."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

from msgspec.structs import replace

from pipeline import keep_old_names
from pipeline.config.suites import Suite
from pipeline.plan.cells import Cell
from pipeline.record.suites import PASSING, Excused, Result, SuiteRecord
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.results import Tests, brief, missing_part
from pipeline.suites.runners.job import Attempt
from pipeline.text import counted

_SKIP_REASONS = 20
_JOINT_FAULTS = {"count", "partition"}  # faults of a whole suite, recorded on its first shard


def expected_passes(cell: Cell, suite: Suite, gpus: int) -> int | None:
    return next((r.passes for r in reversed(suite.expect) if gpus >= r.gpus and cell.matches(r.when)), None)


def judge(record: SuiteRecord, found: Attempt, cell: Cell, suite: Suite, skips: Mapping[str, str], today: date) -> None:
    """Fills in `record`, and marks the listed, waived and unstable tests in `found`."""
    _apply_skips(record, found, skips)
    record.excused = _excuse(found.tests, cell, suite, today)
    record.counts = dict(Counter(result.state for result in found.tests.values()))
    reasons = Counter(result.reason for result in found.tests.values() if result.state == "skip")
    record.skip_reasons = dict(reasons.most_common(_SKIP_REASONS))
    record.partition = found.partition
    record.expected = None if record.narrowed else expected_passes(cell, suite, len(record.gpus))
    record.faults = {**_shortfall(record, found), **found.faults}
    failed = [test for test, result in found.tests.items() if result.state == "fail" and not result.excuse]
    words = list(record.faults.values())
    if failed:
        words.insert(0, f"{counted(len(failed), 'test')} failed: {', '.join(failed[:3])}{', ...' * (len(failed) > 3)}")
    record.status, record.reason = "failed" if words else "passed", "; ".join(words)
    if record.narrowed and not found.tests and set(record.faults) <= {"empty"}:
        record.status, record.reason, record.faults = "not-run", f"no test matches {', '.join(record.narrowed)}", {}
        record.reason_code = "no-match"


def _shortfall(record: SuiteRecord, found: Attempt) -> dict[str, str]:
    counts = record.counts
    if not found.tests:
        return {} if found.idle or found.faults else {"empty": "it collected no tests"}
    if unfinished := counts.get("not-run"):
        return {"unfinished": f"{counted(unfinished, 'test')} did not run"}
    if "timeout" in found.faults:  # the counts are short because of it
        return {}
    if not counts.keys() & {"pass", "flaky", "fail"}:
        commonest = next(iter(record.skip_reasons), "expected to fail") or "no reason given"
        return {"all-skipped": f"every test was skipped ({commonest})"}
    return _too_few([record]) if record.shards == 1 else {}


def _too_few(shards: Sequence[SuiteRecord]) -> dict[str, str]:
    """Failed tests count towards the expected number, since they are reported already."""
    expected = max(shard.expected or 0 for shard in shards)
    passed = sum(shard.counts.get(state, 0) for shard in shards for state in PASSING)
    if passed + sum(shard.counts.get("fail", 0) for shard in shards) >= expected:
        return {}
    reasons = sum((Counter(shard.skip_reasons) for shard in shards), Counter[str]())
    why = "".join(f" ({number:,} skipped: {reason})" for reason, number in reasons.most_common(1))
    return {"count": f"{passed:,} passed, where {expected:,} are expected{why}"}


def _apply_skips(record: SuiteRecord, found: Attempt, skips: Mapping[str, str]) -> None:
    if not skips:
        return
    patterns = Patterns(skips)
    states: dict[str, set[str]] = {entry: set() for entry in skips}
    for test, result in found.tests.items():
        for entry in (entries := patterns.selecting(test)):
            states[entry].add(result.state)
        if entries and not (record.probed and result.state in ("pass", "not-run")):
            still = f" (probed: {result.state})" if record.probed else ""
            found.tests[test] = Result("skip", brief(skips[entries[0]]) + still, result.seconds)
    if record.probed:
        elsewhere = {entry for test in found.others for entry in patterns.selecting(test)}
        record.stale_skips = sorted(entry for entry, seen in states.items() if seen == {"pass"})
        record.needed_skips = sorted(entry for entry, seen in states.items() if seen - {"pass"})
        if not (found.faults or found.pending or record.narrowed):
            record.unmatched_skips = sorted(e for e, seen in states.items() if not seen and e not in elsewhere)


def _excuse(tests: Tests, cell: Cell, suite: Suite, today: date) -> list[Excused]:
    waivers = {w.test: w for w in sorted(suite.waivers, key=lambda w: w.until) if cell.matches(w.when)}
    unstable = {entry.test: entry for entry in suite.unstable if cell.matches(entry.when)}
    waived, unsteady, excused = Patterns(waivers), Patterns(unstable), []
    for test, result in tests.items():
        if result.state != "fail":
            continue
        waiver = max((waivers[entry] for entry in waived.selecting(test)), key=lambda w: w.until, default=None)
        if waiver and today <= waiver.until:
            tests[test] = replace(result, excuse=f"waived until {waiver.until}: {waiver.reason}")
            excused.append(Excused(test=test, reason=str(waiver.reason), until=waiver.until))
        elif entries := unsteady.selecting(test):
            tests[test] = replace(result, excuse=f"known unstable: {unstable[entries[0]].reason}")
            excused.append(Excused(test=test, reason=str(unstable[entries[0]].reason)))
        elif waiver:
            tests[test] = replace(result, reason=f"{result.reason} (its waiver ended on {waiver.until})")
    return excused


def judge_shards(records: Sequence[SuiteRecord]) -> list[SuiteRecord]:
    """Adds the faults that show only over all shards of a suite. It can be applied again after a merge."""
    judged: dict[int, SuiteRecord] = {}
    splits: dict[tuple[str, int], list[SuiteRecord]] = {}  # merged runs may have split one suite in several ways
    for record in records:
        splits.setdefault((record.name, record.shards), []).append(record)
    for shards in splits.values():
        if len(shards) > 1 and not missing_part(shards):
            judged |= {id(old): new for old, new in zip(shards, _judged_together(shards), strict=True)}
    return [judged.get(id(record), record) for record in records]


def _judged_together(shards: list[SuiteRecord]) -> list[SuiteRecord]:
    shards = [
        replace(shard, status="passed", faults={}, reason="") if shard.faults.keys() & _JOINT_FAULTS else shard
        for shard in shards
    ]
    faults = _too_few(shards)
    if len({shard.partition for shard in shards if shard.partition}) > 1:
        faults = {"partition": "its shards had different tests or timings, so some tests may have run in none"}
    needed = {entry for shard in shards for entry in shard.needed_skips}
    busy = [set(shard.unmatched_skips) for shard in shards if shard.commands]
    unmatched = sorted(set.intersection(*busy)) if busy else []
    judged = [
        replace(shard, stale_skips=[e for e in shard.stale_skips if e not in needed], unmatched_skips=unmatched)
        for shard in shards
    ]
    first = min(judged, key=lambda shard: shard.shard)
    if faults and all(shard.status == "passed" for shard in shards):
        first.status, first.faults, first.reason = "failed", faults, "; ".join(faults.values())
    return judged


keep_old_names(__name__)
