"""Writes x86-64 objects that have the symbols of real ones and none of their code."""

import re
import struct

from pipeline.inventory.object_symbols import each_symbol
from pipeline.record.inventory import ObjectSymbols
from pipeline.store.digests import digest

MARK = re.compile(rb"device code:[0-9a-f]{20}")
SHARED = ("weak", "comdat")  # bindings with which several objects may define one symbol
_TRAP = b"\xcc" * 8  # whatever runs a stub stops at once
_LOAD = b"\x48\x8b\x05\0\0\0\0"  # mov symbol(%rip), %rax: the form in which a linker expects these relocations
_ABSOLUTE, _THROUGH_GOT, _THREAD_OFFSET = 1, 9, 22
_TEXT, _DATA, _THREAD_DATA, _USES, _ANCHOR, _SYMBOLS, _STRINGS = 1, 2, 3, 4, 6, 10, 11
_ELF_COMMON = 0xFFF2
_CODE, _COMDAT, _DIRECTIVES = 0x60500020, 0x1000, 0x00100A00
_MANY_RELOCATIONS = 0x01000000


def stub(shape: ObjectSymbols[str], *, anchored: bool) -> bytes:
    """With `--gc-sections`, a linker keeps every reference of an `anchored` one, and none of another."""
    return _elf(shape, anchored) if shape.format == "elf" else _coff(shape)


def mark_of(shape: ObjectSymbols[str]) -> bytes:
    """A stub has this in place of device code, so that a linked file shows whose kernels it would hold."""
    return b"device code:" + digest(shape.kernels)[:20].encode() if shape.kernels else b""


class _StringTable:
    def __init__(self, start: bytes) -> None:
        self.data = bytearray(start)

    def add(self, text: str) -> int:
        at = len(self.data)
        self.data += text.encode() + b"\0"
        return at


def _elf_symbol(name: int, traits: str, *, defined: bool) -> bytes:
    kind, section = (6, _THREAD_DATA) if "tls" in traits else (1, _DATA) if "data" in traits else (2, _TEXT)
    binding = 2 if traits.startswith(SHARED) else 1
    visibility = 2 if "hidden" in traits else 3 if "protected" in traits else 0
    if not defined:
        return struct.pack("<IBBHQQ", name, binding << 4 | (kind if "tls" in traits else 0), visibility, 0, 0, 0)
    section, value = (_ELF_COMMON, 8) if traits.startswith("common") else (section, 0)
    return struct.pack("<IBBHQQ", name, binding << 4 | kind, visibility, section, value, 8)


def _elf(shape: ObjectSymbols[str], anchored: bool) -> bytes:
    strings, uses = _StringTable(b"\0"), list[bytes]()
    symbols = [bytes(24), struct.pack("<IBBHQQ", 0, 3, 0, _USES, 0, 0)]
    for name, traits in each_symbol(shape.needed):
        if name != "_GLOBAL_OFFSET_TABLE_":
            kind = _THREAD_OFFSET if "tls" in traits else _THROUGH_GOT
            uses.append(struct.pack("<QIIq", len(_TRAP) + len(_LOAD) * len(uses) + 3, kind, len(symbols), -4))
            symbols.append(_elf_symbol(strings.add(name), traits, defined=False))
    symbols += (_elf_symbol(strings.add(name), traits, defined=True) for name, traits in each_symbol(shape.defined))
    mark, has_threads = mark_of(shape), any("tls" in traits for traits in shape.defined)
    # Name, type, flags, link, info, size of an entry, content.
    sections = [
        (".text", 1, 6, 0, 0, 0, _TRAP),
        (".data", 1, 3, 0, 0, 0, bytes(8)),
        (".tdata", 1, 0x403, 0, 0, 0, bytes(8)) if has_threads else (".bss", 8, 3, 0, 0, 0, b""),
        (".text.uses", 1, 6, 0, 0, 0, _TRAP + _LOAD * len(uses)),
        (".rela.text.uses", 4, 0x40, _SYMBOLS, _USES, 24, b"".join(uses)),
        (".fini_array", 15, 3, 0, 0, 8, bytes(8 * anchored)),
        (".rela.fini_array", 4, 0x40, _SYMBOLS, _ANCHOR, 24, struct.pack("<QIIq", 0, _ABSOLUTE, 1, 0) * anchored),
        (".note.GNU-stack", 1, 0, 0, 0, 0, b""),
        (".note.kernels", 7, 2, 0, 0, 0, struct.pack("<III4s", 4, len(mark), 1, b"pre") + mark if mark else b""),
        (".symtab", 2, 0, _STRINGS, 2, 24, b"".join(symbols)),
    ]
    names = [strings.add(name) for name in (*(section[0] for section in sections), ".strtab")]
    sections.append((".strtab", 3, 0, 0, 0, 0, bytes(strings.data)))
    body, table = bytearray(), bytearray(64)
    for at, (_, kind, flags, link, info, entry, content) in zip(names, sections, strict=True):
        table += struct.pack("<IIQQQQIIQQ", at, kind, flags, 0, 64 + len(body), len(content), link, info, 8, entry)
        body += content + bytes(-len(content) % 8)
    fields = (1, 62, 1, 64 + len(body), 64, 64, len(sections) + 1, _STRINGS)
    return struct.pack("<7s9xHHI16xQ4xH4xHHH", b"\x7fELF\x02\x01\x01", *fields) + body + table


def _coff(shape: ObjectSymbols[str]) -> bytes:
    strings, symbols = _StringTable(bytes(4)), list[bytes]()

    def add(name: str, section: int, value: int = 0) -> None:
        symbols.append(struct.pack("<4xIIHHBB", strings.add(name), value, section, 0, 2, 0))

    for name, _ in each_symbol(shape.needed):
        add(name, 0)
    uses = [struct.pack("<IIH", len(_TRAP) + 4 * number, number, 4) for number in range(len(symbols))]
    directives = " ".join(f'"{word}"' for word in shape.directives).encode()
    code = _TRAP + bytes(4 * len(uses)) + mark_of(shape)
    sections = [(b".text", _CODE, code, uses), (b".drectve", _DIRECTIVES, directives, [])]
    for name, traits in each_symbol(shape.defined):
        if traits.startswith(SHARED):  # a section of its own, of which the linker keeps any one copy
            sections.append((b".text", _CODE | _COMDAT, _TRAP, []))
            symbols.append(struct.pack("<8sIHHBB", b".text", 0, len(sections), 0, 3, 1))
            symbols.append(struct.pack("<I10xB3x", len(_TRAP), 2))
            add(name, len(sections))
        else:
            add(name, *((0, 8) if traits.startswith("common") else (1, 0)))
    start, body, table = 20 + 40 * len(sections), bytearray(), bytearray()
    for title, flags, content, relocations in sections:
        if len(relocations) >= 0xFFFF:
            flags, relocations = flags | _MANY_RELOCATIONS, [struct.pack("<I6x", len(relocations) + 1), *relocations]
        at, count = start + len(body), min(len(relocations), 0xFFFF)
        table += struct.pack("<8s8xIII4xH2xI", title, len(content), at, count and at + len(content), count, flags)
        body += content + b"".join(relocations)
    strings.data[:4] = struct.pack("<I", len(strings.data))
    header = struct.pack("<HH4xII4x", 0x8664, len(sections), start + len(body), len(symbols))
    return header + table + body + b"".join(symbols) + strings.data
