"""The newest ROCm in a package index (PEP 503 and 691)."""

import posixpath
from collections.abc import Iterable
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from requests.adapters import HTTPAdapter, Retry

from pipeline.errors import BadInput, MachineError
from pipeline.redaction import without_credentials

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_RETRY = Retry(
    total=2, backoff_factor=0.25, status_forcelist=(429, 500, 502, 503, 504), respect_retry_after_header=False
)
_PLATFORMS = {"linux": "linux", "windows": "win_"}


def stream(version: str) -> str | None:
    """'stable', 'a' for nightlies, or 'rc'. Development builds have no order to follow."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        return None
    return None if parsed.is_devrelease or parsed.local else parsed.pre[0] if parsed.pre else "stable"


def newest_rocm(current: str, uses: Iterable[tuple[str, frozenset[str]]]) -> str:
    """The newest version of the stream of `current` that each index has for its systems. Never an older one."""
    common = set.intersection(*(_versions(index, systems) for index, systems in uses))
    newer = [version for version in common if stream(str(version)) == stream(current) and version > Version(current)]
    return str(max(newer, default=current))


def _versions(index: str, systems: frozenset[str]) -> set[Version]:
    versions = {version for version, _ in _files(index, "rocm")}
    if not versions:
        raise BadInput(f"{without_credentials(index)} has no package 'rocm'; check the toolchain's rocm.index")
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
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=_RETRY))
            response = session.get(url, headers={"Accept": _ACCEPT}, timeout=(6, 60))
        if response.status_code in (403, 404):  # S3 answers 403 for what is not there
            return []
        response.raise_for_status()
        if "json" in response.headers.get("content-type", ""):
            return [file["filename"] for file in response.json().get("files", []) if not file.get("yanked")]
    except requests.RequestException as error:
        raise MachineError(f"could not read {without_credentials(url)} ({type(error).__name__})") from error
    links = _Links()
    links.feed(response.text)
    return links.names


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and "data-yanked" not in attributes:
            self.names.append(posixpath.basename(unquote(urlsplit(attributes.get("href") or "").path)))
