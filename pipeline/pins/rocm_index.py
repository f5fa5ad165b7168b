"""ROCm's versions in a package index (PEP 503 and 691)."""

import json
import posixpath
import re
from collections.abc import Callable, Iterable
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from pipeline.errors import BadInput, MachineError
from pipeline.redaction import without_credentials
from pipeline.retries import retried
from pipeline.sources.downloads import Missing, http_get

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_PLATFORMS = {"linux": "linux", "windows": "win_"}
# AMD's indexes by stream, each with the first release that it holds.
_INDEXES = {
    "stable": {(0, 0): "repo.amd.com/rocm/whl-multi-arch", (10, 0): "stable.repo.amd.com/rocm/whl-next"},
    "a": {(0, 0): "rocm.nightlies.amd.com/whl-multi-arch", (10, 1): "nightly.repo.amd.com/rocm/whl-next"},
    "rc": {(10, 0): "rc.repo.amd.com/rocm/whl-next"},
}
_LATEST = {"stable": "10.0", "a": "10.1a0", "rc": "10.0rc0"}  # a version in each stream's latest index
_AMD_INDEX = re.compile(rf"(?<=/)(?:{'|'.join(re.escape(i) for by in _INDEXES.values() for i in by.values())})(?=/?$)")


def stream(version: str) -> str | None:
    """'stable', 'a' for nightlies, or 'rc'. Development builds have no order to follow."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        return None
    return None if parsed.is_devrelease or parsed.local else parsed.pre[0] if parsed.pre else "stable"


def index_for(index: str, version: str) -> str:
    """Where `version` is published, if `index` is one of AMD's or a mirror that keeps AMD's host or folder name."""
    indexes = _INDEXES.get(stream(version) or "", {})
    if not (holding := [place for first, place in indexes.items() if (*Version(version).release, 0) >= first]):
        return index
    if _AMD_INDEX.search(index):
        return _AMD_INDEX.sub(holding[-1], index)
    return re.sub(r"(?<=/)whl-(?:multi-arch|next)(?=/?$)", holding[-1].rpartition("/")[2], index)


def newest_rocm(
    current: str, uses: Iterable[tuple[str, frozenset[str]]], warn: Callable[[str], None]
) -> tuple[str, dict[str, str]]:
    """The newest version of the stream of `current` that each index has for its systems, and never an older one.

    ROCm 10 has other indexes, so the second result says which index takes the place of each.
    """
    offers = [(index, _offers(index, systems, current, warn)) for index, systems in uses]
    common = set.intersection(*(set(offered) for _, offered in offers))
    newer = [version for version in common if stream(str(version)) == stream(current) and version > Version(current)]
    if not newer:
        return current, {}
    return str(max(newer)), {index: offered[max(newer)] for index, offered in offers}


def versions_between(index: str, system: str, oldest: str, newest: str, *, exact: bool) -> dict[str, str]:
    """Oldest first, with the ends, each with the index that has it. Only the streams of the two ends count.

    Unless `exact`, one of AMD's indexes also stands for the others that hold those streams.
    """
    offered: dict[Version, str] = {}
    for place in [index] if exact else dict.fromkeys([index_for(index, newest), index_for(index, oldest)]):
        offered |= dict.fromkeys(_versions(place, frozenset([system])) or (), place)
    if not offered:
        raise BadInput(f"{without_credentials(index)} has no package 'rocm' for {system}")
    streams = {stream(oldest), stream(newest)}
    inside = (one for one in sorted(offered) if Version(oldest) <= one <= Version(newest))
    return {str(one): offered[one] for one in inside if stream(str(one)) in streams}


def _offers(index: str, systems: frozenset[str], current: str, warn: Callable[[str], None]) -> dict[Version, str]:
    """Each version that `index` or its successor has, with the one that has it."""
    if (own := _versions(index, systems)) is None:
        raise BadInput(f"{without_credentials(index)} has no package 'rocm'; check the toolchain's rocm.index")
    later: set[Version] = set()
    if (successor := index_for(index, _LATEST.get(stream(current) or "", current))) != index:
        try:
            later = _versions(successor, systems) or set()
        except MachineError as fault:
            warn(f"ROCm 10 has another index, which was not searched: {fault}")
    return dict.fromkeys(later, successor) | dict.fromkeys(own, index)


def _versions(index: str, systems: frozenset[str]) -> set[Version] | None:
    """None if the index has no package `rocm`."""
    if not (versions := {version for version, _ in _files(index, "rocm")}):
        return None
    # `rocm` is an sdist, so it says nothing of whether a night's build succeeded on both systems.
    if wheels := _files(index, "rocm-sdk-core"):
        for system in systems:
            versions &= {version for version, tag in wheels if tag == "any" or _PLATFORMS[system] in tag}
    return versions


def _files(index: str, package: str) -> list[tuple[Version, str]]:
    """Each file's version and platform."""
    files = []
    for name in _file_names(f"{index.rstrip('/')}/{package}/"):
        try:
            if name.endswith(".whl"):
                _, version, _, tags = parse_wheel_filename(name)
                files += [(version, tag.platform) for tag in tags]
            else:
                files.append((parse_sdist_filename(name)[1], "any"))
        except ValueError:  # a link to something else, such as the parent folder
            continue
    return files


def _file_names(url: str) -> list[str]:
    """Those that are not yanked."""

    def get() -> tuple[str, str]:
        with http_get(url, _ACCEPT, "gzip", missing=(403, 404)) as response:  # S3 answers 403 for what is not there
            return response.headers.get("content-type", ""), response.text

    try:
        kind, page = retried(get)
        if "json" in kind:
            return [file["filename"] for file in json.loads(page).get("files", []) if not file.get("yanked")]
    except Missing:
        return []
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise MachineError(f"{without_credentials(url)} is not a page of a package index") from error
    links = _Links()
    links.feed(page)
    return links.names


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and "data-yanked" not in attributes:
            self.names.append(posixpath.basename(unquote(urlsplit(attributes.get("href") or "").path)))
