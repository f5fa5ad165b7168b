"""Edits single YAML values, and leaves every other byte of the file as it is."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.document import Table, Text
from pipeline.errors import BadInput
from pipeline.files import atomic_path
from pipeline.paths import shipped

MAX_BYTES = 16 * 2**20
_YAML_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_BEFORE_VALUE = re.compile(r"(?:[&!|>]\S*\s+(?:#.*\s+)*)*")  # anchors, tags and a block scalar's header
_PLAIN = re.compile(r"[\w./][\w./:@+~%=-]*(?<!:)")


def read_text(path: Path) -> str:
    """Returns the file's text, with its line ends and byte-order mark kept."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", path)
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise BadInput("the file is not UTF-8 text; save it as UTF-8", path) from error


def refuse_installed(path: Path) -> None:
    """Refuses to edit a file of the installed package, since the next upgrade would undo the edit."""
    installed = shipped("matrices").parent
    if installed.name == "shipped" and path.resolve().is_relative_to(installed):
        raise BadInput("this file is part of the installed package; copy it into your repository first", path)


def write_text(path: Path, text: str) -> None:
    """Writes the file atomically. If the path is a symbolic link, its target is written."""
    with atomic_path(path.resolve()) as draft:
        draft.write_bytes(text.encode())
        shutil.copymode(path, draft)


@dataclass(frozen=True)
class Edit:
    """Sets `key` in a mapping of a YAML file."""

    table: Table
    key: str
    value: str

    @property
    def place(self) -> Text:
        """Where the edit goes: the old value, else its key, else the key before which a new entry is added."""
        if isinstance(old := self.table.get(Text(self.key)), Text):
            return old
        return self.table.key(self.key if self.key in self.table else "repository")

    @property
    def position(self) -> tuple[Path, int, int, str]:
        return self.place.file, self.place.line, self.place.column, self.key


def edited(edits: Sequence[Edit], staying: Sequence[Edit]) -> dict[Path, str]:
    """The new text of each file. The values in `staying` must come out as they are."""
    unique = {edit.position: edit for edit in edits}
    for edit in (*edits, *staying):
        place, first = edit.place, unique.get(edit.position, edit)
        if first.value != edit.value:
            wanted = f"'{first.value}' for one pin and '{edit.value}' for another"
            raise BadInput(
                f"this {edit.key} is shared, and would be {wanted}; give each its own", place.file, place.line
            )
    texts = {file: read_text(file) for file, *_ in unique}
    for key in sorted(unique, reverse=True):  # from the end, so that earlier offsets stay valid
        texts[key[0]] = _applied(texts[key[0]], unique[key])
    return texts


def _applied(text: str, edit: Edit) -> str:
    place = edit.place
    starts = [int(text.startswith("\ufeff")), *(found.end() for found in _YAML_BREAK.finditer(text))]
    at = starts[place.line - 1] + place.column
    value = edit.value if _PLAIN.fullmatch(edit.value) else json.dumps(edit.value)
    if edit.key not in edit.table:
        return f"{text[:at]}{edit.key}: {value}{_separator(text[:at], place.column)}{text[at:]}"
    if edit.table[Text(edit.key)] is None:
        return text[:at] + re.sub(r":(?: +(?:~|null|Null|NULL))?", lambda _: f": {value}", text[at:], count=1)
    old = re.compile(
        rf"{_BEFORE_VALUE.pattern}(?P<token>(?P<quote>['\"]?) *(?P<bare>{re.escape(place.strip())}) *?(?P=quote))"
    )
    if not (found := old.match(text, at)):
        raise BadInput(f"cannot rewrite this {edit.key}; write it on one line, without escapes", place.file, place.line)
    start, end = found.span("bare" if value == edit.value else "token")
    return text[:start] + value + text[end:]


def _separator(before: str, column: int) -> str:
    """Returns the separator between a new entry and the key that it is inserted before."""
    if re.sub(r"(?:^|\s)#.*", "", before).rstrip().endswith(("{", ",")):
        return ", "
    return ("\r\n" if "\r\n" in before else "\n") + " " * column
