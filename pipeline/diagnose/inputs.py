"""Logs as blocks of whole lines, from files, folders, archives and pipes."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from pipeline.errors import BadInput

BLOCK_BYTES = 1 << 20
UNPACKED_LIMIT = 4 << 30
_OVERLAP = 2048  # of a line longer than a block, so that no message is cut in two
_SAMPLE_BYTES = 4096
_CONTROLS = bytes([*range(7), *range(14, 27), *range(28, 32)])


class NotALog(BadInput):
    """Empty or binary. One such file among others is passed over."""


@dataclass
class _UnpackBudget:
    """What one compressed input may still unpack to."""

    name: str
    left: int

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise BadInput(f"unpacks to more than {UNPACKED_LIMIT >> 30} GiB; unpack it and pass the log", self.name)


@dataclass
class Log:
    name: str
    stream: IO[bytes]
    budget: _UnpackBudget | None = None

    def blocks(self, *, refuse_binary: bool = True) -> Iterator[bytes]:
        """UTF-8 blocks that end where a line does, unless the line is longer than a block."""
        rest, returns_only = b"", False
        for index, data in enumerate(self._read()):
            if index == 0 and refuse_binary and _is_binary(data[:_SAMPLE_BYTES]):
                raise NotALog("is binary, not a log; 'rocm-pipeline audit' reads libraries and wheels", self.name)
            if returns_only := b"\n" not in data and (returns_only or (index == 0 and b"\r" in data)):
                data = data.replace(b"\r", b"\n")  # elsewhere a return redraws a line, and is not counted
            cut = data.rfind(b"\n") + 1
            if cut:
                yield b"".join((rest, memoryview(data)[:cut]))
                rest = data[cut:]
            elif len(rest := rest + data) > BLOCK_BYTES:
                yield rest
                rest = rest[-_OVERLAP:]
        if rest:
            yield rest

    def _read(self) -> Iterator[bytes]:
        with _unpacking(self.name):
            data = self.stream.read(BLOCK_BYTES)
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            utf16 = codecs.getincrementaldecoder("utf-16")("replace")
            data = data.removeprefix(codecs.BOM_UTF8)
            while data:
                if self.budget:
                    self.budget.spend(len(data))
                yield utf16.decode(data).encode() if wide else data
                data = self.stream.read(BLOCK_BYTES)


def open_logs(path: Path, name: str) -> Iterator[Log]:
    """Each log that `path` is or holds, open until the next one is asked for."""
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            inside = file.relative_to(path)
            if file.is_file() and not any(part.startswith(".") for part in inside.parts):
                yield from open_logs(file, f"{name.rstrip('/')}/{inside.as_posix()}")
    else:
        with path.open("rb") as stream:
            yield from logs_in(stream, name)


def logs_in(stream: io.BufferedReader, name: str) -> Iterator[Log]:
    if stream.peek(4).startswith(b"PK\x03\x04") and not name.endswith(".whl"):
        yield from _zip_members(stream, name)
    else:
        yield _plain_or_gzipped(stream, name, _UnpackBudget(name, UNPACKED_LIMIT))


def _plain_or_gzipped(stream: io.BufferedReader, name: str, budget: _UnpackBudget) -> Log:
    if stream.peek(2).startswith(b"\x1f\x8b"):
        return Log(name, cast(IO[bytes], gzip.GzipFile(fileobj=stream)), budget)
    return Log(name, stream)


def _zip_members(stream: IO[bytes], name: str) -> Iterator[Log]:
    if not stream.seekable():
        raise BadInput("a zip cannot be read from a pipe; pass its path", name)
    with _unpacking(name), zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        budget = _UnpackBudget(name, UNPACKED_LIMIT)
        budget.spend(sum(member.file_size for member in members))
        # Actions stores each job twice: whole as `3_job.txt`, and step by step under `job/`.
        jobs = {Path(member.filename).stem.partition("_")[2] for member in members if "/" not in member.filename}
        for member in sorted(members, key=lambda member: member.filename):
            folder, nested, _ = member.filename.partition("/")
            if member.flag_bits & 1:
                raise BadInput("is encrypted; unpack it and pass the logs", name)
            if not (nested and folder in jobs):
                with archive.open(member) as log:
                    yield _plain_or_gzipped(cast(io.BufferedReader, log), f"{name}/{member.filename}", budget)


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise BadInput(f"cannot be unpacked: it is cut off or damaged ({error}); download it again", name) from error


def _is_binary(sample: bytes) -> bool:
    return len(sample.translate(None, _CONTROLS)) < 0.95 * len(sample)
