"""The members of static and import libraries: GNU, thin, BSD and MSVC."""

import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.binaries.model import Corrupt, Data, cut

MAGICS = MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_NAME_END = re.compile(rb"/\n|\0|$")


def members(data: Data, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Name and content. A thin archive names files relative to its `folder`."""
    thin = data[:8] == THIN_MAGIC
    at, long_names = len(MAGIC), b""
    while at < len(data):
        header = cut(data, at, 60)
        if header[58:] != b"`\n" or not header[48:58].strip().isdigit():
            raise Corrupt(f"there is no archive member at byte {at:,}")
        name, size = header[:16].rstrip(), int(header[48:58])
        is_table = name.startswith(b"/") and not name[1:].isdigit()
        stored = size if is_table or not thin else 0
        content = cut(data, at + 60, stored)
        at += 60 + stored + stored % 2
        if is_table:
            long_names = content if name == b"//" else long_names
            continue
        if name.startswith(b"#1/"):
            name, content = content[: int(name[3:])].rstrip(b"\0"), content[int(name[3:]) :]
        elif name.startswith(b"/") and (end := _NAME_END.search(long_names, int(name[1:]))):
            name = long_names[int(name[1:]) : end.start()]
        text = name.removesuffix(b"/").decode(errors="replace")
        yield text, _thin_member(folder / text) if thin else content


def _thin_member(path: Path) -> bytes:
    if not path.is_file():
        raise Corrupt(f"it is a thin archive, and its member {path} is missing")
    return path.read_bytes()
