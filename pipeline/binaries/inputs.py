"""The binaries among files, folders and wheels, and where each is installed."""

import lzma
import os
import posixpath
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.binaries.device import is_container
from pipeline.binaries.preloads import MAX_SOURCE_BYTES, Preloads
from pipeline.binaries.symbols import HEAD_BYTES, has_symbols
from pipeline.errors import BadInput
from pipeline.zstd import zstd

MAX_MEMBER_BYTES = 16 << 30
MAX_RATIO, _RATIO_FROM_BYTES = 500, 256 << 20
MAX_DEPTH = 200
# Wheels are laid out as pip would install them, all in one imaginary environment.
SITE_PACKAGES, SCRIPTS = "/env/lib/python/site-packages", "/env/bin"
_DATA_FOLDERS = {"purelib": SITE_PACKAGES, "platlib": SITE_PACKAGES, "scripts": SCRIPTS, "data": "/env"}
_LINUX_MODULE = re.compile(r"\.cpython-\w+-\w+-linux-\w+\.so$")
_NOT_A_MODULE = "is named as an extension module, but is not an ELF file"
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError, struct.error, EOFError, RuntimeError)


@dataclass(eq=False)
class Package:
    """One wheel, folder or file. It is complete once all its binaries have been read."""

    kind: Literal["wheel", "folder", "file"]
    file_name: str
    preloads: Preloads = field(default_factory=Preloads)
    links: dict[str, set[str]] = field(default_factory=dict)  # the names of the symbolic links to a place
    files: set[str] = field(default_factory=set)  # the place of each member of a wheel
    folders: set[str] = field(default_factory=set)  # and of each of its folders
    requires: set[str] = field(default_factory=set)  # the projects in a wheel's Requires-Dist, in lower case

    @property
    def project(self) -> str:
        return self.file_name.partition("-")[0].lower()


class Input(NamedTuple):
    label: str
    place: str  # the real path of a file, or where a wheel's member is installed
    package: Package
    file: Path  # for a wheel's member, a copy that lasts until the next is asked for


def binaries_in(paths: Iterable[Path], root: Path | None = None) -> Iterator[Input]:
    """Each file once, however many links lead to it. A path named outright must be a binary or a wheel."""
    seen: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise BadInput("no such file or folder", path)
        if not path.is_dir() and not path.is_file():
            raise BadInput("not a regular file", path)
        package = Package("folder" if path.is_dir() else "file", path.name)
        inside = sorted(_files_in(path), key=lambda file: (file.is_symlink(), file)) if path.is_dir() else [path]
        for file in inside:
            real = file.resolve()
            if real.name != file.name:
                package.links.setdefault(real.as_posix(), set()).add(file.name)
            if file.suffix == ".py" and file != path and file.stat().st_size <= MAX_SOURCE_BYTES:
                package.preloads.read(file.relative_to(path).as_posix(), file.read_bytes())
            elif real not in seen:
                seen.add(real)
                yield from _in_file(Input(_label(file, root), real.as_posix(), package, file))
        package.preloads.finish()


def _files_in(top: Path) -> Iterator[Path]:
    folders = [(top, 0)]
    for folder, depth in folders:
        if depth > MAX_DEPTH:
            raise BadInput(f"its folders are nested more than {MAX_DEPTH} deep", top)
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((Path(entry), depth + 1))
                elif Path(entry).is_file():
                    yield Path(entry)


def _label(file: Path, root: Path | None) -> str:
    if root and file.absolute().is_relative_to(root.absolute()):
        file = file.absolute().relative_to(root.absolute())
    return file.as_posix()


def _is_binary(head: bytes) -> bool:
    return has_symbols(head) or is_container(head)


def _in_file(found: Input) -> Iterator[Input]:
    with found.file.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    named = found.package.kind == "file"
    if _is_binary(head):
        yield found
    elif found.file.suffix.lower() == ".whl" or (named and head.startswith(b"PK")):
        yield from _in_wheel(found.file, found.label)
    elif named:
        kinds = "a wheel, an ELF, PE or COFF file, an archive or a GPU code object"
        raise BadInput(f"not {kinds}" if head else "the file is empty", found.label)
    elif _LINUX_MODULE.search(found.file.name):
        raise BadInput(f"the file {_NOT_A_MODULE}", found.label)


def _in_wheel(file: Path, label: str) -> Iterator[Input]:
    package = Package("wheel", file.name)
    try:
        with zipfile.ZipFile(file) as wheel, tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "member")
            members = [member for member in wheel.infolist() if not member.filename.endswith("/")]
            if sum(member.compress_size for member in members) > file.stat().st_size:
                raise zipfile.BadZipFile("its members overlap or are larger than the file")
            for member in members:
                place = _install(member.filename, package, label)
                if _read_member(wheel, member, package, copy, label):
                    yield Input(f"{label}!{member.filename}", place, package, copy)
    except (*_ZIP_ERRORS, ValueError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):  # bzip2 gives none, and a bad offset EINVAL
            raise
        raise BadInput(f"cannot read this wheel, which may be cut off: {error}", label) from error
    package.preloads.finish()


def _install(name: str, package: Package, label: str) -> str:
    """Records where the member goes."""
    if name.count("/") > MAX_DEPTH:
        raise BadInput(f"its folders are nested more than {MAX_DEPTH} deep", label)
    if posixpath.normpath(name).partition("/")[0] in ("", ".."):
        raise BadInput(f"its member {name} would be installed outside the environment", label)
    data = re.fullmatch(r"[^/]+\.data/(purelib|platlib|scripts|data)/(.+)", name)
    place = folder = posixpath.normpath(f"{_DATA_FOLDERS[data[1]]}/{data[2]}" if data else f"{SITE_PACKAGES}/{name}")
    package.files.add(place)
    while (folder := posixpath.dirname(folder)) not in package.folders:
        package.folders.add(folder)
    return place


def _read_member(wheel: zipfile.ZipFile, member: zipfile.ZipInfo, package: Package, copy: Path, label: str) -> bool:
    """Copies the member if it is a binary. Others are read to their end too, which verifies their checksums."""
    name = member.filename
    fits = member.file_size <= min(MAX_MEMBER_BYTES, max(_RATIO_FROM_BYTES, MAX_RATIO * member.compress_size))
    with wheel.open(member) as stream:
        content = stream.read(MAX_SOURCE_BYTES)
        if _is_binary(content[:HEAD_BYTES]):
            if not fits:
                limit = f"{MAX_MEMBER_BYTES >> 30} GiB or {MAX_RATIO} times its packed size"
                raise BadInput(f"{name} would unpack to {member.file_size:,} bytes, past {limit}", label)
            with copy.open("wb") as out:
                while content:
                    out.write(content)
                    content = stream.read(1 << 20)
            return True
        while fits and stream.read(1 << 20):
            pass
    if _LINUX_MODULE.search(name):
        raise BadInput(f"{name} {_NOT_A_MODULE}", label)
    if name.endswith(".py"):
        package.preloads.read(name, content)
    elif re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
        package.requires = {found.decode().lower() for found in re.findall(rb"(?m)^Requires-Dist: *([\w.-]+)", content)}
    return False
