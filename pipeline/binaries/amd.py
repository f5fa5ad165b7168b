"""AMD device code: offload bundles, and the kernels in their code objects."""

import re
import struct
from collections.abc import Iterator

import msgspec

from pipeline.binaries import elf, gfx
from pipeline.binaries.compression import decompress
from pipeline.binaries.model import Corrupt, Data, as_corrupt, cut, records, string_at
from pipeline.binaries.names import demangle
from pipeline.record.audit import Kernel

MACHINE = 224
BUNDLE, COMPRESSED_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
PACKAGE = b"\x10\xff\x10\xad"
_COMPRESSED_HEADERS = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_METADATA_NOTE = (b"AMDGPU", 32)
_TARGET = re.compile(rf"(?:gfx\d+(?:-\d+)?-generic|gfx[0-9a-f]+)(?:{gfx.FEATURE})*|amdgcnspirv")

DeviceCode = tuple[str, list[Kernel]]  # a target with its features, such as gfx90a:xnack-, and its kernels


class _KernelNote(msgspec.Struct, rename=lambda name: f".{name}"):
    name: str
    symbol: str = ""
    vgpr_count: int = 0
    sgpr_count: int = 0
    agpr_count: int = 0
    private_segment_fixed_size: int = 0
    group_segment_fixed_size: int = 0
    vgpr_spill_count: int = 0
    sgpr_spill_count: int = 0
    wavefront_size: int = 64
    max_flat_workgroup_size: int = 1024


class _Note(msgspec.Struct, rename=lambda name: f"amdhsa.{name}"):
    kernels: list[_KernelNote] = []
    target: str = ""


def target_in(text: str) -> str | None:
    """The target in a bundle's id or a triple; None for the host's."""
    found = _TARGET.search(text)
    return found[0] if found else None


def bundles(data: Data, start: int, size: int) -> Iterator[DeviceCode]:
    """The linker puts each object's bundle after the last, with zeros between."""
    for entries in records(data, start, start + size, _bundle):
        for name, content in entries:
            if (target := target_in(name)) and content:
                yield code_object(content, target)


def _bundle(data: Data, at: int, end: int) -> tuple[list[tuple[str, bytes]], int]:
    if data[at : at + 4] == COMPRESSED_BUNDLE:
        content, after = _decompressed(data, at, end)
        return _plain_bundle(content, 0)[0], after
    return _package(data, at) if data[at : at + 4] == PACKAGE else _plain_bundle(data, at)


def _decompressed(data: Data, at: int, end: int) -> tuple[bytes, int]:
    version, method = struct.unpack("<4xHH", cut(data, at, 8))
    if version not in _COMPRESSED_HEADERS or method > 1:
        raise Corrupt(f"its compressed offload bundle has version {version} and method {method}, which are unknown")
    header = _COMPRESSED_HEADERS[version]
    *total, size = header.unpack(cut(data, at, header.size))
    packed = cut(data, at + header.size, (total[0] if total else end - at) - header.size)
    content, used = decompress("zstd" if method else "zlib", packed, size)
    return content, at + header.size + (len(packed) if total else used)


def _plain_bundle(data: Data, start: int) -> tuple[list[tuple[str, bytes]], int]:
    if data[start : start + len(BUNDLE)] != BUNDLE:
        raise Corrupt(f"there is no offload bundle at byte {start:,}")
    entries, at, end = [], start + len(BUNDLE) + 8, 0
    for _ in range(int.from_bytes(cut(data, at - 8, 8), "little")):
        offset, size, name_size = struct.unpack("<QQQ", cut(data, at, 24))
        entries.append((cut(data, at + 24, name_size).decode(errors="replace"), cut(data, start + offset, size)))
        at += 24 + name_size
        end = max(end, start + offset + size)
    return entries, max(at, end)


def _package(data: Data, start: int) -> tuple[list[tuple[str, bytes]], int]:
    """LLVM's offload package, which clang's newer driver writes. Version 1 holds one image, and version 2 several."""
    version, size, table, count = struct.unpack("<4xIQQQ", cut(data, start, 32))
    if version not in (1, 2):
        raise Corrupt(f"its offload package has version {version}, which is unknown")
    package, entries = cut(data, start, size), []
    rows = struct.iter_unpack("<8xQQQQ", cut(package, table, 40 * (count if version == 2 else 1)))
    for strings, string_count, image, image_size in rows:
        entries.append((_package_arch(package, version, strings, string_count), cut(package, image, image_size)))
    return entries, start + size


def _package_arch(package: bytes, version: int, at: int, count: int) -> str:
    """Version 2 gives each value a size, in place of a terminating zero."""
    row = struct.Struct("<QQQ" if version == 2 else "<QQ")
    for key, value, *size in row.iter_unpack(cut(package, at, row.size * count)):
        if string_at(package, key) == "arch":
            return cut(package, value, size[0]).decode(errors="replace") if size else string_at(package, value)
    return ""


def code_object(data: Data, target: str | None = None) -> DeviceCode:
    if target and data[:4] != elf.MAGIC:  # bitcode or SPIR-V, which lists no kernels
        return target, []
    file = elf.Elf(data)
    with as_corrupt("the metadata of its kernels", msgspec.DecodeError):
        notes = [msgspec.msgpack.decode(note[2], type=_Note) for note in file.notes() if note[:2] == _METADATA_NOTE]
    target = target or target_in(" ".join(note.target for note in notes))
    target = target or gfx.BY_ELF_FLAGS.get(file.flags & 0xFF, f"amdgcn-{file.flags & 0xFF:#x}")
    sizes = {function.name: function.size for function in file.functions()}
    return target, [_kernel(kernel, target, sizes) for note in notes for kernel in note.kernels]


def _kernel(note: _KernelNote, target: str, sizes: dict[str, int]) -> Kernel:
    return Kernel(
        name=demangle(note.name),
        target=gfx.plain(target),
        features=gfx.features(target),
        vgprs=note.vgpr_count,
        sgprs=note.sgpr_count,
        scratch_bytes=note.private_segment_fixed_size,
        code_bytes=sizes.get(note.symbol.removesuffix(".kd"), 0),
        agprs=note.agpr_count,
        lds_bytes=note.group_segment_fixed_size,
        vgpr_spills=note.vgpr_spill_count,
        sgpr_spills=note.sgpr_spill_count,
        occupancy=gfx.occupancy(
            gfx.plain(target),
            vgprs=note.vgpr_count,
            sgprs=note.sgpr_count,
            lds_bytes=note.group_segment_fixed_size,
            wave_size=note.wavefront_size,
            group_size=note.max_flat_workgroup_size,
        ),
    )
