"""The report in a terminal. Prose wraps; a symbol, path, cell id or command is never cut or broken."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence
from typing import TextIO, TypeVar

from pipeline.console import inert, one_line, write_line
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run
from pipeline.report.blocks import Card, Line, Paragraph, Section, Table, Transitions
from pipeline.report.sections import failures_section, sections
from pipeline.report.view import HTML_REPORT, TONES, Tone, View
from pipeline.report.wording import duration
from pipeline.text import listed

Item = TypeVar("Item")

MOST_ITEMS = 10
MOST_CELLS = 40
WIDEST = 100
_COLOURS: dict[Tone, str] = {"good": "1;32", "bad": "1;31", "warn": "1;33", "plain": "1"}


class _Screen:
    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._colour = file.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self.width = min(shutil.get_terminal_size().columns, WIDEST) if file.isatty() else 80

    def line(self, text: str = "", indent: int = 0, tone: Tone | None = None) -> None:
        safe = inert(" " * indent + one_line(text)).rstrip()
        write_line(self._file, f"\x1b[{_COLOURS[tone]}m{safe}\x1b[0m" if tone and self._colour else safe)

    def prose(self, text: str, indent: int = 0, tone: Tone | None = None, *, whole: Sequence[str] = ()) -> None:
        """Wraps at spaces, except those inside backticks or the names in `whole`."""
        text = one_line(text)
        for name in (*whole, *re.findall("`[^`]*`", text)):
            text = text.replace(name, name.replace(" ", "\0"))
        room = max(self.width - indent, 20)
        for line in textwrap.wrap(text, room, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False):
            self.line(line.replace("\0", " "), indent, tone)

    def heading(self, text: str, tone: Tone = "plain") -> None:
        self.line()
        self.prose(text, tone=tone)

    def capped(self, items: Sequence[Item], indent: int = 2, most: int = MOST_ITEMS) -> Iterator[Item]:
        yield from items[:most]
        self.more(len(items) - most, indent)

    def more(self, count: int, indent: int) -> None:
        if count > 0:
            self.line(f"... and {count:,} more in the report", indent)


def print_report(run: Run, folder: RunFolder, *, hint: str | None = None, file: TextIO | None = None) -> None:
    """Prints to `file`, or to standard output. The verdict and what did not run come last, to stay on screen."""
    view, screen = View(run), _Screen(file or sys.stdout)
    parts = sections(view)
    _matrix(view, screen)
    for section in sorted(parts, key=lambda part: part.id not in ("failures", "history", "fixed")):
        if section.id != "not-run":
            _section(section, screen)
    _verdict(view, screen)
    _built(view, screen)
    for table in (block for part in parts if part.id == "not-run" for block in part.blocks if isinstance(block, Table)):
        screen.line(f"{table.title}:", tone=table.tone)
        _rows(table, screen)
    _notes(view, screen)
    screen.line()
    screen.line(f"Report: {folder.path / HTML_REPORT}")
    for line in (hint or "").splitlines():
        screen.line(line)


def print_findings(run: Run, *, before: Sequence[str], after: Sequence[str], file: TextIO) -> None:
    """For a command that builds nothing: the run's findings, between lines of its own."""
    screen = _Screen(file)
    for line in ("", *before):
        screen.line(line)
    _section(failures_section(View(run)), screen)
    for line in ("", *after):
        screen.line(line)


def _matrix(view: View, screen: _Screen) -> None:
    cells = view.cells
    if len(cells) > MOST_CELLS:
        cells = sorted(cells, key=lambda cell: ("failed", "incomplete", "passed").index(cell.record.verdict))
    header = ("CELL", "VERDICT", "BUILD", "TESTS")
    rows = [(cell.record.id, cell.record.verdict, cell.build, cell.tests or "none ran") for cell in cells]
    widths = [max(map(len, column)) for column in zip(header, *rows[:MOST_CELLS], strict=True)]
    screen.line()
    screen.line("  ".join(map(str.ljust, header, widths)), tone="plain")
    for row in screen.capped(rows, 0, MOST_CELLS):
        screen.line("  ".join(map(str.ljust, row, widths)), tone=None if row[1] == "passed" else TONES[row[1]])


def _section(section: Section, screen: _Screen) -> None:
    for card in screen.capped([block for block in section.blocks if isinstance(block, Card)], 0):
        _card(card, screen)
    for block in section.blocks:
        if isinstance(block, Paragraph) and block.in_terminal:
            screen.line()
            screen.prose(block.text)
        for table in block.highlights if isinstance(block, Transitions) else [block]:
            if isinstance(table, Table) and table.brief and table.rows:
                screen.heading(table.title or f"{section.title} ({len(table.rows):,})", table.tone)
                _rows(table, screen)


def _card(card: Card, screen: _Screen) -> None:
    """A failure that is fixed needs no log lines and no command."""
    fixed = card.status.tone == "good"
    screen.heading(card.status.text[:1].upper() + card.status.text[1:], card.status.tone or "plain")
    screen.line(card.title, 2)
    for label, line in card.details:
        for span in screen.capped([span for span in line if not (fixed and span.file)], 4, 3):
            (screen.line if span.code else screen.prose)(f"{label}: {span.text}", 4)
    for sentence in card.sentences:
        screen.prose(f"- {sentence}", 4, whole=card.symbols)
    if not fixed:
        for text in card.excerpt[:6]:
            screen.line(f"| {text}", 4)
        if card.command:
            screen.line(f"Reproduce: {card.command}", 4)


def _rows(table: Table, screen: _Screen) -> None:
    """Rows that differ only in their first line are listed together, and their other lines are printed once."""
    rows = table.rows[:MOST_ITEMS]
    spans = [span for row in rows for line in row for span in line]
    names, bad = [span.text for span in spans if span.code], [span.text for span in spans if span.tone == "bad"]
    groups: dict[tuple[str, ...], list[str]] = {}
    for row in rows:
        first, *rest = _filled(table.brief, dict(zip(table.columns, row, strict=True))).split("\n")
        groups.setdefault(tuple(rest), []).append(first)
    for details, firsts in groups.items():
        for indent, text in (*((2, first) for first in firsts), *((4, detail) for detail in details)):
            screen.prose(text, indent, "bad" if any(words in text for words in bad) else None, whole=names)
    screen.more(len(table.rows) + table.omitted - len(rows), 2)


def _filled(template: str, row: dict[str, Line]) -> str:
    def field(match: re.Match[str]) -> str:
        text = "\n".join(one_line(span.text) for span in row[match[2]])
        return match[1] + text if text else ""

    return re.sub(r"([^{\n]*)\{(.*?)\}", field, template)


def _verdict(view: View, screen: _Screen) -> None:
    run = view.run
    screen.heading(f"{run.verdict.upper()}: {view.headline}, in {duration(run.seconds)}", TONES[run.verdict])
    if facts := [fact.text for fact in view.facts]:
        screen.prose("; ".join(facts), 2, whole=facts)
    if view.gate:
        screen.line(view.gate.text, tone=view.gate.tone)
    for missed in screen.capped(run.gate or []):
        screen.prose(missed, 2)


def _built(view: View, screen: _Screen) -> None:
    screen.line("Built:" if view.built else "Built: nothing", tone="plain")
    for shared in screen.capped(view.built):
        components, label = shared.item
        text = f"{listed(components)} for {view.where(shared.cells)}{f' ({label})' if label else ''}"
        screen.prose(text, 2, whole=[label] if label else [])


def _notes(view: View, screen: _Screen) -> None:
    if view.notes:
        screen.line("Notes:", tone="plain")
    for note in view.notes:
        screen.prose(note, 2, whole=[source.item[1].location for source in view.sources])
