"""What an object, archive, library or program defines and needs. Only its tables are read."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.binaries import archive, coff, elf
from pipeline.binaries.model import Corrupt, Data, Symbol, Symbols
from pipeline.errors import BadInput

__all__ = ["HEAD_BYTES", "Symbol", "Symbols", "has_symbols", "opened", "parse_symbols", "read_symbols"]

HEAD_BYTES = 4096
_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def read_symbols(path: Path) -> Symbols:
    """Refuses a file that is corrupt or no binary, such as a linker script."""
    with opened(path) as data:
        if not has_symbols(data[:HEAD_BYTES]):
            raise BadInput("not an ELF, PE or COFF file or an archive", path)
        return parse_symbols(data, path.parent)


def has_symbols(head: bytes) -> bool:
    """Whether a file that starts with these `HEAD_BYTES` is one that `read_symbols` reads."""
    return head.startswith((elf.MAGIC, *_BITCODE, *archive.MAGICS)) or coff.is_object(head) or coff.is_image(head)


@contextmanager
def opened(path: Path, label: str | None = None) -> Iterator[Data]:
    """Yields the file's bytes. An error in parsing them becomes a BadInput that names the file."""
    if not path.is_file():
        raise BadInput("not a regular file" if path.exists() else "no such file", label or path)
    if not path.stat().st_size:
        raise BadInput("the file is empty", label or path)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield data
        except Corrupt as error:
            raise BadInput(f"cannot read this binary: {error}", label or path) from error
        except RecursionError as error:
            raise BadInput("cannot read this binary: its metadata is nested too deeply", label or path) from error
        except (struct.error, IndexError, ValueError, OverflowError) as error:
            raise BadInput(f"cannot read this binary: it is corrupt or cut off ({error})", label or path) from error


def parse_symbols(data: Data, folder: Path) -> Symbols:
    return _archive_symbols(data, folder) if data[:8] in archive.MAGICS else _single_symbols(data)


def _single_symbols(data: Data) -> Symbols:
    if data[:4] == elf.MAGIC:
        return elf.Elf(data).symbols()
    if data[:4] in _BITCODE:
        return Symbols("bitcode", "object", lto=True)
    return coff.PeImage(data).symbols() if data[:2] == b"MZ" else coff.object_symbols(data)


def _archive_symbols(data: Data, folder: Path) -> Symbols:
    """It defines what any member does, and needs what no member defines."""
    found = Symbols("archive", "archive")
    for name, content in archive.members(data, folder):
        if has_symbols(content[:HEAD_BYTES]) and not content.startswith(archive.MAGICS):
            found.members.append((name, _single_symbols(content)))
    for _, member in reversed(found.members):  # the linker takes the first definition
        found.defined.update(member.defined)
        found.lto |= member.lto
    for _, member in found.members:
        for name, symbol in member.needed.items():
            if name not in found.defined and (name not in found.needed or symbol.binding == "strong"):
                found.needed[name] = symbol
    return found
