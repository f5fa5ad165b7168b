"""A line of a log as its tool wrote it, without what terminals and wrappers added."""

import re

from pipeline.text import printable

# ECMA-48: control sequences, control strings (titles, links, Buildkite's timestamps) and short escapes.
_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_P^X][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
# A browser or an editor drops or replaces the escape character, and leaves the rest.
_PASTED_ESCAPE = re.compile(
    r"(?:\^\[|[\u241b\ufffd])?(?:\[(?:\d\d?(?:;\d{1,3})*m|0?K(?!\w*\]))|_bk;t=\d{13}(?:\^G|\ufffd)?)"
)
_DATE = r"\d{4}[-/]\d\d[-/]\d\d[T ]|(?:[A-Z][a-z]{2} ){1,2} ?\d\d? "
_TIME = rf"(?:{_DATE})?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d| \d{{4}}(?=\]))?"
_WRAPPERS = (
    r"[^\t]{1,200}\t[^\t]{1,200}\t\ufeff?(?=\d{4}-\d\d-\d\dT)",  # gh run view --log
    rf" *(?:{_TIME}|\[{_TIME}\])(?: |$)",
    r" *\| (?=\[\d{4}-\d\d-\d\dT)",  # copied from Buildkite's page
    r" *#\d+ (?:\d+\.\d+(?: |$)|(?=ERROR))|\d+\.\d{1,3}(?:[ \t]|$)| ?=> => # ",  # BuildKit, and its recap
    r" *\d+(?::\d+)?>",  # MSBuild
    r" *\d+: ",  # ctest --verbose
    r" *\[rank\d+\]: ?",
    r" *\[(?!WinError|Errno|FAIL)[A-Za-z][\w.+/-]*(?: (?:configure|build|install|stage))?\]:?(?: |$|(?=\[))",  # project
    r" *\([\w:.-]+ pid=\d+(?:, ip=[\d.]+)?\) ",
    r" *E\d{4} \d\d:\d\d:[\d.]+ +\d+ \S+\.py:\d+\](?: \[[\d/_]+\])?(?: |$)",  # torch's logging
    r" *(?:ERROR|CRITICAL) \d\d-\d\d \d\d:\d\d:\d\d (?:\[[\w./]+:\d+\]|[\w.]+:\d+\]) ",  # vLLM
    r"[\w.+-]+> ",  # Nix
    r"[A-Za-z][\w.-]*[-_]\d+ +\| ",  # Compose
    r"> (?=\S)",  # quoted in a message
    r" *= note: ",  # rustc quotes its linker
    r" *\u2502(?: \u2502)* ",
    r" *##\[error\]|::error(?: [^:]*)?::",
)
_PREFIXES = re.compile(rf"\ufeff?(?:{'|'.join(_WRAPPERS)}){{0,8}}")
_STREAM = re.compile(r"(?<![\w:.#-])(#\d+|\d+:) ")
# pytest and the C++ runtime put an exception behind words of their own.
_REPORTED = re.compile(r"(?:E {2,}|what\(\): +|(?:FAILED|ERROR) (?:\[[\d.]+s\] )?\S*(?:::|\.py).*? - )(?=\S)")
_EXCEPTION = re.compile(r"(?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception)(?:: |:?$)")
_MSBUILD_PROJECT = re.compile(r" \[[^\[\]]+\.vcxproj\]$")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d\xa0", "''\"\" ")


def without_escapes(data: bytes) -> bytes:
    """Whole blocks are stripped before the search, since a colour can split a phrase."""
    if b"\x1b" not in data:
        return data
    return _ESCAPE.sub(b"", data.replace(b"\r\x1b[K", b"\r\0"))  # an erased line must not look like a CRLF ending


def clean(raw: bytes) -> str:
    """Keeps the indentation, which tells where a message ends."""
    return split_prefix(raw)[1]


def split_prefix(raw: bytes) -> tuple[str, str]:
    """What wrappers put before the line, and the line."""
    text = raw.decode(errors="replace").rstrip()
    if not text.isprintable():
        text = printable(text.rpartition("\r")[2]).rstrip()
    text = _PASTED_ESCAPE.sub("", text)
    if not text.isascii():
        text = text.translate(_QUOTES)
    if text.endswith("proj]"):
        text = _MSBUILD_PROJECT.sub("", text)
    cut = prefix.end() if (prefix := _PREFIXES.match(text)) else 0
    return text[:cut], text[cut:]


def streams_in(prefix: str) -> list[str]:
    """BuildKit (`#12`) and CTest (`12:`) interleave the output of their units, and number each line."""
    return _STREAM.findall(prefix)


def exception_in(line: str) -> str | None:
    """The part of `line` that is the text of an exception."""
    if reported := _REPORTED.match(line):
        return line[reported.end() :]
    return line if _EXCEPTION.match(line) else None


def indentation(text: str) -> int:
    return len(text) - len(text.lstrip())


def shortened(text: str, limit: int = 500) -> str:
    return text if len(text) <= limit else f"{text[: limit - 100]} ... {text[-95:]}"
