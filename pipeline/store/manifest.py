"""A folder as a manifest: its files with their modes and digests, its links, and its folders with their modes."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.store.digests import file_digest

Manifest = dict[str, str]  # by relative path: "file 755 SHA256", "link TARGET", "folder 755" or "special"
ADDED = "was added"


def manifest_of(root: Path, without: str | None = None) -> Manifest:
    """No link is followed. `without` names a folder of the root to leave out."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != without or Path(folder) != root]
        for path in (Path(folder, name) for name in folders + files):
            found[path.relative_to(root).as_posix()] = _entry(path)
    return dict(sorted(found.items()))


def _entry(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {path.readlink().as_posix()}"
    if stat.S_ISREG(mode):
        return f"file {stat.S_IMODE(mode):o} {file_digest(path)}"
    return f"folder {stat.S_IMODE(mode):o}" if stat.S_ISDIR(mode) else "special"


def files_of(manifest: Mapping[str, str]) -> dict[str, str]:
    """The digest of each regular file."""
    return {path: entry.rpartition(" ")[2] for path, entry in manifest.items() if entry.startswith("file ")}


def links_of(manifest: Mapping[str, str]) -> dict[str, str]:
    return {path: entry.removeprefix("link ") for path, entry in manifest.items() if entry.startswith("link ")}


def differences(
    manifest: Mapping[str, str], root: Path, *, additions: bool = False, without: str | None = None
) -> Iterator[tuple[Path, str]]:
    """What a copy has lost or changed. Of modes, only a file's executable bit counts: copying changes the others."""
    found = manifest_of(root, without)
    for path, entry in manifest.items():
        was, now = entry.split(" "), found.get(path, "").split(" ")
        if was[0] == now[0] == "folder":
            continue
        if path not in found:
            yield root / path, "is missing"
        elif was[0] != "file" or now[0] != "file":
            yield from [(root / path, f"was a {entry}, and is not now")] if was != now else []
        elif was[2] != now[2]:
            yield root / path, "has other contents"
        elif os.name != "nt" and (int(was[1], 8) ^ int(now[1], 8)) & stat.S_IXUSR:
            yield root / path, "has another mode"
    for path in sorted(found.keys() - manifest.keys()) if additions else ():
        if "__pycache__" not in path.split("/"):  # a suite on the host may leave those
            yield root / path, ADDED
