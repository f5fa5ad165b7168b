"""Decompression of device code, never past the size that its header declares."""

import zlib
from typing import Literal

from pipeline.binaries.model import Corrupt
from pipeline.errors import MachineError
from pipeline.zstd import zstd

MAX_BYTES = 4 << 30
Method = Literal["zlib", "zstd", "lz4"]


def decompress(method: Method, packed: bytes, size: int) -> tuple[bytes, int]:
    """The content, and how many bytes of `packed` it took."""
    if size > MAX_BYTES:
        raise Corrupt(f"its device code would unpack to {size:,} bytes, past the limit of {MAX_BYTES >> 30} GiB")
    content, used = _lz4(packed, size) if method == "lz4" else _stream(method, packed, size)
    if len(content) != size:
        raise Corrupt(f"its compressed device code does not have the {size:,} bytes that its header declares")
    return content, used


def _stream(method: Method, packed: bytes, size: int) -> tuple[bytes, int]:
    stream = zlib.decompressobj() if method == "zlib" else zstd.ZstdDecompressor()
    try:
        return stream.decompress(packed, size + 1), len(packed) - len(stream.unused_data)
    except (zlib.error, zstd.ZstdError) as error:
        raise Corrupt(f"its compressed device code is damaged ({error})") from error


def _lz4(packed: bytes, size: int) -> tuple[bytes, int]:
    try:
        import lz4.block
    except ImportError as error:  # it is not installed on a Python for which it may have no wheel
        raise MachineError(
            "this NVIDIA device code is compressed with LZ4; run 'pip install lz4' to read it"
        ) from error
    try:
        return lz4.block.decompress(packed, uncompressed_size=size), len(packed)
    except lz4.block.LZ4BlockError as error:
        raise Corrupt(f"its compressed device code is damaged ({error})") from error
