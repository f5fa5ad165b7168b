"""Sections and symbols of little-endian ELF files."""

import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.binaries.model import Binding, Corrupt, Data, Symbol, Symbols, cut, require, string_at

MAGIC = b"\x7fELF"
SYMTAB, DYNAMIC, NOTE, NOBITS, DYNSYM, GROUP, SYMTAB_SHNDX = 2, 6, 7, 8, 11, 17, 18
VERDEF, VERNEED, VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_VENDOR_TYPES = 0x70000000
_RELOCATABLE, _EXECUTABLE = 1, 2
_UNDEFINED, _LARGE_COMMON, _COMMON, _EXTENDED = 0, 0xFF02, 0xFFF2, 0xFFFF
_LOCAL, _WEAK, _UNIQUE = 0, 2, 10
_FUNCTION = 2
_NEEDED, _SONAME, _RPATH, _RUNPATH, _FLAGS_1 = 1, 14, 15, 29, 0x6FFFFFFB
_PIE = 0x08000000
_LOAD = 1


class ElfSection(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int
    info: int


class Function(NamedTuple):
    name: str
    number: int  # in the symbol table
    size: int
    other: int


class Elf:
    def __init__(self, data: Data) -> None:
        self.data = data
        width, order = cut(data, 4, 2)
        if order != 1:
            raise Corrupt("only little-endian ELF is supported")
        self._wide = width == 2
        header = struct.Struct("<HH20xQI6xHHH" if self._wide else "<HH12xII6xHHH")
        self.type, self.machine, table, self.flags, _, count, names = header.unpack(cut(data, 16, header.size))
        if not table:
            raise Corrupt("its section headers were removed")
        self._read_headers(table, count, names)
        if self.type != _RELOCATABLE:
            self._check_segments()

    def _check_segments(self) -> None:
        """The loader maps segments, not sections, and crashes on one that the file does not hold whole."""
        header = struct.Struct("<32xQ16xH" if self._wide else "<28xI12xH")
        row = struct.Struct("<I4xQ16xQ16x" if self._wide else "<II8xI12x")
        table, count = header.unpack(cut(self.data, 0, header.size))
        rows = row.iter_unpack(cut(self.data, table, count * row.size))
        end = max((offset + size for kind, offset, size in rows if kind == _LOAD and size), default=0)
        # A file of debug information may keep the segments of the library that it was split from.
        if end > len(self.data) and not any(section.name == ".text" for section in self.of_type(NOBITS)):
            raise Corrupt(f"a segment runs past the end of the file, to byte {end:,} of {len(self.data):,}")

    def _read_headers(self, table: int, count: int, names: int) -> None:
        """Headers stay plain tuples, because a C++ object has thousands and few are used."""
        layout = struct.Struct("<II16xQQII16x" if self._wide else "<II8xIIII8x")
        first = layout.unpack(cut(self.data, table, layout.size))  # holds the counts that outgrow the header
        self._headers = list(layout.iter_unpack(cut(self.data, table, (count or first[3]) * layout.size)))
        self._names = cut(self.data, *self._headers[first[4] if names == _EXTENDED else names][2:4])
        # NVIDIA has its own types for sections with no bytes.
        ends = [row[2] + row[3] for row in self._headers[1:] if row[1] != NOBITS and row[1] < _VENDOR_TYPES]
        require(self.data, 0, max(ends, default=0))

    def _section(self, header: tuple[int, ...]) -> ElfSection:
        return ElfSection(string_at(self._names, header[0]), *header[1:])

    @property
    def sections(self) -> list[ElfSection]:
        return list(map(self._section, self._headers))

    def of_type(self, kind: int) -> list[ElfSection]:
        return [self._section(header) for header in self._headers if header[1] == kind]

    def content(self, section: ElfSection) -> bytes:
        return b"" if section.type == NOBITS else cut(self.data, section.offset, section.size)

    def _table(self, kind: int) -> tuple[bytes, bytes]:
        """The first section of a kind and the strings that it links to; empty if there is none."""
        for section in self.of_type(kind):
            return self.content(section), self.content(self._section(self._headers[section.link]))
        return b"", b""

    def _rows(self, table: bytes) -> Iterator[tuple[int, ...]]:
        """Name offset, info, other, section and size of each symbol."""
        if self._wide:
            return struct.iter_unpack("<IBBH8xQ", table)
        return ((name, *rest, size) for name, size, *rest in struct.iter_unpack("<I4xIBBH", table))

    def functions(self) -> Iterator[Function]:
        table, strings = self._table(SYMTAB if self.of_type(SYMTAB) else DYNSYM)
        for number, (name, info, other, section, size) in enumerate(self._rows(table)):
            if info & 15 == _FUNCTION and section != _UNDEFINED:
                yield Function(string_at(strings, name), number, size, other)

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """Owner, type and content."""
        for section in self.of_type(NOTE):
            content, at = self.content(section), 0
            while at + 12 <= len(content):
                owner_size, size, kind = struct.unpack_from("<III", content, at)
                start = at + 12 + (owner_size + 3 & ~3)
                yield content[at + 12 : start].rstrip(b"\0"), kind, cut(content, start, size)
                at = start + (size + 3 & ~3)

    def symbols(self) -> Symbols:
        return self._object_symbols() if self.type == _RELOCATABLE else self._linked_symbols()

    def _comdat_sections(self) -> set[int]:
        groups = (self.data[row[2] : row[2] + row[3]] for row in self._headers if row[1] == GROUP)
        members = b"".join([group[4:] for group in groups if group[0] & 1])
        return set(struct.unpack(f"<{len(members) // 4}I", members))

    def _object_symbols(self) -> Symbols:
        found = Symbols("elf", "object", lto=b".gnu.lto_" in self._names or b".llvm.lto" in self._names)
        comdat = self._comdat_sections()
        extended = b"".join(map(self.content, self.of_type(SYMTAB_SHNDX)))
        table, strings = self._table(SYMTAB)
        for number, (name, info, other, section, _) in enumerate(self._rows(table)):
            if info >> 4 == _LOCAL:
                continue
            if section in (_COMMON, _LARGE_COMMON):
                binding: Binding = "common"
            elif (struct.unpack_from("<I", extended, 4 * number)[0] if section == _EXTENDED else section) in comdat:
                binding = "comdat"
            else:
                binding = _binding(info)
            side = found.needed if section == _UNDEFINED else found.defined
            side[string_at(strings, name)] = _symbol(binding, other & 3, section != _UNDEFINED)
        return found

    def _linked_symbols(self) -> Symbols:
        found = Symbols("elf", "executable" if self.type == _EXECUTABLE else "shared")
        found.machine = self.machine
        self._read_dynamic(found)
        own, wanted = dict(self._defined_versions()), dict(self._wanted_versions())
        found.versions, found.required_versions = set(own.values()), list(wanted.values())
        versions, _ = self._table(VERSYM)
        table, strings = self._table(DYNSYM)
        for number, (name, info, other, section, _) in enumerate(self._rows(table)):
            if info >> 4 == _LOCAL:
                continue
            version = int.from_bytes(versions[2 * number : 2 * number + 2], "little") & 0x7FFF
            origin = wanted.get(version, ())  # on a definition, this marks an executable's copy of a library's data
            defined = section != _UNDEFINED and not origin
            side, text = found.defined if defined else found.needed, string_at(strings, name)
            side[text] = _symbol(_binding(info), other & 3, defined, *origin)
            if defined and version > 1 and version in own:  # number 1 is the library itself
                found.versions_of.setdefault(text, []).append(own[version])
        return found

    def _read_dynamic(self, found: Symbols) -> None:
        table, strings = self._table(DYNAMIC)
        for tag, value in struct.iter_unpack("<QQ" if self._wide else "<II", table):
            if tag == _NEEDED:
                found.libraries.append(string_at(strings, value))
            elif tag == _SONAME:
                found.soname = string_at(strings, value)
            elif tag == _RUNPATH or (tag == _RPATH and not found.has_runpath):
                found.search_path, found.has_runpath = string_at(strings, value).split(":"), tag == _RUNPATH
            elif tag == _FLAGS_1 and value & _PIE:
                found.kind = "executable"

    def _defined_versions(self) -> Iterator[tuple[int, str]]:
        table, strings = self._table(VERDEF)
        for at, (number, first) in _chain(table, 0, "<4xH6xII"):
            yield number, string_at(strings, struct.unpack_from("<I", table, at + first)[0])

    def _wanted_versions(self) -> Iterator[tuple[int, tuple[str, str]]]:
        table, strings = self._table(VERNEED)
        for at, (library, first) in _chain(table, 0, "<4xIII"):
            for _, (number, name) in _chain(table, at + first, "<6xHII"):
                yield number, (string_at(strings, name), string_at(strings, library))


def _chain(table: bytes, at: int, layout: str) -> Iterator[tuple[int, list[int]]]:
    """Records whose last field is the distance to the next."""
    while table:
        *fields, step = struct.unpack_from(layout, table, at)
        yield at, fields
        if not step:
            return
        at += step


def _binding(info: int) -> Binding:
    return "weak" if info >> 4 in (_WEAK, _UNIQUE) else "strong"


@functools.cache
def _symbol(
    binding: Binding, visibility: int, defined: bool, version: str | None = None, library: str | None = None
) -> Symbol:
    hidden = visibility in (1, 2)
    return Symbol(binding, hidden, defined and not hidden, version, library)
