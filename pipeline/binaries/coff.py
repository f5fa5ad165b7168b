"""Sections and symbols of Windows objects, DLLs and programs."""

import itertools
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.binaries.model import Corrupt, Data, Symbol, Symbols, cut, require, string_at
from pipeline.binaries.names import IMPORT_PREFIX

_MACHINES = (b"\x64\x86", b"\x4c\x01", b"\x64\xaa", b"\x41\xa6")  # x64, x86, ARM64, ARM64EC
_ANONYMOUS = b"\0\0\xff\xff"  # begins import stubs, /bigobj objects and /GL objects
_BIGOBJ = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
_EXTERNAL, _STATIC, _WEAK_EXTERNAL = 2, 3, 105
_COMDAT, _NO_DUPLICATES = 0x1000, 1
_DLL = 0x2000
_EXPORTS, _IMPORTS, _DELAYED_IMPORTS = 0, 1, 13
_STRONG, _WEAK, _COMMON, _SHARED = Symbol(), Symbol("weak"), Symbol("common"), Symbol("comdat")
_EXPORTED = Symbol(exported=True)


class CoffSection(NamedTuple):
    name: str
    address: int
    offset: int
    size: int
    flags: int


def is_object(head: bytes) -> bool:
    """COFF has no magic number, so this checks for a known machine, no optional header and a section name."""
    if head.startswith(_ANONYMOUS):
        return head[6:8] in _MACHINES
    return head[:2] in _MACHINES and head[16:18] == b"\0\0" and re.match(rb"[./\w][!-~]", head[20:22]) is not None


def is_image(head: bytes) -> bool:
    return head.startswith(b"MZ") and head[int.from_bytes(head[60:64], "little") :].startswith(b"PE\0\0")


def object_symbols(data: Data) -> Symbols:
    if data[:6] == _ANONYMOUS + b"\0\0":
        return _import_stub(data)
    return Object(data).symbols() if has_sections(data) else Symbols("coff", "object", lto=True)


def has_sections(data: Data) -> bool:
    return data[:4] != _ANONYMOUS or data[12:28] == _BIGOBJ


def _import_stub(data: Data) -> Symbols:
    size, flags = struct.unpack_from("<I2xH", data, 12)
    name, library, *_ = cut(data, 20, size).decode(errors="replace").split("\0")
    names = [IMPORT_PREFIX + name] if flags & 3 == 1 else [IMPORT_PREFIX + name, name]  # data has no thunk
    return Symbols("coff", "object", defined=dict.fromkeys(names, Symbol(library=library)))


def _sections(data: Data, at: int, count: int, strings: bytes = b"") -> list[CoffSection]:
    sections = []
    for raw, used, address, size, offset, flags in struct.iter_unpack("<8sIIII12xI", cut(data, at, 40 * count)):
        name = raw.rstrip(b"\0").decode(errors="replace")
        if strings and name.startswith("/") and name[1:].isdigit():
            name = string_at(strings, int(name[1:]))
        size = min(size, used or size) if offset else 0
        require(data, offset, size)
        sections.append(CoffSection(name, address, offset, size, flags))
    return sections


class Object:
    def __init__(self, data: Data) -> None:
        self.data = data
        big = data[:4] == _ANONYMOUS
        header = struct.Struct("<44xIII" if big else "<2xH4xII4x")
        self._row = struct.Struct("<8sIi2xBB" if big else "<8sIH2xBB")
        section_count, table, count = header.unpack(cut(data, 0, header.size))
        self._table = cut(data, table, count * self._row.size)
        end = table + len(self._table)
        self._strings = cut(data, end, int.from_bytes(cut(data, end, 4), "little")) if table else b""
        self.sections = _sections(data, header.size, section_count, self._strings)

    def symbols(self) -> Symbols:
        found = Symbols("coff", "object", lto=any(s.name.startswith(".gnu.lto_") for s in self.sections))
        shared: set[int] = set()  # sections of which the linker keeps any one copy
        rows = enumerate(self._row.iter_unpack(self._table), 1)
        for following, (raw, value, section, storage, extras) in rows:
            if storage == _EXTERNAL and section:
                found.defined[self._name(raw)] = _SHARED if section in shared else _STRONG
            elif storage == _EXTERNAL:
                (found.defined if value else found.needed)[self._name(raw)] = _COMMON if value else _STRONG
            elif storage == _WEAK_EXTERNAL:  # it always has a fallback
                found.defined[self._name(raw)] = _WEAK
            elif storage == _STATIC and extras and self._is_shared(section, following):
                shared.add(section)
            for _ in range(extras):
                next(rows, None)
        self._read_directives(found)
        return found

    def _is_shared(self, section: int, record: int) -> bool:
        """/Gy makes every function a COMDAT, but one that allows no duplicate."""
        return (
            0 < section <= len(self.sections)
            and bool(self.sections[section - 1].flags & _COMDAT)
            and self._table[record * self._row.size + 14] != _NO_DUPLICATES
        )

    def _name(self, raw: bytes) -> str:
        if raw.startswith(b"\0\0\0\0"):
            return string_at(self._strings, int.from_bytes(raw[4:], "little"))
        return raw.rstrip(b"\0").decode(errors="replace")

    def _read_directives(self, found: Symbols) -> None:
        text = b" ".join(cut(self.data, s.offset, s.size) for s in self.sections if s.name == ".drectve")
        words = re.findall(r'(?:[^\s"\0]|"[^"]*")+', text.decode("utf-8-sig", errors="replace"))
        found.directives = [word.replace('"', "") for word in words]
        for directive in found.directives:
            option, _, value = directive[1:].partition(":")
            name = value.partition(",")[0]
            if option.lower() == "defaultlib":
                found.libraries.append(value)
            elif option.lower() == "export" and name in found.defined:
                found.defined[name] = found.defined[name]._replace(exported=True)


class PeImage:
    def __init__(self, data: Data) -> None:
        self.data = data
        start = int.from_bytes(data[60:64], "little")
        count, optional_size, self._flags = struct.unpack("<6xH12xHH", cut(data, start, 24))
        optional = cut(data, start + 24, optional_size)
        self._wide = optional.startswith(b"\x0b\x02")
        self._directories = [row[0] for row in struct.iter_unpack("<I4x", optional[112 if self._wide else 96 :])]
        self.sections = _sections(data, start + 24 + optional_size, count)

    def _offset(self, address: int) -> int:
        for section in self.sections:
            if 0 <= address - section.address < section.size:
                return section.offset + address - section.address
        raise Corrupt(f"address {address:#x} is in no section")

    def _string(self, address: int) -> str:
        return string_at(self.data, self._offset(address))

    def _directory(self, number: int) -> int:
        return self._directories[number] if number < len(self._directories) else 0

    def _records(self, address: int, layout: str) -> Iterator[tuple[int, ...]]:
        """Up to the first record of zeros."""
        offsets = itertools.count(self._offset(address), struct.calcsize(layout)) if address else ()
        return itertools.takewhile(any, (struct.unpack_from(layout, self.data, at) for at in offsets))

    def symbols(self) -> Symbols:
        """An import by ordinal is named `library#ordinal`; an export by ordinal alone is not listed."""
        found = Symbols("coff", "shared" if self._flags & _DLL else "executable")
        self._read_exports(found)
        imports = [
            (name, first or second) for first, name, second in self._records(self._directory(_IMPORTS), "<I8xII")
        ]
        for name, table in [*imports, *self._records(self._directory(_DELAYED_IMPORTS), "<4xI8xI12x")]:
            library = self._string(name)
            found.libraries.append(library)
            symbol = Symbol(library=library)
            for (entry,) in self._records(table, "<q" if self._wide else "<i"):
                found.needed[f"{library}#{entry & 0xFFFF}" if entry < 0 else self._string(entry + 2)] = symbol
        return found

    def _read_exports(self, found: Symbols) -> None:
        if not self._directory(_EXPORTS):
            return
        name, count, names = struct.unpack_from("<12xI8xI4xI", self.data, self._offset(self._directory(_EXPORTS)))
        found.soname = self._string(name)
        table = cut(self.data, self._offset(names), 4 * count) if count else b""
        found.defined = {self._string(address): _EXPORTED for (address,) in struct.iter_unpack("<I", table)}
