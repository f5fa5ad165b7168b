"""A preflight's verdicts, for a terminal and for GitHub Actions."""

from collections.abc import Iterator
from typing import TextIO

from pipeline.record.preflight import CellPrediction, Preflight
from pipeline.record.run import Run
from pipeline.report.actions import publish_findings
from pipeline.report.markdown import escape
from pipeline.report.terminal import print_findings
from pipeline.report.wording import command, duration
from pipeline.text import counted

_COLUMNS = ("Cell", "Verdict", "Checked")
_MOST_FINDINGS = 20


def print_preflight(record: Preflight, run: Run, file: TextIO) -> None:
    rows = [tuple(map(str.upper, _COLUMNS)), *map(_row, record.cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)) for row in rows]
    ending = [*_reasons(record), *record.notes, _headline(record), f"Logs: {record.folder}"]
    print_findings(run, before=table, after=ending, file=file)


def publish_preflight(record: Preflight, run: Run) -> None:
    summary = "\n".join(_markdown(record)) + "\n"
    publish_findings(run, warnings=_reasons(record), summary=summary, outputs={"verdict": record.verdict})


def _row(cell: CellPrediction) -> tuple[str, ...]:
    checked = cell.checked
    compiled = f"compiled {checked.compiled:,} of {checked.stale:,} stale" if checked.stale else "none stale"
    amount = f"{counted(checked.objects, 'object')}: {compiled}" if checked.objects else "nothing compiled"
    return cell.id, cell.verdict.replace("-", " "), amount


def _reasons(record: Preflight) -> list[str]:
    return [f"{cell.id} is incomplete: {reason}" for cell in record.cells for reason in cell.reasons]


def _headline(record: Preflight) -> str:
    verdicts = [cell.verdict for cell in record.cells]
    wording = {"will-fail": "{} will fail", "incomplete": "{} incomplete", "no-fault-found": "no fault found in {}"}
    parts = [text.format(counted(verdicts.count(key), "cell")) for key, text in wording.items() if key in verdicts]
    return f"{record.verdict.upper()}: {', '.join(parts)}, in {duration(record.seconds)}"


def _markdown(record: Preflight) -> Iterator[str]:
    yield f"## Preflight of {escape(record.matrix)}\n\n{escape(_headline(record))}\n"
    yield f"| {' | '.join(_COLUMNS)} |\n|---|---|---|"
    yield from (f"| {' | '.join(map(escape, _row(cell)))} |" for cell in record.cells)
    yield ""
    yield from (f"- {escape(reason)}" for reason in (*_reasons(record), *record.notes))
    for finding in record.findings[:_MOST_FINDINGS]:
        yield f"\n### {escape(finding.message)}\n"
        place = [f"At {finding.origin or finding.location}"] if finding.location else []
        lines = [f"In {', '.join(finding.cells)}", *place, *finding.explanation]
        yield from (f"- {escape(line)}" for line in (*lines, f"Reproduce: {command(finding.reproduce)}"))
