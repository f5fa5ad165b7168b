"""The history as one page that needs nothing else."""

from pathlib import Path

from pipeline.files import write_atomically
from pipeline.history.questions import Answer, ItemHistory
from pipeline.history.text import KINDS
from pipeline.report.html import fill_page
from pipeline.report.view import TONES
from pipeline.text import counted


def write_page(path: Path, found: Answer, title: str) -> None:
    failing = [test for test in found.tests if test.state == "fail" and not test.flaky]
    counts = [
        ("bad", sum(finding.state == "fail" for finding in found.findings), "open finding", "finding"),
        ("bad", len(failing), "failing test", "fail"),
        ("warn", sum(test.flaky for test in found.tests), "flaky test", "flaky"),
        ("warn", sum(test.state == "skip" for test in found.tests), "skipped test", "skip"),
    ]
    newest = [row.runs[-1].verdict for row in found.cells]
    # A run can be incomplete though its cells passed: it was cut short, or did not meet the release gate.
    verdicts = {*newest, *(run.verdict for run in found.runs[-1:] if run.verdict)}
    verdict = "failed" if "failed" in verdicts else "passed" if verdicts == {"passed"} else "incomplete"
    headline = f"{newest.count('passed'):,} of {counted(len(newest), 'cell')} passed in their newest run"
    if newest and verdict not in newest:
        headline += f", but {found.runs[-1].name} as a whole is {verdict}"
    page = fill_page(
        Path(__file__).parent / "page" / "history.html.j2",
        _data(found),
        title=title,
        runs=found.runs,
        tone=TONES[verdict],
        headline=headline,
        facts=[(tone, counted(number, noun), state) for tone, number, noun, state in counts if number],
    )
    write_atomically(path, page.encode())


def _data(found: Answer) -> dict[str, object]:
    """Names, reasons and series repeat over tests and cells, so a row holds only their indexes."""
    texts: dict[str, int] = {}
    stories: dict[tuple[str | None, str, bool], tuple[int, dict[str, object]]] = {}

    def row(item: ItemHistory, name: str, detail: str, *, finding: bool = False) -> tuple[int, ...]:
        if (key := (item.cell, item.series, finding)) not in stories:
            story = {field: getattr(item, field) for field in ItemHistory.__struct_fields__}
            stories[key] = len(stories), story | {"finding": finding, "bisect": [argv[:-1] for argv in item.bisect]}
        return stories[key][0], texts.setdefault(name, len(texts)), texts.setdefault(detail, len(texts))

    rows = [row(finding, finding.id, finding.message, finding=True) for finding in found.findings]
    rows += [row(test, test.test, test.reason) for test in (*found.tests, *found.steady)]
    return {
        "runs": found.runs,
        "cells": found.cells,
        "rows": rows,
        "texts": list(texts),
        "stories": [story for _, story in stories.values()],
        "slower": found.slower,
        "trends": found.trends,
        "kinds": KINDS,
    }
