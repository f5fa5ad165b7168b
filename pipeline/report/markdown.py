"""The report as GitHub's Markdown, for a file, a job summary or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pipeline.console import one_line
from pipeline.report.blocks import Block, Card, Line, Paragraph, Section, Span, Transitions
from pipeline.report.grid import CellView
from pipeline.report.sections import sections
from pipeline.report.view import TONES, Tone, View
from pipeline.report.wording import code_spans, duration
from pipeline.text import listed, printable

MOST_ROWS = 500
_SHORTER = (MOST_ROWS, 50, 10)  # rows per list, tried in turn under a size limit
_DROP_ORDER = (
    "cells",
    "time",
    "timings",
    "kernels",
    "inputs",
    "fixed",
    "transitions",
    "waivers",
    "promises",
    "not-run",
    "history",
    "failures",
)
_MARKS: dict[Tone, str] = {"good": "✅ ", "bad": "❌ ", "warn": "⚠️ ", "plain": ""}
_SPECIAL = re.compile(
    r"""
    [\\`*\[\]<>&|~#$]
    | (?<![^\W_])_ | _(?![^\W_])    # inside a word it makes no emphasis
    | :(?=//|[\w+-]+:) | (?<=www)\.  # links and emoji
    | ^[-+=] | (?<=\d)[.)](?=\s|$)   # lists and rules
    """,
    re.VERBOSE,
)


def escape(text: str) -> str:
    """One line that stays text: no markup, link, emoji or mention."""
    return _escaped(one_line(text).strip())


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text).replace("@", "@&#8203;")


def markdown_of(view: View, limit: int | None = None) -> str:
    """Within `limit` bytes of UTF-8: long lists are shortened first, and then whole sections go."""
    head, parts = head_markdown(view, MOST_ROWS), sections(view)
    if limit is None:
        return _joined([head, _grid(view), *(section_markdown(part, MOST_ROWS) for part in parts)])
    for most in _SHORTER:
        texts = {"grid": _grid(view)} | {part.id: section_markdown(part, most) for part in parts}
        if len((document := _joined([head, *texts.values()])).encode()) <= limit:
            return document
    titles = {"grid": "the grid"} | {part.id: part.title for part in parts}
    dropped = []
    oversized = [name for name, text in texts.items() if len(text.encode()) > limit]
    for name in dict.fromkeys([*oversized, *_DROP_ORDER, *texts]):
        if texts.pop(name, None) is not None:
            dropped.append(titles[name])
            notice = f"Left out for size, and in the HTML report: {listed(dropped)}."
            if len((document := _joined([head, *texts.values(), notice])).encode()) <= limit:
                return document
    return _joined([_title(view)]).encode()[:limit].decode(errors="ignore")


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


def _title(view: View) -> str:
    return f"# {_MARKS[TONES[view.run.verdict]]}{view.run.verdict.capitalize()}: {view.headline}"


def head_markdown(view: View, most: int) -> str:
    run = view.run
    baseline = f", against {view.baseline}" if view.baseline else ""
    about = escape(f"Matrix {run.matrix}{baseline}. Started {run.started}, took {duration(run.seconds)}.")
    facts = " · ".join(_MARKS[fact.tone] + fact.text for fact in view.facts)
    gate = f"**{_MARKS[view.gate.tone]}{view.gate.text}**" if view.gate else ""
    missed, notes = _bullets(run.gate or [], most), _bullets(view.notes, most)
    return _joined([_title(view), facts, gate, missed, about, notes]).rstrip()


def _bullets(texts: Sequence[str], most: int) -> str:
    return _joined(["\n".join(f"- {escape(text)}" for text in texts[:most]), _rest(len(texts), most)]).strip()


def _grid(view: View) -> str:
    def square(cells: list[CellView]) -> Line:
        spans: list[Span] = []
        for cell in cells:
            words = ", ".join([cell.record.verdict, *map(" ".join, cell.further_axes.items())])
            spans.append(Span(words, tone=TONES[cell.record.verdict]))
            spans += map(Span, [*(cell.details if len(cells) == 1 else []), *cell.remarks])
        return spans or [Span("not in this run")]

    rows = [[[Span(name)], *map(square, squares)] for name, squares in view.grid.rows]
    return _table([view.grid.corner, *view.grid.columns], rows) if rows else ""


def section_markdown(section: Section, most: int) -> str:
    blocks = [text for block in section.blocks[:most] for text in _block(block, most)]
    return _joined([f"## {escape(section.title)}", *blocks, _rest(len(section.blocks), most)]).rstrip()


def _block(block: Block, most: int) -> Iterator[str]:
    if isinstance(block, Paragraph):
        yield escape(block.text)
    elif isinstance(block, Card):
        yield from _card(block, most)
    elif isinstance(block, Transitions):
        yield from _block(block.table, most)
    else:
        body = [_table(block.columns, block.rows[:most]), _rest(len(block.rows) + block.omitted, most)]
        if block.folded:
            title = "".join(c if c.isalnum() or c in " -." else f"&#{ord(c)};" for c in one_line(block.title))
            yield from [f"<details><summary>{title}</summary>", *body, "</details>"]
        else:
            yield from [f"### {escape(block.title)}" if block.title else "", *body]


def _card(card: Card, most: int) -> Iterator[str]:
    yield f"### {_span(card.status)}"
    yield _fenced(card.title.splitlines())
    yield from map(_prose, card.sentences[:most])
    yield "\n".join(f"- **{label}:** {', '.join(map(_span, line[:most]))}" for label, line in card.details)
    if card.excerpt:
        yield _fenced(card.excerpt[:most])
    if card.command:
        yield from ["Reproduce:", _fenced([card.command])]


def _prose(text: str) -> str:
    """Keeps the spaces around `code`, which `escape` would strip."""
    parts = code_spans(one_line(text).strip())
    return "".join(_span(Span(part, code=True)) if n % 2 else _escaped(part) for n, part in enumerate(parts))


def _rest(count: int, most: int) -> str:
    return f"And {count - most:,} more in the HTML report." if count > most else ""


def _table(columns: Sequence[str], rows: Iterable[Sequence[Line]]) -> str:
    lines = [list(map(escape, columns)), ["---"] * len(columns)]
    lines += [["<br>".join(_span(s, in_table=True) for s in line if s.text) for line in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _span(span: Span, *, in_table: bool = False) -> str:
    if not span.code:
        return _MARKS[span.tone or "plain"] + escape(span.text)
    text = one_line(span.text)
    if in_table and "\\|" in text:  # parsers disagree on whether an escaped `\|` in code ends the column
        return f"<code>{escape(text)}</code>"
    ticks, space = _ticks(text, 1), " " if "`" in text else ""
    code = f"{ticks}{space}{text}{space}{ticks}" if text else ""
    return code.replace("|", "\\|") if in_table else code


def _fenced(lines: Sequence[str]) -> str:
    text = printable("\n".join(lines))
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
