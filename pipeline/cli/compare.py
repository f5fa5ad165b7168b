"""`compare`: the test transitions between two runs, two cells or two sets of reports."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from pipeline.cli.output import print_json, say
from pipeline.errors import VERDICTS, Exit
from pipeline.record.comparison import Change, Comparison, TimingChange
from pipeline.record.folder import RunFolder
from pipeline.record.marks import Mark
from pipeline.record.suites import PASSING, Timing
from pipeline.suites.comparing import MANY, exit_status, unjudged_failures
from pipeline.suites.plugin.ids import module_of
from pipeline.suites.sides import compare
from pipeline.text import counted

_SECTIONS = (
    "New failures",
    "Lost coverage",
    "Not run",
    "Now passing",
    "Flaky, unstable or waived (not blocking)",
    "Already failing before",
    "Other changes",
)
_NEW_FAILURES, _LOST, _NOT_RUN, _GAINED, _UNSTEADY, _OLD_FAILURES, _OTHER = _SECTIONS
_GROUPS_SHOWN, _TESTS_SHOWN = 30, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="a run, RUN#CELL, a JUnit or benchmark file, or a folder")
    parser.add_argument("after", metavar="AFTER", help="the newer side, in any of those forms")
    parser.add_argument("--all", action="store_true", help="name every test, not the first few of each group")
    parser.add_argument(
        "--history", type=Path, metavar="FILE.db", help="mark failures as new, already failing or flaky"
    )


def run(args: argparse.Namespace) -> Exit:
    comparison = compare(args.before, args.after)
    comparison.baseline = args.before
    status = exit_status(comparison)
    marks = _marks(args.history, comparison, args.after) if args.history else None
    if args.json:
        print_json({"verdict": VERDICTS[status], **structs.asdict(comparison), "marks": marks})
    else:
        say(
            "\n".join(
                [*_lines(comparison, marks or [], everything=args.all), f"{VERDICTS[status]}: {_summary(comparison)}"]
            )
        )
    return status


def _marks(history: Path, comparison: Comparison, after: str) -> list[Mark]:
    from pipeline.history.marks import mark_comparison

    path = Path(after if Path(after).exists() else after.rpartition("#")[0])
    is_run = path.name == "run.json" or (path / "run.json").is_file()
    return mark_comparison(history, comparison, RunFolder.at(path).read() if is_run else None)


def _section(change: Change) -> str:
    if change.blocking:
        return _NEW_FAILURES if change.after == "fail" else _LOST
    if change.before == change.after:
        return _OLD_FAILURES
    if change.after == "not-run":
        return _NOT_RUN
    if change.after == "flaky" or change.excuse:
        return _UNSTEADY
    return _GAINED if change.after == "pass" and change.before not in (*PASSING, "not-run") else _OTHER


def _lines(comparison: Comparison, marks: Sequence[Mark], *, everything: bool) -> Iterator[str]:
    sections: dict[str, list[Change]] = {title: [] for title in _SECTIONS}
    marked = {(mark.cell, mark.test): mark.text for mark in marks}
    for change in (*comparison.changes, *comparison.still_failing):
        sections[_section(change)].append(change)
    for title, changes in sections.items():
        if changes:
            yield f"{title}: {sum(change.tests for change in changes):,}"
            yield from _groups(changes, marked, everything)
            yield ""
    if comparison.timings:
        yield "Timings (median ± standard deviation)"
        yield from map(_timing_line, comparison.timings)
        yield ""
    yield from (f"{number:>9,}  {transition}" for transition, number in comparison.counts.items())


def _groups(
    changes: Sequence[Change], marked: dict[tuple[str | None, str | None], str], everything: bool
) -> Iterator[str]:
    """By file and reason. The same change on several cells is shown once."""
    groups: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        file = (change.suite or "reports") if change.test == MANY else module_of(change.test)
        reason = "; ".join(filter(None, (change.reason, change.excuse, marked.get((change.cell, change.test)))))
        groups.setdefault((file, f"{change.before}->{change.after}", reason), []).append(change)
    shown = sorted(groups)[: None if everything else _GROUPS_SHOWN]
    for index, (file, transition, reason) in enumerate(shown):
        members = groups[file, transition, reason]
        if index == 0 or shown[index - 1][0] != file:
            yield f"  {file}"
        cells = list(dict.fromkeys(change.cell for change in members if change.cell))
        where = f" on {_some(cells, everything)}" if cells else ""
        yield f"    {sum(change.tests for change in members):,} {transition}{where}{': ' * bool(reason)}{reason}"
        names = list(
            dict.fromkeys(c.test.removeprefix(file).lstrip(".:") for c in members if c.test not in (MANY, file))
        )
        yield from (f"      {name}" for name in names[: None if everything else _TESTS_SHOWN])
        if not everything and len(names) > _TESTS_SHOWN:
            yield f"      and {len(names) - _TESTS_SHOWN:,} more"
    if len(groups) > len(shown):
        yield f"  and {counted(len(groups) - len(shown), 'more group')}; --all shows them"


def _some(cells: Sequence[str], everything: bool) -> str:
    return ", ".join(cells) if everything or len(cells) <= _TESTS_SHOWN else f"{len(cells):,} cells"


def _timing_line(change: TimingChange) -> str:
    name = " ".join(filter(None, (change.cell, change.name)))
    verdict = change.verdict.replace("-", " ") + (", over the limit" if change.blocking else "")
    return f"  {name}: {_duration(change.before)} -> {_duration(change.after)}, {change.percent:+.1f}%, {verdict}"


def _duration(timing: Timing) -> str:
    unit, size = next((u for u in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)) if timing.median >= u[1]), ("ns", 1e-9))
    spread = "" if timing.spread is None else f" ± {timing.spread / size:.3g}"
    return f"{timing.median / size:.4g}{spread} {unit}"


def _summary(comparison: Comparison) -> str:
    if not comparison.counts:
        return "neither side has a test result"
    regressions = sum(c.blocking for c in comparison.changes) + sum(t.blocking for t in comparison.timings)
    unrun = sum(change.tests for change in comparison.changes if change.after == "not-run")
    text = counted(regressions, "regression") if regressions else "no regressions"
    text += f", {counted(unrun, 'test')} not run" if unrun else ""
    if unjudged := unjudged_failures(comparison):
        text += f", {counted(unjudged, 'failure')} that the baseline did not run"
    if unrun and all("not-run" in transition for transition in comparison.counts):
        text += "; no test ran on both sides (cells of different axes are compared as RUN#CELL)"
    return text
