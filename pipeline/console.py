"""Lines that hold no secret, and that neither a terminal nor a GitHub Actions runner takes for a command."""

import re
from typing import TextIO

from pipeline.redaction import mask
from pipeline.text import printable

# The runner may ignore invisible characters, so they are removed: they could disguise a command.
_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff]")
_COMMAND_START = re.compile(r"^([^\S\n]*)::", re.MULTILINE)


def inert(text: str) -> str:
    """The runner obeys `::name::` at the start of a line, blanks aside, and `##[name]` anywhere."""
    visible = _INVISIBLE.sub("", printable(mask(text)))
    return _COMMAND_START.sub(r"\1\\::", visible).replace("##[", "##\\[")


def one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


def write_line(file: TextIO, line: str) -> None:
    """Writes a line even if the stream cannot encode it, as a Windows pipe cannot for some test names."""
    encoding = file.encoding or "utf-8"
    file.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
    file.flush()
