"""Decompression of device code, never past the size that its header declares."""

import zlib
from typing import Literal

from pipeline.binaries.model import Corrupt, as_corrupt
from pipeline.errors import MachineError
from pipeline.zstd import zstd

MAX_BYTES = 4 << 30
COMPRESSED_CODE = "its compressed device code"
Method = Literal["zlib", "zstd", "lz4"]


def decompress(method: Method, packed: bytes, size: int) -> tuple[bytes, int]:
    """The content, and how many bytes of `packed` it took."""
    if size > MAX_BYTES:
        raise Corrupt(f"its device code would unpack to {size:,} bytes, past the limit of {MAX_BYTES >> 30} GiB")
    content, used = _lz4(packed, size) if method == "lz4" else _stream(method, packed, size)
    if len(content) != size:
        raise Corrupt(f"{COMPRESSED_CODE} does not have the {size:,} bytes that its header declares")
    return content, used


def _stream(method: Method, packed: bytes, size: int) -> tuple[bytes, int]:
    stream = zlib.decompressobj() if method == "zlib" else zstd.ZstdDecompressor()
    with as_corrupt(COMPRESSED_CODE, zlib.error, zstd.ZstdError):
        return stream.decompress(packed, size + 1), len(packed) - len(stream.unused_data)


def _lz4(packed: bytes, size: int) -> tuple[bytes, int]:
    try:
        import lz4.block
    except ImportError as error:  # it is not installed on a Python for which it may have no wheel
        raise MachineError(
            "this NVIDIA device code is compressed with LZ4; run 'pip install lz4' to read it"
        ) from error
    with as_corrupt(COMPRESSED_CODE, lz4.block.LZ4BlockError):
        return lz4.block.decompress(packed, uncompressed_size=size), len(packed)
