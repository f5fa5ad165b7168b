"""Writing files so that they appear whole or not at all, and copying folders."""

import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary name to write to. The file replaces `path` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.part")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        if error.filename == os.fspath(draft):  # the user knows the file by its real name
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def copy_folder(source: Path, target: Path, ignore: Callable[[str, list[str]], Iterable[str]] | None = None) -> None:
    """Keeps links and modes, except that the copy is writable even if the source is read-only."""
    shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    for folder, _, files in os.walk(target):
        for path in (Path(folder), *(Path(folder, name) for name in files)):
            if not (mode := path.lstat().st_mode) & stat.S_IWUSR:  # a link has every permission
                path.chmod(mode | stat.S_IWUSR)
