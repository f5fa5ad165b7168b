"""Finds the failed statement and its place in what pytest, unittest or gtest printed."""

import re

from pipeline.record.suites import Result
from pipeline.suites.results import brief, clipped, tail

_MESSAGE_LINES = 5
_NATIVE_FRAME = re.compile(r' *File "(.+)", line (\d+), in \S+')
_PYTEST_FRAME = re.compile(r"((?:[A-Za-z]:)?[^\s:>][^:]*\.py):(\d+):(?: (in )?[\w.<>]*)?")
_GTEST_PLACE = re.compile(r"(\S.*\.(?:c|cc|cpp|cxx|cu|hip|h|hpp))(?::(\d+)|\((\d+)\))(?:: (?:Failure|error:.*))?")
_INSTALLED = re.compile(r"(?:site|dist)-packages[\\/]|[\\/]lib[\\/](?:python[\d.]+t?[\\/]|unittest)|^<", re.IGNORECASE)


def failure(state: str, message: str, output: str, seconds: float = 0) -> Result:
    """The result of a test that failed with this message and traceback."""
    location, statement = _last_own_frame(output.splitlines())
    assertion = ""
    if location:
        lines = [f"E {line}" for line in message[:4000].splitlines() if line.strip()][:_MESSAGE_LINES]
        assertion = clipped([f"> {statement}", *lines] if statement else lines)
    return Result(state, brief(message), seconds, tail(output), "", brief(location), assertion)


def _last_own_frame(lines: list[str]) -> tuple[str, str]:
    """Skips frames in installed packages: every `assertEqual` of PyTorch's raises at the same place in torch."""
    frames, marked = [], ""
    lines = [line[:1000].rstrip() for line in lines]
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        source = following.strip() if following.startswith("    ") else ""
        if line.startswith("> "):
            marked = line[1:].strip()
        elif match := _NATIVE_FRAME.fullmatch(line):
            frames.append((match[1], match[2], source))
        elif match := _PYTEST_FRAME.fullmatch(line):  # the short style puts the source after it, the long one before
            frames.append((match[1], match[2], source if match[3] else marked))
        elif not frames and (match := _GTEST_PLACE.fullmatch(line)):
            frames.append((match[1], match[2] or match[3], ""))
    own = [frame for frame in frames if not _INSTALLED.search(frame[0])] or frames
    return (f"{own[-1][0]}:{own[-1][1]}", own[-1][2]) if own else ("", "")
