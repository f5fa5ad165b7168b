"""Timings from pytest-benchmark and Google Benchmark, and how two of them differ."""

import json
import math
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from pipeline.errors import BadInput
from pipeline.record.comparison import TimingChange
from pipeline.record.suites import Result, Results, Timing
from pipeline.suites.plugin.ids import from_node_id
from pipeline.suites.results import brief

_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_DEVIATIONS = 2  # how far apart two medians must be, in their combined standard deviations
_Amount = Annotated[float, msgspec.Meta(ge=0)]


class _Stats(msgspec.Struct):
    median: _Amount
    stddev: _Amount
    rounds: int


class _Benchmark(msgspec.Struct):
    """pytest-benchmark fills the first three fields, and Google Benchmark all but `fullname` and `stats`."""

    name: str
    fullname: str = ""
    stats: _Stats | None = None
    run_name: str = ""
    aggregate_name: str = ""
    repetitions: int = 1
    real_time: _Amount | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    error_message: str = ""
    skipped: bool = False
    skip_message: str = ""


class _BenchmarkReport(msgspec.Struct):
    benchmarks: list[_Benchmark]


def read_benchmarks(path: Path) -> Results:
    """Each benchmark is a test too, so that one which errs or disappears is noticed."""
    # Unlike msgspec, json takes the NaN that Google Benchmark writes, and its errors give the line.
    try:
        report = msgspec.convert(json.loads(path.read_bytes(), parse_constant=lambda _: None), _BenchmarkReport)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        message = f"not a report of pytest-benchmark or Google Benchmark: {error}"
        raise BadInput(message, path, getattr(error, "lineno", None)) from error
    runs: dict[str, list[_Benchmark]] = {}
    for entry in report.benchmarks:
        if entry.aggregate_name not in ("BigO", "RMS"):
            runs.setdefault(from_node_id(entry.fullname) or entry.run_name or entry.name, []).append(entry)
    results = Results()
    for name, entries in runs.items():
        if failed := next((entry for entry in entries if entry.error_occurred), None):
            results.tests[name] = Result("fail", brief(failed.error_message))
        elif skipped := next((entry for entry in entries if entry.skipped), None):
            results.tests[name] = Result("skip", brief(skipped.skip_message))
        elif timing := _timing(entries):
            results.tests[name], results.timings[name] = Result("pass"), timing
        else:
            raise BadInput(f"the benchmark '{name}' has no time", path)
    return results


def _timing(entries: list[_Benchmark]) -> Timing | None:
    if stats := entries[0].stats:
        return Timing(stats.median, stats.stddev if stats.rounds > 1 else None, stats.rounds)
    times = [(e.aggregate_name, e.real_time * _UNITS[e.time_unit]) for e in entries if e.real_time is not None]
    if rounds := [seconds for aggregate, seconds in times if not aggregate]:
        return Timing(statistics.median(rounds), statistics.stdev(rounds) if len(rounds) > 1 else None, len(rounds))
    aggregates = dict(times)
    if "median" not in aggregates:
        return None
    return Timing(aggregates["median"], aggregates.get("stddev"), entries[0].repetitions)


def timing_changes(before: Results, after: Results, cell: str | None, suite: str | None) -> Iterator[TimingChange]:
    limit = after.max_slowdown_percent
    for name, new in after.timings.items():
        if (old := before.timings.get(name)) and old.median:
            percent, verdict = round(100 * (new.median / old.median - 1), 2), _verdict(old, new)
            over = limit is not None and percent > limit and verdict != "within-spread"
            yield TimingChange(
                name=name,
                before=old,
                after=new,
                percent=percent,
                verdict=verdict,
                cell=cell,
                suite=suite,
                blocking=over,
            )


def _verdict(old: Timing, new: Timing) -> Literal["faster", "slower", "within-spread", "spread-unknown"]:
    if old.spread is None or new.spread is None:
        return "spread-unknown"
    if abs(new.median - old.median) <= _DEVIATIONS * math.hypot(old.spread, new.spread):
        return "within-spread"
    return "slower" if new.median > old.median else "faster"
