"""Adds wheels to static pip indexes, all or nothing. No file is ever replaced by other bytes."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from pipeline.errors import BadInput, Problem
from pipeline.files import atomic_path, write_atomically
from pipeline.release.indexes import Index
from pipeline.release.pages import PAGE, Links, listed_sha256, page, project_links, read_page, wheel_link
from pipeline.release.sbom import SBOM_SUFFIX
from pipeline.release.versions import nightly_time
from pipeline.release.wheels import read_wheel
from pipeline.store.digests import file_digest

_METADATA_SUFFIX = ".metadata"
_COLLISION = (
    "nothing was released: the index has this name already, with other bytes; release with --nightly or a new "
    "--candidate number, or change the component's 'version' or 'local_version'"
)


@dataclass
class Changes:
    files: dict[Path, Path | bytes] = field(default_factory=dict)  # those that are new, with their origin or content
    pages: dict[Path, bytes] = field(default_factory=dict)
    expired: list[Path] = field(default_factory=list)  # wheels


def is_index(folder: Path) -> bool:
    """Whether this is a folder that `--index-url` takes, and not one that holds several."""
    return any(canonicalize_name(w.name.partition("-")[0]) == w.parent.name for w in folder.glob("*/*.whl"))


def plan_changes(indexes: Mapping[Path, Index], keep_nightlies: int | None = None) -> Changes:
    """Refuses every collision at once, and writes nothing."""
    changes, collisions = Changes(), []
    for folder, index in indexes.items():
        wheels = {each.wheel.path.name: each for each in index.wheels}
        names = {each.wheel.project for each in index.wheels} | {w.parent.name for w in folder.glob("*/*.whl")}
        projects = {name: _listed(folder / name, changes) for name in sorted(names)}
        for name, each in wheels.items():
            links, file = projects[each.wheel.project], folder / each.wheel.project / name
            present = {
                file_digest(file) if file.exists() else None,
                listed_sha256(links[name]) if name in links else None,
            }
            if present - {None, each.sha256}:
                collisions.append(Problem(_COLLISION, str(file)))
            links[name] = links.get(name, {}) | wheel_link(each.wheel, each.sha256)
            parts: dict[str, Path | bytes] = {"": each.wheel.path, SBOM_SUFFIX: each.sbom}
            for suffix, origin in (parts | {_METADATA_SUFFIX: each.wheel.metadata}).items():
                if not (part := file.with_name(name + suffix)).exists():
                    changes.files[part] = origin
        for project, name in _expired(projects, keep_nightlies, set(wheels)):
            del projects[project][name]
            changes.expired.append(folder / project / name)
        changes.pages |= {folder / name / PAGE: page(f"Links for {name}", links) for name, links in projects.items()}
        changes.pages[folder / PAGE] = page("Simple index", read_page(folder) | project_links(projects))
    if collisions:
        raise BadInput.of(collisions)
    return changes


def _listed(folder: Path, changes: Changes) -> Links:
    """With the wheels that lie there unlisted, since a new page would hide them from a server's own listing."""
    links = read_page(folder)
    for file in folder.glob("*.whl"):
        if file.name not in links and (wheel := read_wheel(file)):
            links[file.name] = wheel_link(wheel, file_digest(file))
            if not (metadata := file.with_name(file.name + _METADATA_SUFFIX)).exists():
                changes.files[metadata] = wheel.metadata
    return links


def _expired(projects: Mapping[str, Links], keep: int | None, released: set[str]) -> list[tuple[str, str]]:
    """The wheels of one nightly require each other, so they go together. The one being released always stays."""
    times = {}
    for project, links in projects.items():
        for name in links:
            with suppress(InvalidWheelFilename):
                if Path(name).name == name and (time := nightly_time(parse_wheel_filename(name)[1])):
                    times[project, name] = time
    kept = {*sorted(set(times.values()), reverse=True)[:keep], *(t for (_, n), t in times.items() if n in released)}
    return [wheel for wheel, time in times.items() if time not in kept]


@contextmanager
def applied(changes: Changes, *, link: bool = False) -> Iterator[None]:
    """Undone if this or the block fails. Files come before the pages that name them, and go after."""
    with ExitStack() as undo:
        for path, origin in changes.files.items():
            _make_folder(path.parent, undo)
            undo.callback(path.unlink, missing_ok=True)
            _write(path, origin, link)
        for path, content in changes.pages.items():
            if (before := path.read_bytes() if path.exists() else None) == content:
                continue
            if before is None:
                undo.callback(path.unlink, missing_ok=True)
            else:
                undo.callback(write_atomically, path, before)
            write_atomically(path, content)
        yield
        undo.pop_all()
    for wheel in changes.expired:
        for suffix in ("", _METADATA_SUFFIX, SBOM_SUFFIX):
            wheel.with_name(wheel.name + suffix).unlink(missing_ok=True)


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir()
        undo.callback(missing.rmdir)


def _write(path: Path, origin: Path | bytes, link: bool) -> None:
    if isinstance(origin, bytes):
        return write_atomically(path, origin)
    if link:
        with suppress(OSError):  # some file systems have no hard links
            return os.link(origin, path)
    with atomic_path(path) as draft:
        shutil.copyfile(origin, draft)
    return None
