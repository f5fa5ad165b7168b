"""Edits to the patches listed in a queue or a matrix. Comments, quoting and line ends stay as they are."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from pipeline.config.document import Table, Text
from pipeline.config.editing import Edit, edited, read_text
from pipeline.errors import BadInput


class _Setting(Edit):
    @property
    def place(self) -> Text:
        if self.key in self.table:
            return super().place
        return self.table.key(next(key for key in ("file", "pull_request") if key in self.table))


def with_value(entry: Table, key: str, value: str) -> str:
    """The new text of the entry's file."""
    return edited([_Setting(entry, key, value)], [])[entry.file]


def with_key_renamed(entry: Table, old: str, new: str) -> str:
    text = read_text(entry.file)
    key = next(key for key, _ in _node(text, entry).value if key.value == old)
    return text[: key.start_mark.index] + new + text[key.end_mark.index :]


def with_entries(text: str, owner: Table | None, entries: Sequence[Mapping[str, Any]]) -> str:
    """`entries` at the end of the `patches` of a mapping; without one, of a file that holds only comments."""
    newline = "\r\n" if "\r\n" in text else "\n"
    text += newline if text.strip("\ufeff") and not text.endswith("\n") else ""
    if owner is None:
        return text + f"patches:\n{_block(entries, 2)}".replace("\n", newline)
    mapping = _node(text, owner)
    key, items = next((pair for pair in mapping.value if pair[0].value == "patches"), (None, None))
    flow, indent = ", ".join(map(_flow, entries)), mapping.value[0][0].start_mark.column
    if key is None or items is None:
        if mapping.flow_style:
            return _put(text, _end(mapping.value[-1][1]), f", patches: [{flow}]")
        block = f"{' ' * indent}patches:\n{_block(entries, indent + 2)}"
        return _put(text, _next_line(text, _end(mapping)), block.replace("\n", newline))
    if items.start_mark.index < key.start_mark.index or (items.value and not isinstance(items, yaml.SequenceNode)):
        raise BadInput("'patches' is not written out as a list here, so add the entry by hand", owner.file, owner.line)
    if items.value and items.flow_style:
        return _put(text, _end(items.value[-1]), f", {flow}")
    if not items.value:
        start, end = text.index(":", key.end_mark.index) + 1, items.end_mark.index
        if mapping.flow_style:
            return f"{text[:start]} [{flow}]{text[end:]}"
        text = text[:start] + text[end:]
        return _put(text, _next_line(text, start), _block(entries, indent + 2).replace("\n", newline))
    dash = _dash(text, items.value[-1])
    line = text.rfind("\n", 0, dash) + 1
    gap = "\n" if text[:line].endswith(newline * 2) else ""
    return _put(text, _next_line(text, _end(items)), _block(entries, dash - line, gap).replace("\n", newline))


def without_entry(entry: Table) -> str:
    text = read_text(entry.file)
    node = _node(text, entry)
    if text[: node.start_mark.index].rstrip().endswith(("[", ",")) and node.flow_style:
        before, after = text[: node.start_mark.index], text[node.end_mark.index :]
        if comma := re.match(r"\s*,\s*", after):
            return before + after[comma.end() :]
        return re.sub(r",\s*$", "", before) + after
    before, after = text[: text.rfind("\n", 0, _dash(text, node)) + 1], text[_next_line(text, _end(node)) :]
    if re.search(r"(\n|patches:)\r?\n\Z", before):  # so that the gaps on its two sides do not add up
        after = re.sub(r"\A\r?\n(?= *[-#])", "", after)
    return before + after if after else re.sub(r"(?<=\n)\r?\n\Z", "", before)


def _node(text: str, table: Table) -> yaml.MappingNode:
    """The mapping again, this time with the place of its end."""
    first = next(iter(table))
    pending = [yaml.compose(text, Loader=yaml.BaseLoader)]
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.MappingNode):
            if any(
                (key.start_mark.line + 1, key.start_mark.column) == (first.line, first.column) for key, _ in node.value
            ):
                return node
            pending += [value for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += node.value
    raise BadInput("this entry is not written out here, so edit it by hand", table.file, table.line)


def _end(node: Any) -> int:
    """After its last character. A block's own end mark lies past the comments that follow it."""
    if isinstance(node, yaml.ScalarNode):
        return int(node.end_mark.index) - bool(node.style in ("|", ">"))
    if node.flow_style:
        return int(node.end_mark.index)
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [part for pair in node.value for part in pair]
    return max(map(_end, nodes))  # an alias has the marks of its anchor, which is earlier


def _dash(text: str, item: Any) -> int:
    return [found.end() - 1 for found in re.finditer(r"(?m)^ *-(?=\s)", text[: item.start_mark.index])][-1]


def _next_line(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)


def _put(text: str, index: int, addition: str) -> str:
    return text[:index] + addition + text[index:]


def _flow(value: Any) -> str:
    return str(yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=math.inf).strip()[1:-1])


def _block(entries: Sequence[Mapping[str, Any]], indent: int, gap: str = "") -> str:
    def value(item: Any) -> str:
        return item if isinstance(item, str) and re.fullmatch(r"https?://[\w./-]+", item) else _flow(item)

    between = f"\n{' ' * indent}  "
    items = (between.join(f"{key}: {value(item)}" for key, item in entry.items()) for entry in entries)
    return "".join(f"{gap}{' ' * indent}- {item}\n" for item in items)
