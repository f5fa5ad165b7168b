"""Digests of files and of the values that make a cache key."""

import hashlib
import os
from functools import cache
from pathlib import Path

import msgspec

_PACKAGE = Path(__file__).resolve().parents[1]
# These packages only start stages or read their records. Any other, a new one too, counts in cache keys.
_ABOVE_STAGES = {
    "api.py",
    "bisect",
    "cli",
    "history",
    "init",
    "pins",
    "preflight",
    "release",
    "report",
    "run",
    "shipped",
}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")


def differs_from_checksum(path: Path) -> bool:
    return checksum_file(path).is_file() and checksum_file(path).read_bytes() != file_digest(path).encode()


def digest(*values: object) -> str:
    """Returns the digest of any value that JSON can hold. The order of a mapping's keys makes no difference."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()


def code_digest(*, with_suites: bool = False) -> str:
    """The digest of the product's own code, rules and scripts that can change what a stage stores."""
    parts = _code_digests()
    return digest({name: part for name, part in parts.items() if with_suites or name != "suites"})


@cache
def _code_digests() -> dict[str, str]:
    digests = {}
    for top in (path for path in _PACKAGE.iterdir() if path.name not in _ABOVE_STAGES | {"__pycache__"}):
        found = hashlib.sha256()
        for folder, folders, names in os.walk(top) if top.is_dir() else [(str(_PACKAGE), [], [top.name])]:
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            for name in sorted(names):
                found.update(name.encode() + b"\0" + Path(folder, name).read_bytes())
        digests[top.name] = found.hexdigest()
    return digests


def folder_digests(folder: Path) -> dict[str, str]:
    """Each file's digest by its relative path. A link counts as its target's name, and is not followed."""
    return {
        path.relative_to(folder).as_posix(): f"link:{path.readlink()}" if path.is_symlink() else file_digest(path)
        for path in sorted(folder.rglob("*"))
        if path.is_symlink() or path.is_file()
    }
