"""Where this host gets Debian's packages."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.executors.network import is_remote, proxies

MIRROR_VARIABLE = "ROCM_PIPELINE_DEBIAN_MIRROR"
DEFAULT_MIRROR = "http://deb.debian.org/debian"
ETC = Path("/etc")


def debian_mirror() -> str:
    if chosen := os.environ.get(MIRROR_VARIABLE, "").strip():
        if not is_remote(chosen) or re.search(r"\s", chosen):
            raise BadInput(f"{MIRROR_VARIABLE} must be an http or https URL, such as {DEFAULT_MIRROR}.")
        return chosen.rstrip("/")
    return next((url for url, suite in _host_sources() if "security" not in suite), DEFAULT_MIRROR)


def security_mirror() -> str | None:
    return next((url for url, suite in _host_sources() if "security" in suite), None)


def package_proxies() -> dict[str, str]:
    """The environment's proxies, or else apt's own."""
    files = [ETC / "apt/apt.conf", *sorted(ETC.glob("apt/apt.conf.d/*"))]
    settings = re.findall(r'^\s*Acquire::(https?)::Proxy\s+"(http[^"]+)"', "\n".join(map(_text, files)), re.I | re.M)
    return {f"{scheme.lower()}_proxy": url for scheme, url in settings} | proxies()


def _host_sources() -> Iterator[tuple[str, str]]:
    """URL and suite of each entry in the two files that hold a Debian system's own sources."""
    if not re.search(r'^ID="?debian"?$', _text(ETC / "os-release"), re.M):
        return
    entries = []
    for stanza in re.split(r"\n\s*\n", _text(ETC / "apt/sources.list.d/debian.sources")):
        fields = {name.lower(): value for name, value in re.findall(r"^(\w+):[ \t]*(\S+)", stanza, re.M)}
        if fields.get("enabled", "").lower() != "no":
            entries.append((fields.get("uris", ""), fields.get("suites", "")))
    entries += re.findall(r"^\s*deb\s+(?:\[.*?\]\s*)?(\S+)\s+(\S+)", _text(ETC / "apt/sources.list"), re.M)
    for url, suite in entries:
        if url.startswith("mirror+file:"):  # Debian's cloud images
            listed = re.findall(r"^http\S+", _text(Path(url.removeprefix("mirror+file:").removeprefix("//"))), re.M)
            url = next(iter(listed), "")
        if is_remote(url):
            yield url.rstrip("/"), suite


def _text(file: Path) -> str:
    return file.read_text("utf-8-sig", "replace") if file.is_file() and os.access(file, os.R_OK) else ""
