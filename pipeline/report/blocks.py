"""The pieces that a report's sections are made of. They hold plain text, which each form escapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.report.view import Tone


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    code: bool = False
    tone: Tone | None = None  # shown as a mark as well as a colour
    file: str | None = None  # to link to, relative to the run's folder
    share: float | None = None  # of a whole, shown as a bar
    more: Sequence[str] = ()  # the full list that `text` sums up


Line = Sequence[Span]


@dataclass(frozen=True)
class Paragraph:
    text: str
    in_terminal: bool = False


@dataclass(frozen=True)
class Table:
    """The terminal shows a row by the template `brief`, and leaves out a table that has none.

    In the template, `{Column}` is that column's text. An empty column also drops the words before it on its line.
    """

    columns: Sequence[str]
    rows: Sequence[Sequence[Line]]
    title: str = ""
    folded: bool = False
    brief: str = ""
    tone: Tone = "plain"  # of the title
    omitted: int = 0  # further rows that were too many to lay out


@dataclass(frozen=True)
class Card:
    status: Span
    title: str
    sentences: Sequence[str] = ()
    details: Sequence[tuple[str, Line]] = ()
    excerpt: Sequence[str] = ()
    command: str = ""
    symbols: Sequence[str] = ()  # the terminal does not wrap a sentence inside these


@dataclass(frozen=True)
class Transitions:
    """Markdown shows `table` and the terminal shows `highlights`. HTML has a searchable list of all transitions."""

    table: Table
    highlights: Sequence[Table]


Block = Paragraph | Table | Card | Transitions


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    blocks: Sequence[Block]
