"""Reads YAML into values that know their file, line and column.

Every scalar stays text, so `2.10` and an all-digit commit id survive; the schema converts what should be a number.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pipeline.errors import BadInput, Problem

MAX_BYTES = 16 * 2**20
MAX_VALUES = 500_000  # with aliases expanded and included files counted, as is MAX_BYTES of text
MAX_DEPTH = 50
_NULLS = ("", "~", "null", "Null", "NULL")


class Placed:
    file: Path
    line: int

    def problem(self, message: str) -> Problem:
        return Problem(message, str(self.file), self.line)


class Text(Placed, str):
    column: int  # from 0


class Items(Placed, list[Any]):
    pass


class Table(Placed, dict[Text, Any]):
    _keys: dict[str, Text] | None = None

    def key(self, name: str) -> Text:
        """The key as it is written, which knows its line."""
        if not self._keys or name not in self._keys:
            self._keys = {key: key for key in self}
        return self._keys[name]


@dataclass
class Size:
    """How much has been read. A matrix and its included files share one count, and so the limits."""

    values: int = 0
    characters: int = 0


def read_document(path: Path, problems: list[Problem] | None = None, size: Size | None = None) -> Any:
    """The file as Table, Items, Text and None. Repeated keys go to `problems`, or else are raised."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", path)
    reader = _Reader(path, yaml.parse(path.read_bytes(), Loader=yaml.CBaseLoader), size or Size())
    try:
        document = reader.document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, error) from error
    except yaml.YAMLError as error:
        raise BadInput(f"not UTF-8 or UTF-16 text: {str(error).splitlines()[0]}", path) from error
    if problems is not None:
        problems.extend(reader.problems)
    elif reader.problems:
        raise BadInput.of(reader.problems)
    return document


def _syntax_error(path: Path, error: yaml.MarkedYAMLError) -> BadInput:
    message = ", ".join(part for part in (error.context, error.problem) if part)
    if "cannot start any token" in message:
        message += " (indent with spaces, not tabs, and quote text that starts with @, % or `)"
    elif "scanning an alias" in message:
        message += " (quote text that starts with *)"
    return BadInput(f"not valid YAML: {message}", path, error.problem_mark.line + 1 if error.problem_mark else None)


class _Reader:
    def __init__(self, path: Path, events: Iterator[Any], size: Size) -> None:
        self.problems: list[Problem] = []
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Any, Size]] = {}
        self._size = size

    def document(self) -> Any:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        documents = [value for event in starts if (value := self._value(event, 0)) is not None]
        if len(documents) > 1:
            raise BadInput.of([documents[1].problem("a second YAML document starts here; the file must hold one")])
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        line = event.start_mark.line + 1
        values, characters = self._size.values, self._size.characters
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "quote text that starts with *"
                raise BadInput(f"no anchor '&{event.anchor}' ends before this alias; {hint}", self._path, line)
            value, size = self._anchors[event.anchor]
            self._count(size.values, size.characters, line)
            return value
        if depth > MAX_DEPTH:
            raise BadInput(f"nested deeper than the limit of {MAX_DEPTH} levels", self._path, line)
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise BadInput(f"'{event.tag}' is read as a YAML tag; quote text that starts with !", self._path, line)
        self._count(1, len(getattr(event, "value", "")), line)
        value = self._scalar(event) if isinstance(event, yaml.ScalarEvent) else self._collection(event, depth)
        if value is not None:
            value.file, value.line = self._path, line
        if event.anchor:
            self._anchors[event.anchor] = value, Size(self._size.values - values, self._size.characters - characters)
        return value

    def _count(self, values: int, characters: int, line: int) -> None:
        self._size.values += values
        self._size.characters += characters
        if self._size.characters > MAX_BYTES:
            limit = f"{MAX_BYTES // 2**20} MiB of text"
            raise BadInput(f"more than the limit of {limit}, with aliases expanded", self._path, line)
        if self._size.values > MAX_VALUES:
            raise BadInput(f"more than the limit of {MAX_VALUES:,} values, with aliases expanded", self._path, line)

    def _scalar(self, event: Any) -> Text | None:
        if not event.style and event.value in _NULLS:
            return None
        text = Text(event.value)
        text.column = event.start_mark.column
        return text

    def _collection(self, start: Any, depth: int) -> Items | Table:
        children = Items()
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._value(event, depth + 1))
        return children if isinstance(start, yaml.SequenceStartEvent) else self._table(children, start)

    def _table(self, children: Items, start: Any) -> Table:
        table, merged = Table(), []
        lines: dict[str, int] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Text):
                raise BadInput("a key must be plain text", self._path, start.start_mark.line + 1)
            if key == "<<":
                merged += [(key, other) for other in (value if isinstance(value, Items) else [value])]
            elif key in table:
                self.problems.append(key.problem(f"'{key}' is repeated; it is first on line {lines[key]}"))
            else:
                table[key], lines[key] = value, key.line
        for key, other in merged:
            if not isinstance(other, Table):
                raise BadInput.of([key.problem("'<<' merges mappings only")])
            table.update({name: value for name, value in other.items() if name not in table})
        return table
