"""Reads a report's simple passes and skips with regular expressions, at a third of the cost of expat's callbacks.

These elements hold no line break and no escape, so expat still validates the rest, with the right line numbers.
"""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import chain

from pipeline.suites.sparse import SEPARATOR

Class = tuple[str, str | None]  # the attributes `classname` and `file`

_LITERAL = bytes(set(range(0x20, 0x7F)) - set(b"<&"))
_VALUE, _TEXT = (f"[{re.escape(_LITERAL.decode().replace(end, ''))}]" for end in '"]')
_CASE = '<testcase classname="({0}++)" name="({0}++)" time="[0-9.]*+"(?:| file="({0}*+)")'  # `|` is faster than `?`
_PASS = re.compile(_CASE.format('[^"]') + " ?+/>")  # its values are checked afterwards, which is faster too
_SKIP = re.compile(
    _CASE.format(_VALUE)
    + rf'><skipped type="pytest\.skip" message="(?!collection )({_VALUE}++)">{_TEXT}*+</skipped></testcase>'
)
_NOT_MARKUP = re.compile(rb"<(?:!|\?(?!xml ))")


def may_hold_quoted_markup(chunk: bytes, byte_before: bytes) -> bool:
    """After CDATA, a comment or a DTD, a <testcase> may be mere text."""
    return (b"!" in chunk or b"?" in chunk) and bool(_NOT_MARKUP.search(byte_before + chunk))


def cut_passes(text: str) -> tuple[str, dict[Class, str]]:
    """Returns the remaining text, and the joined names of the passes in each class."""
    parts = _PASS.split(text)
    classes: dict[Class, list[str]] = defaultdict(list)
    deque(map(list.append, map(classes.__getitem__, zip(parts[1::4], parts[3::4], strict=True)), parts[2::4]), maxlen=0)
    joined = {key: SEPARATOR.join(names) for key, names in classes.items()}
    values = "".join(filter(None, chain(*joined, joined.values())))
    if values.encode("latin-1").translate(None, _LITERAL):
        return text, {}
    return _rejoined(parts[::4]), joined


def cut_skips(text: str) -> tuple[str, Sequence[Sequence[str]]]:
    """Returns the remaining text, and the columns classname, name, file and message."""
    parts = _SKIP.split(text)
    return _rejoined(parts[::5]), [parts[column::5] for column in range(1, 5)]


def _rejoined(pieces: list[str]) -> str:
    """Puts a placeholder at the first and the last cut, so that expat notices a test case outside the root element."""
    for place in (0, -2) if pieces[1:] else ():
        pieces[place] += "<cut/>"
    return "".join(pieces)
