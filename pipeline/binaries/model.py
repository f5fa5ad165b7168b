"""What the readers of ELF, COFF and archives return."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

Data = bytes | mmap.mmap
Binding = Literal["strong", "weak", "common", "comdat"]
_Record = TypeVar("_Record")
_NOT_PADDING = re.compile(rb"[^\0]")


class Corrupt(Exception):
    """The bytes contradict their own headers, or pass a limit. Callers add the file's name."""


class Symbol(NamedTuple):
    binding: Binding = "strong"  # only two strong definitions clash; a weak reference may stay undefined
    hidden: bool = False  # ELF: must be resolved inside its own link
    exported: bool = False  # ELF: default visibility; COFF: dllexport; a linked file: in its export table
    version: str | None = None  # the version that a linked ELF file asks for
    library: str | None = None  # where a linked file or an import library says that it comes from


@dataclass
class Symbols:
    """A file's global symbols by raw name. For a linked file these are the ones that the loader sees."""

    format: Literal["elf", "coff", "bitcode", "archive"]
    kind: Literal["object", "archive", "shared", "executable"]
    defined: dict[str, Symbol] = field(default_factory=dict)
    needed: dict[str, Symbol] = field(default_factory=dict)  # a COFF object's dllimport keeps its `__imp_`
    libraries: list[str] = field(default_factory=list)  # DT_NEEDED, imported DLLs, or /DEFAULTLIB
    soname: str | None = None
    search_path: list[str] = field(default_factory=list)  # DT_RUNPATH or DT_RPATH
    has_runpath: bool = False  # unlike DT_RPATH, DT_RUNPATH does not apply to the libraries that it loads
    machine: int = 0  # of a linked ELF file
    versions: set[str] = field(default_factory=set)  # the symbol versions that it defines
    versions_of: dict[str, list[str]] = field(default_factory=dict)  # for each definition that has versions
    required_versions: list[tuple[str, str]] = field(default_factory=list)  # each version, and its library
    directives: list[str] = field(default_factory=list)  # a COFF object's linker options
    lto: bool = False  # it holds compiler IR, so the symbols are unknown or not final
    members: list[tuple[str, "Symbols"]] = field(default_factory=list)  # of an archive, in order; names may repeat


@contextmanager
def as_corrupt(subject: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns a decoder's errors into `Corrupt`."""
    try:
        yield
    except errors as error:
        raise Corrupt(f"{subject} is damaged ({error})") from error


def cut(data: Data, offset: int, size: int) -> bytes:
    """Exactly `size` bytes, where a slice would quietly give fewer."""
    require(data, offset, size)
    return data[offset : offset + size]


def require(data: Data, offset: int, size: int) -> None:
    if offset < 0 or size < 0 or offset + size > len(data):
        raise Corrupt(f"it has {len(data):,} bytes, but its headers describe data up to byte {offset + size:,}")


def string_at(data: Data, offset: int) -> str:
    end = data.find(b"\0", offset)
    if end < 0:
        raise Corrupt("a name lies outside its table")
    return data[offset:end].decode(errors="replace")


def records(data: Data, at: int, end: int, read: Callable[[Data, int, int], tuple[_Record, int]]) -> Iterator[_Record]:
    """Records with zeros between them. `read(data, at, end)` gives one, and where it ends."""
    while start := _NOT_PADDING.search(data, at, end):
        record, at = read(data, start.start(), end)
        if at <= start.start():
            raise Corrupt(f"the record at byte {start.start():,} has no size")
        yield record
