"""How a cell's figures moved from run to run, and which of its tests got slower."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from statistics import median_low

from msgspec import Struct

from pipeline.history.timeline import Timeline
from pipeline.history.vectors import (
    KERNEL_MEASURES,
    KERNEL_WIDTH,
    SECONDS,
    code_seconds,
    column,
    nonzero,
    read_vectors,
    time_code,
)

SLOWER_BY = 1.5
LEAST_SECONDS = 0.5  # quicker tests vary too much to judge
_USUAL_RUNS = 3
_STEPS = time_code(100 * SLOWER_BY) - time_code(100)
_BALANCING_RUNS = 5


class Trend(Struct, kw_only=True):
    kind: str
    name: str
    cell: str | None
    values: dict[str, float]  # by the run's name, oldest first


class Slower(Struct, kw_only=True):
    test: str
    cell: str | None
    since: str
    before_seconds: float
    seconds: float


def trends(timeline: Timeline) -> Iterator[Trend]:
    """Every build, suite and benchmark, and those kernels that changed."""
    measured: dict[tuple[str, str], dict[int, float]] = {}
    query = "SELECT kind, name, run, value FROM measures WHERE cell = ?"
    for kind, name, run, value in timeline.db.execute(query, (timeline.cell,)):
        measured.setdefault((kind, name), {})[run] = value
    for (kind, name), found in sorted(measured.items()):
        values = {run.name: found[run.id] for run in timeline.runs if run.id in found}
        yield Trend(kind=kind, name=name, cell=timeline.name, values=values)
    kinds = timeline.db.execute("SELECT DISTINCT kind FROM vectors WHERE cell = ? ORDER BY kind", (timeline.cell,))
    for kind in [kind for (kind,) in kinds if kind.startswith(KERNEL_MEASURES)]:
        yield from _kernel_trends(timeline, kind)


def _kernel_trends(timeline: Timeline, kind: str) -> Iterator[Trend]:
    measure, _, target = kind.partition(" ")
    vectors = read_vectors(timeline.db, timeline.cell, kind, timeline.run_ids)
    moved = 0
    for was, now in pairwise(int.from_bytes(vector, "little") for vector in dict.fromkeys(vectors) if any(vector)):
        moved |= was ^ now
    for kernel in dict.fromkeys(position // KERNEL_WIDTH for position in nonzero(moved)):
        place = slice(kernel * KERNEL_WIDTH, (kernel + 1) * KERNEL_WIDTH)
        stored = (int.from_bytes(vector[place], "little") for vector in vectors)
        values: dict[str, float] = {run.name: n - 1 for run, n in zip(timeline.runs, stored, strict=True) if n}
        if len(set(values.values())) > 1:
            (name,) = timeline.db.execute("SELECT name FROM kernels WHERE id = ?", (kernel,)).fetchone()
            yield Trend(kind=measure, name=f"{name} ({target})", cell=timeline.name, values=values)


def slower(timeline: Timeline, names: dict[int, str], only: Collection[int] | None) -> Iterator[Slower]:
    """A test's usual time is the median of its first passes. One slow run counts only if no earlier one came near."""
    vectors = read_vectors(timeline.db, timeline.cell, SECONDS, timeline.run_ids)
    timed = [vector for vector in vectors if vector.lstrip(b"\0")]
    if len(timed) < 2:
        return
    least, ends = time_code(LEAST_SECONDS), (timed[-1], timed[0], timed[1])
    slow = (match.start() for match in re.finditer(b"[%c-\xff]" % least, ends[0])) if only is None else only
    for test in (test for test in slow if test < len(ends[0])):
        if ends[0][test] < max(least, min(ends[1][test], ends[2][test]) + _STEPS):
            continue
        results = zip(timeline.runs, column(vectors, test), column(timeline.states, test), strict=True)
        if len(passes := [(run.name, code) for run, code, state in results if state == ord("p")]) < 2:
            continue
        times = [code for _, code in passes]
        usual = median_low(times[: min(_USUAL_RUNS, len(times) - 1)])
        start = max(index for index, code in enumerate(times) if code < usual + _STEPS) + 1
        if times[-1] >= least and (len(times) - start >= _USUAL_RUNS or times[-1] >= max(times[:start]) + _STEPS):
            before, now = code_seconds(usual), code_seconds(median_low(times[start:][-_USUAL_RUNS:]))
            yield Slower(
                test=names[test], cell=timeline.name, since=passes[start][0], before_seconds=before, seconds=now
            )


def recent_seconds(timeline: Timeline, names: dict[int, str]) -> dict[str, float]:
    """Each test's median time over the last few runs that had results, to balance shards with."""
    runs = [run.id for run in timeline.runs if run.counts != "{}"][-_BALANCING_RUNS:]
    columns = enumerate(zip(*read_vectors(timeline.db, timeline.cell, SECONDS, runs), strict=True))
    return {names[test]: code_seconds(median_low(filter(None, codes))) for test, codes in columns if any(codes)}
