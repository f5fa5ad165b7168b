"""A cell's results in one run, packed into an array that is indexed by the id of the test or kernel.

Ninety nights of PyTorch hold 40 million results, which would take about a gigabyte as rows. Zero means no result.
"""

import re
import sqlite3
from bisect import bisect
from collections.abc import Sequence
from operator import itemgetter

from pipeline.zstd import zstd

STATES, SECONDS = "states", "seconds"
LETTERS = {"pass": "p", "fail": "f", "skip": "s", "xfail": "x", "flaky": "k"}
KERNEL_MEASURES = ("vgprs", "sgprs", "scratch_bytes")  # each is stored as one more than its value
KERNEL_WIDTH = 4  # bytes, little-endian
_TIME_STEP = 1.065  # one byte then spans 1 ms to 2.5 hours
_TIME_BOUNDS = [(_TIME_STEP ** (step + 0.5) - 1) / 1000 for step in range(254)]  # halfway between two codes


def time_code(seconds: float) -> int:
    return 1 + bisect(_TIME_BOUNDS, seconds)


def code_seconds(code: int) -> float:
    return round((_TIME_STEP ** (code - 1) - 1) / 1000, 4)


def write_vector(db: sqlite3.Connection, cell: int, run: int, kind: str, vector: bytearray) -> None:
    db.execute("INSERT INTO vectors VALUES (?, ?, ?, ?)", (cell, run, kind, zstd.compress(vector)))


def read_vectors(db: sqlite3.Connection, cell: int, kind: str, runs: Sequence[int]) -> list[bytes]:
    """One for each run, all of the same length."""
    stored = dict(db.execute("SELECT run, data FROM vectors WHERE cell = ? AND kind = ?", (cell, kind)))
    try:
        vectors = [zstd.decompress(stored[run]) if run in stored else b"" for run in runs]
    except (zstd.ZstdError, TypeError) as error:
        raise sqlite3.DatabaseError(f"its results cannot be unpacked ({error})") from error
    length = max(map(len, vectors), default=0)
    return [vector.ljust(length, b"\0") for vector in vectors]


def column(vectors: Sequence[bytes], position: int) -> bytes:
    """One test's byte from each vector."""
    return bytes(map(itemgetter(position), vectors))


def union(vectors: Sequence[bytes]) -> bytes:
    """The bitwise `or` of whole vectors, which Python's integers compute far faster than a loop over tests."""
    bits = 0
    for vector in vectors:
        bits |= int.from_bytes(vector)
    return bits.to_bytes(len(vectors[0]) if vectors else 0)


def nonzero(bits: int) -> list[int]:
    """The positions of the bytes that are not zero."""
    return [match.start() for match in re.finditer(rb"[^\0]", bits.to_bytes((bits.bit_length() + 7) // 8, "little"))]
