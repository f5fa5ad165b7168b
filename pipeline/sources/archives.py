"""Tar and zip files as trees. Members go straight into git's objects, so none is ever written by its own name."""

import errno
import gzip
import hashlib
import io
import lzma
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from posixpath import normpath
from typing import IO, Self

from pipeline.errors import BadInput
from pipeline.files import atomic_path
from pipeline.sources import git
from pipeline.sources.objects import LINK, Entry, Objects

MAX_MEMBERS = 1_000_000
MAX_BYTES = 16 * 2**30
MAX_RATIO = 200  # of unpacked to packed size, for what unpacks to more than SMALL
SMALL = 256 * 2**20
MAX_DEPTH = 100
MAX_PATH_BYTES = 2048
MAX_NAME_BYTES = 255
# KeyError is a hard link to nothing, and RuntimeError an encrypted zip or an endless chain of tar headers.
_UNREADABLE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError)
_MALFORMED = (KeyError, RuntimeError, ValueError, OverflowError, MemoryError, OSError)


@dataclass(frozen=True)
class _Member:
    name: str
    mode: str
    size: int
    open: Callable[[], IO[bytes] | None]


def read_archive(objects: Objects, archive: Path, keep: Callable[[str], bool]) -> str:
    try:
        with archive.open("rb") as file:
            is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        members = _zip_members(archive) if is_zip else _tar_members(archive)
        return objects.tree_of(_ingest(objects, archive, members, keep, strip=not is_zip))
    except (*_UNREADABLE, *_MALFORMED) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # the machine's fault
            raise
        cause = (str(error) or type(error).__name__).splitlines()[0].rstrip(":")[:200]
        raise BadInput(f"not a readable tar or zip archive ({cause})", archive) from error


def _ingest(
    objects: Objects, archive: Path, members: Iterator[_Member], keep: Callable[[str], bool], strip: bool
) -> dict[str, Entry]:
    limit = min(MAX_BYTES, max(SMALL, MAX_RATIO * archive.stat().st_size))
    entries: dict[str, Entry] = {}
    tops, size = set(), 0
    with _blob_writer(objects) as write:
        for count, member in enumerate(members, 1):
            size += member.size
            if size > limit or count > MAX_MEMBERS:
                raise BadInput(
                    f"the archive unpacks past a limit: {MAX_BYTES // 2**30} GiB, {MAX_RATIO} times its own size, "
                    f"or {MAX_MEMBERS:,} files",
                    archive,
                )
            path = _safe_path(member.name, archive)
            top, slash, rest = path.partition("/")
            tops.add(top + slash)
            # Whether there is one top folder is known only at the end.
            if path and ".git" not in path.lower().split("/") and (keep(path) or (strip and keep(rest))):
                entries[path] = Entry(member.mode, write(member))
    _refuse_files_as_folders(entries, archive)
    cut = len(top) if strip and len(tops) == 1 and (top := tops.pop()).endswith("/") else 0
    return {path[cut:]: entry for path, entry in entries.items() if keep(path[cut:])}


def _safe_path(name: str, archive: Path) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    sizes = [len(part.encode(errors="replace")) for part in parts]
    if len(parts) > MAX_DEPTH or sum(sizes) > MAX_PATH_BYTES or max(sizes, default=0) > MAX_NAME_BYTES:
        raise BadInput(
            f"the archive's member {name[:60]!r}... is past a limit: {MAX_DEPTH} folders deep, "
            f"{MAX_PATH_BYTES:,} bytes in a path, or {MAX_NAME_BYTES} in a name",
            archive,
        )
    if "\0" in name or re.match(r"[/\\]|[A-Za-z]:", name) or ".." in re.split(r"[/\\]", name):
        raise BadInput(f"the archive's member {name!r} lies outside its folder", archive)
    return "/".join(parts)


def _refuse_files_as_folders(entries: dict[str, Entry], archive: Path) -> None:
    for folder in {path.rpartition("/")[0] for path in entries}:
        while folder:
            if folder in entries:
                raise BadInput(f"the archive has members beneath {folder!r}, which is a link or a file", archive)
            folder = folder.rpartition("/")[0]


def _mode(permissions: int) -> str:
    return "100755" if permissions & stat.S_IXUSR else "100644"


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end of the archive, and would drop the rest in silence."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            # A compressed archive may lack the end marker, since its checksum shows that it is whole.
            compressed = not isinstance(tar.fileobj, io.BufferedReader)
            if str(error) == "end of file header" or (compressed and str(error) == "empty header"):
                raise
            raise tarfile.ReadError(f"it is damaged or cut short: {error}") from error


def _tar_members(archive: Path) -> Iterator[_Member]:
    seen: dict[str, tarfile.TarInfo] = {}
    with tarfile.open(archive, encoding="utf-8", tarinfo=_CheckedHeader) as tar:
        for info in tar:
            linked = seen[normpath(info.name)] = seen[normpath(info.linkname)] if info.islnk() else info
            if linked.issym():
                target = linked.linkname.encode(errors="surrogateescape")
                yield _Member(info.name, LINK, len(target), partial(io.BytesIO, target))
            elif linked.isreg():
                yield _Member(info.name, _mode(info.mode), linked.size, partial(tar.extractfile, linked))
        assert tar.fileobj
        tar.fileobj.read(2**24)  # the compression's checksum comes after the padding, and is checked when it is read


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as file:
        for info in file.infolist():
            name, permissions = info.filename.replace("\\", "/"), info.external_attr >> 16
            if not name.endswith("/"):
                mode = LINK if stat.S_ISLNK(permissions) else _mode(permissions)
                yield _Member(name, mode, info.file_size, partial(file.open, info))


@contextmanager
def _blob_writer(objects: Objects) -> Iterator[Callable[[_Member], str]]:
    """Streams content into one pack, and gives the id of each blob."""
    with objects.start("fast-import", "--quiet", "--depth=0") as process:
        pipe = process.stdin
        assert pipe

        def write(member: _Member) -> str:
            checksum, left = hashlib.sha1(b"blob %d\0" % member.size, usedforsecurity=False), member.size
            pipe.write(b"blob\ndata %d\n" % member.size)
            with member.open() or io.BytesIO() as content:
                while chunk := content.read(2**20):
                    checksum.update(chunk)
                    pipe.write(chunk)
                    left -= len(chunk)
            if left:
                raise EOFError(f"{member.name} is cut short")
            return checksum.hexdigest()

        try:
            yield write
        except BrokenPipeError:
            pass  # git's own message follows
        except BaseException:
            process.kill()
            with suppress(BrokenPipeError):
                pipe.close()
            raise
        out, err = process.communicate()
        git.output(git.Done(["fast-import"], process.returncode, out, err))


def write_archive(objects: Objects, tree: str, archive: Path) -> None:
    entries = objects.entries(tree)
    with (
        atomic_path(archive) as draft,
        objects.start("cat-file", "--batch") as reader,
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", encoding="utf-8") as tar,
    ):
        assert reader.stdin and reader.stdout
        for path, entry in entries.items():
            reader.stdin.write(f"{entry.id}\n".encode())
            reader.stdin.flush()
            size = b"".join(reader.stdout.readline().split()[2:])
            content = reader.stdout.read(int(size) + 1) if size else b""
            if not content.endswith(b"\n") or len(content) != int(size) + 1:
                objects.check_health(git.Done(["cat-file"], 1, b"", f"unable to read {path}".encode(errors="replace")))
            info = tarfile.TarInfo(f"source/{path}")
            if entry.mode == LINK:
                info.type, info.linkname = tarfile.SYMTYPE, content[:-1].decode(errors="surrogateescape")
            else:
                info.mode, info.size = int(entry.mode[-3:], 8), int(size)
            tar.addfile(info, io.BytesIO(content))
