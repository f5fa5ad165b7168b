"""Split libraries: ROCm's kpack tool moves their device code into archives, usually one for each target."""

import struct
from collections.abc import Iterator
from typing import Literal

import msgspec

from pipeline.binaries import amd
from pipeline.binaries.compression import COMPRESSED_CODE, decompress
from pipeline.binaries.model import Corrupt, Data, as_corrupt, cut
from pipeline.zstd import zstd

SECTIONS = (".rocm_kpack_ref", ".kpackrf")  # in ELF and in PE
ANY_TARGET = "@GFXARCH@"


class Reference(msgspec.Struct):
    kernel_name: str  # the library's key in an archive
    kpack_search_paths: list[str]  # relative to the library


class _Blob(msgspec.Struct):
    offset: int
    size: int


class _TocEntry(msgspec.Struct):
    ordinal: int
    original_size: int | None = None


class _Contents(msgspec.Struct):
    toc: dict[str, dict[str, _TocEntry]]  # by `library#bundle`, then by target
    compression_scheme: Literal["none", "zstd-per-kernel"] = "none"
    blobs: list[_Blob] = []
    zstd_offset: int = 0


def is_archive(head: bytes) -> bool:
    return head.startswith(b"KPAK") and head[5:8] == b"\0\0\0"


def reference(section: bytes) -> Reference:
    with as_corrupt("its kpack metadata", msgspec.DecodeError):
        return msgspec.msgpack.decode(section.rstrip(b"\0"), type=Reference)  # the section may be padded


def device_code(data: Data, libraries: set[str] | None = None) -> Iterator[tuple[str, amd.DeviceCode]]:
    """The code in an archive, with the key of its library. `libraries` selects some keys."""
    version, start = struct.unpack("<4xIQ", cut(data, 0, 16))
    if version != 1:
        raise Corrupt(f"it is a kpack archive of version {version}, which is unknown")
    with as_corrupt("its kpack metadata", msgspec.DecodeError):
        contents = msgspec.msgpack.decode(cut(data, start, len(data) - start), type=_Contents)
    compressed = contents.compression_scheme != "none"
    blobs = list(_frames(data, contents.zstd_offset)) if compressed else contents.blobs
    for key, entries in contents.toc.items():
        library = key.partition("#")[0]
        for name, entry in entries.items() if libraries is None or library in libraries else ():
            code = cut(data, blobs[entry.ordinal].offset, blobs[entry.ordinal].size)
            code = _unpacked(code, entry.original_size) if compressed else code
            if code.startswith((amd.BUNDLE, amd.COMPRESSED_BUNDLE)):
                yield from ((library, found) for found in amd.bundles(code, 0, len(code)))
            elif target := amd.target_in(name):
                yield library, amd.code_object(code, target)


def _frames(data: Data, at: int) -> Iterator[_Blob]:
    """A count, then each zstd frame after its size."""
    (count,), at = struct.unpack("<I", cut(data, at, 4)), at + 4
    for _ in range(count):
        (size,) = struct.unpack("<I", cut(data, at, 4))
        yield _Blob(at + 4, size)
        at += 4 + size


def _unpacked(frame: bytes, size: int | None) -> bytes:
    with as_corrupt(COMPRESSED_CODE, zstd.ZstdError):
        return decompress("zstd", frame, size or zstd.get_frame_info(frame).decompressed_size or 0)[0]
