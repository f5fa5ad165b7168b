"""A preflight's verdicts, for a terminal and for GitHub Actions."""

from typing import TextIO

from pipeline.record.preflight import CellPrediction, Preflight
from pipeline.record.run import Run
from pipeline.report.actions import publish_findings
from pipeline.report.blocks import Block, Paragraph, Section, Span, Table
from pipeline.report.markdown import section_markdown
from pipeline.report.sections import failures_section
from pipeline.report.terminal import print_findings
from pipeline.report.view import View
from pipeline.report.wording import duration
from pipeline.text import counted

_COLUMNS = ("Cell", "Verdict", "Checked")
_MOST_ROWS = 256


def print_preflight(record: Preflight, run: Run, file: TextIO) -> None:
    rows = [tuple(map(str.upper, _COLUMNS)), *map(_row, record.cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)) for row in rows]
    ending = [*_reasons(record), *record.notes, _headline(record), f"Logs: {record.folder}"]
    print_findings(run, before=table, after=ending, file=file)


def publish_preflight(record: Preflight, run: Run) -> None:
    table = Table(_COLUMNS, [[[Span(text)] for text in _row(cell)] for cell in record.cells])
    blocks: list[Block] = [Paragraph(_headline(record)), table, *map(Paragraph, (*_reasons(record), *record.notes))]
    parts = [Section("preflight", f"Preflight of {record.matrix}", blocks), failures_section(View(run))]
    summary = "".join(f"{section_markdown(part, _MOST_ROWS)}\n\n" for part in parts if part.blocks)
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
