"""Finds and masks secrets in the files that steps leave, compressed ones too."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.files import atomic_path, write_atomically
from pipeline.record.folder import ARTIFACTS
from pipeline.redaction import MaskedLog, known_secrets, mask
from pipeline.zstd import zstd

_CHUNK = 1 << 22
_DEEPEST = 3  # archives within archives
_ZIP = b"PK\x03\x04"
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh": bz2.open,
}
# zipfile raises RuntimeError for an encrypted member.
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)
_REMOVED = b"rocm-pipeline removed the content of this compressed file, because it held a secret.\n"


def redact_folder(folder: Path) -> list[str]:
    """Masks the logs and reports in a component's or a suite's folder. Returns the artifacts that hold a secret.

    Artifacts are never rewritten. The files at the top are records, which are masked as they are written.
    """
    artifacts = []
    for file in sorted(folder.glob("*/**/*")):
        if file.is_symlink() or not file.is_file():
            continue
        name, is_artifact = mask(file.name), file.is_relative_to(folder / ARTIFACTS)
        with file.open("rb") as stream:
            is_compressed, holds = stream.peek().startswith((_ZIP, *_OPENERS)), _holds_secret(stream, _DEEPEST)
        if is_artifact:
            artifacts += [file.relative_to(folder).as_posix()] if holds or name != file.name else []
            continue
        if holds and is_compressed:
            write_atomically(file, _REMOVED)
        elif holds:
            with atomic_path(file) as draft, file.open("rb") as stream, MaskedLog(draft) as masked:
                for chunk in _chunks(stream):
                    masked.write(chunk)
        if name != file.name and file.parent.name != "logs":  # the record names the logs
            file.replace(file.with_name(name.replace("*", "_")))
    return artifacts


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(lambda: stream.read(_CHUNK), b"")


def _holds_secret(stream: Any, depth: int) -> bool:
    start, secrets = stream.peek(8), known_secrets()
    opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
    if depth and (opener or start.startswith(_ZIP)):
        with suppress(*_DAMAGE):  # a damaged file is searched as it is
            return any(_holds_secret(inner, depth - 1) for inner in _unpacked(stream, opener))
        stream.seek(0)
    overlap = b""
    for chunk in _chunks(stream):
        if secrets.spans(data := overlap + chunk):
            return True
        overlap = data[-secrets.longest :]
    return False


def _unpacked(stream: Any, opener: Callable[[Any], Any] | None) -> Iterator[Any]:
    if opener:
        with opener(stream) as inner:
            yield inner
        return
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            with archive.open(member) as inner:
                yield inner
