"""What a linker and the audit see in an object."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.binaries import device, elf
from pipeline.binaries.model import Data, Symbol, string_at
from pipeline.binaries.symbols import opened, parse_symbols
from pipeline.errors import BadInput
from pipeline.record.inventory import ObjectSymbols

_X86_64 = {"elf": (18, b"\x3e\0"), "coff": (0, b"\x64\x86")}
_BIG_X86_64 = b"\0\0\xff\xff\x02\0\x64\x86"
_MOST_COFF_SECTIONS = 65000
_ELF_TYPES = {1: "data", 6: "tls"}
_PROTECTED = 3


def shape_of(path: Path) -> ObjectSymbols[str] | None:
    """None if its symbols do not tell how it links: compiler IR, another processor, or no object at all."""
    try:
        with opened(path) as data:
            return _shape(data, path.parent)
    except BadInput:
        return None


def each_symbol(groups: Mapping[str, list[str]]) -> Iterator[tuple[str, str]]:
    """The name and traits of each symbol in an object's `defined` or `needed`."""
    return ((name, traits) for traits, names in groups.items() for name in names)


def _shape(data: Data, folder: Path) -> ObjectSymbols[str] | None:
    symbols = parse_symbols(data, folder)
    if symbols.lto or symbols.format not in ("elf", "coff"):
        return None
    at, machine = _X86_64[symbols.format]
    if data[at : at + 2] != machine and data[:8] != _BIG_X86_64:
        return None
    if symbols.format == "coff" and len(symbols.defined) > _MOST_COFF_SECTIONS:
        return None
    more = _elf_traits(data) if symbols.format == "elf" else {}
    kernels: dict[str, list[str]] = defaultdict(list)
    for target, found in device.device_code(data, folder):
        kernels[target] += (kernel.name for kernel in found)
    return ObjectSymbols(
        format="elf" if symbols.format == "elf" else "coff",
        defined=_grouped(symbols.defined, more),
        needed=_grouped(symbols.needed, more),
        directives=symbols.directives,
        kernels=dict(kernels),
    )


def _grouped(symbols: Mapping[str, Symbol], more: Mapping[str, str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name, symbol in symbols.items():
        groups[symbol.binding + " hidden" * symbol.hidden + more.get(name, "")].append(name)
    return dict(groups)


def _elf_traits(data: Data) -> dict[str, str]:
    """A linker refuses to mix thread-local symbols with others, and treats data and protected ones specially."""
    file, traits = elf.Elf(data), {}
    for table in file.of_type(elf.SYMTAB):
        strings = file.content(file.sections[table.link])
        for name, info, other in struct.iter_unpack("<IBB18x", file.content(table)[24 * table.info :]):
            if words := [*filter(None, [_ELF_TYPES.get(info & 15)]), *["protected"] * (other & 3 == _PROTECTED)]:
                traits[string_at(strings, name)] = " " + " ".join(words)
    return traits
