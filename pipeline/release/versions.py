"""Nightly, candidate and stable versions. They are given at release, so that no date enters a cache key."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from pipeline.errors import BadInput
from pipeline.recipes.scripts.finish_wheel import METADATA, rewrite
from pipeline.release.wheels import WheelFile

_NIGHTLY = "%Y%m%d%H%M"  # with the time, so that two runs of one day sort and do not collide
_VERSION_MODULE = re.compile(r"[^/]+/(_?version|__init__)\.py")
Renames = Mapping[str, tuple[Version, Version]]  # by project, the old and the new version


@dataclass(frozen=True)
class Channel:
    kind: Literal["nightly", "candidate", "stable"]
    number: int = 0  # of a candidate

    def version(self, built: Version, started: str) -> Version:
        candidate = f"rc{self.number}" if self.kind == "candidate" else ""
        post = "" if built.post is None else f".post{built.post}"
        nightly = f".dev{datetime.fromisoformat(started):{_NIGHTLY}}" if self.kind == "nightly" else ""
        return Version(built.base_version + candidate + post + nightly + (f"+{built.local}" if built.local else ""))


def nightly_time(version: Version) -> int | None:
    """None for any version that `--nightly` did not give."""
    return version.dev if len(str(version.dev)) == len("YYYYMMDDHHMM") else None


def renames_of(channel: Channel, started: str, built: Sequence[WheelFile], existing: Sequence[WheelFile]) -> Renames:
    """For the wheels of one cell. The `existing` ones were not built here, and are never changed."""
    renames = {wheel.project: (wheel.version, channel.version(wheel.version, started)) for wheel in built}
    for wheel in existing:
        for requirement in wheel.requirements:
            if _corrected(requirement, renames):
                raise BadInput(
                    f"{wheel.path.name} requires {requirement}, which a {channel.kind} version would not meet, "
                    "and an existing wheel is never changed; release the versions as they were built"
                )
    return renames


def relabel(wheel: WheelFile, renames: Renames) -> Path:
    """Replaces the wheel by one that has its new version, in `__version__` too, and requires the others' new ones."""
    old, new = renames[wheel.project]
    if old == new and not any(_corrected(requirement, renames) for requirement in wheel.requirements):
        return wheel.path
    assignment = re.compile(rb"(?m)^(__version__\b[^\n'\"]*['\"])" + re.escape(str(old).encode()) + rb"(?=['\"])")

    def requirement_line(found: re.Match[bytes]) -> bytes:
        corrected = _corrected(Requirement(" ".join(found[1].decode().split())), renames)
        return f"Requires-Dist: {corrected}".encode() if corrected else found[0]

    def edit(path: str, content: bytes) -> bytes:
        if METADATA.fullmatch(path):
            headers, *description = re.split(rb"(\r?\n\r?\n)", content, maxsplit=1)
            headers = re.sub(rb"(?mi)^Requires-Dist:([^\r\n]*(?:\r?\n[ \t][^\r\n]*)*)", requirement_line, headers)
            return b"".join([headers, *description])
        if _VERSION_MODULE.fullmatch(path):
            return assignment.sub(lambda found: found[1] + str(new).encode(), content)
        return content

    return rewrite(wheel.path, str(new), [], edit)


def _corrected(requirement: Requirement, renames: Renames) -> Requirement | None:
    """If a new version would break the requirement, one for exactly that version."""
    if not (versions := renames.get(canonicalize_name(requirement.name))):
        return None
    met_before, met_after = (requirement.specifier.contains(version, prereleases=True) for version in versions)
    if met_after or not met_before:
        return None
    corrected = Requirement(str(requirement))
    corrected.specifier = SpecifierSet(f"=={versions[1]}")
    return corrected
