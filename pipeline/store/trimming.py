"""Trims the cache, least recently used first. Whatever a running command has locked is kept."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.store.entries import Store, remove_folder


@dataclass(frozen=True)
class Piece:
    path: Path
    kind: str
    size: int
    used: float  # seconds since the epoch


class _Held(Exception):
    pass


def pieces(root: Path, work: Path) -> Iterator[Piece]:
    """Lists the removable parts of the cache. The object cache and each compiler cache count as one part."""
    folders = {"results": root / "entries", "checkouts": root / "trees", "workspaces": work}
    for kind, parent in folders.items():
        ours = (path for path in parent.glob("*") if parent == root / parent.name or _is_workspace(path))
        yield from (_piece(path, kind) for path in ours if path.is_dir())
    for name, kind in {"sources": "sources", "ccache": "compiler cache", "sccache": "compiler cache"}.items():
        if (root / name).is_dir():
            yield _piece(root / name, kind)


def _is_workspace(folder: Path) -> bool:
    """The name is not enough: the parent may be the user's own, and a date such as 20260101 is also hex."""
    return folder.match("[0-9a-f]" * 8) and (folder / ".src.index").exists()


def _piece(folder: Path, kind: str) -> Piece:
    stats = [os.lstat(Path(parent, name)) for parent, _, names in os.walk(folder) for name in names]
    used = max([folder.stat().st_mtime, *(stat.st_mtime for stat in stats)])
    return Piece(folder, kind, sum(stat.st_size for stat in stats), used)


def choose(found: Sequence[Piece], *, unused_since: float, max_size: int | None) -> list[Piece]:
    chosen, left = [], sum(piece.size for piece in found)
    for piece in sorted(found, key=lambda piece: piece.used):
        if piece.used < unused_since or (max_size is not None and left > max_size):
            chosen.append(piece)
            left -= piece.size
    return chosen


def remove(root: Path, chosen: Sequence[Piece]) -> list[Piece]:
    """Returns the pieces that were removed. Locked ones are skipped."""

    def give_up() -> None:
        raise _Held

    store, removed = Store(root, give_up), []
    for piece in chosen:
        try:
            with store.lock(piece.path.stem):
                remove_folder(piece.path)
        except _Held:
            continue
        removed.append(piece)
    return removed
