"""Python tracebacks: where one ends, and what its frames say about the program that raised it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pipeline.diagnose.lines import indentation

HEADER = "Traceback (most recent call last)"
_LAST_LINE = re.compile(r"(?:(?:\w+\.)+\w+|(?:[A-Z][a-z\d]*){2,}|Exception|Failed)(?:: |:?$)")
_FRAME = re.compile(r'\s*File "[^"]+", line \d+')
_TEST_FRAME = re.compile(
    r"""["/\\](?:test_\w+|\w+_test|conftest)\.py"|, in (?:test_|setUp)"""
    r"""|[/\\](?:_pytest|unittest|torch[/\\]testing)[/\\]"""
)
_SETUP_FRAME = re.compile(r"""["/\\]setup\.py"|, in (?:run_setup|get_requires_for_build_|prepare_metadata_for_)""")
_IGNORED = re.compile(r"Exception ignored|--- Logging error ---|Error in atexit|^\W*WARN.*(?:Traceback|:$)")
_FOREIGN_LINES = 3  # other processes may print into the middle of a traceback


class Traceback(NamedTuple):
    length: int  # in lines, before the exception
    kind: str | None  # `test` or `configure`
    ignored: bool  # Python reported it and went on


def exception_after(header: str, following: Iterable[str]) -> tuple[int, str] | None:
    """The line that ends the traceback, and its distance from the header."""
    for distance, line in enumerate(following, 1):
        if HEADER in line:
            break
        if indentation(line) <= indentation(header) and _LAST_LINE.match(line.lstrip()):
            return distance, line
    return None


def traceback_before(exception: str, earlier: Iterable[str]) -> Traceback | None:
    """`earlier` runs backwards from the exception. A pasted log may lack the header."""
    frames, length, foreign, ignored = [], 0, 0, False
    lines = iter(earlier)
    for distance, line in enumerate(lines, 1):
        if HEADER in line:
            length = distance
            introduction = next((text for text in lines if text.strip()), "")
            ignored = any(map(_IGNORED.search, (introduction, line)))
            break
        if _FRAME.match(line):
            frames.append(line)
            length = distance
        elif indentation(line) <= indentation(exception) and (foreign := foreign + 1) > _FOREIGN_LINES:
            break
    if not length:
        return None
    text = "\n".join(frames)
    kind = "configure" if _SETUP_FRAME.search(text) else "test" if _TEST_FRAME.search(text) else None
    return Traceback(length, kind, ignored)
