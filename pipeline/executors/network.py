"""How this host reaches the network: proxies, pip's settings and certificates, in a form that can be handed on."""

import configparser
import hashlib
import os
import ssl
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath

from platformdirs import site_config_path, user_config_path

from pipeline.errors import BadInput
from pipeline.executors.base import Folder
from pipeline.files import write_atomically
from pipeline.paths import cache_root

BUNDLE_NAME = "ca-bundle.crt"
PIP_FILE = "/etc/rocm-pipeline/pip.conf"  # in an image that was built here
BUNDLE_VARIABLES = ("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "GIT_SSL_CAINFO")
PIP_LOCATIONS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS")
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# Only how packages are reached. Settings such as `user` or `require-virtualenv` are about the host's own Python.
_PIP_SETTINGS = (
    *PIP_LOCATIONS,
    *("PIP_NO_INDEX", "PIP_TRUSTED_HOST", "PIP_PROXY", "PIP_CERT", "PIP_RETRIES", "PIP_TIMEOUT"),
    *("PIP_DEFAULT_TIMEOUT", "PIP_DISABLE_PIP_VERSION_CHECK"),
)


def proxies() -> dict[str, str]:
    """In both spellings, since tools disagree on which they read."""
    found = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in _PROXIES}
    return {spelling: value for name, value in found.items() if value for spelling in (name, name.upper())}


def pip_settings() -> dict[str, str]:
    """The settings of pip's files and variables, all as variables."""
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files():
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            # The parser's own message quotes the line, which may hold a password.
            raise BadInput("pip's configuration is not a valid INI file in UTF-8. Correct it.", file) from error
    settings = {
        "PIP_" + key.removeprefix("--").upper().replace("-", "_"): " ".join(value.split())
        for section in ("global", "download", "install")
        if parser.has_section(section)
        for key, value in parser.items(section)
    }
    return {name: value for name in _PIP_SETTINGS if (value := os.environ.get(name) or settings.get(name))}


def _pip_files() -> list[Path]:
    """In pip's order: a later file overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    system = [site_config_path("pip", appauthor=False) / name, Path("/etc", name)]
    user = [Path.home() / ".pip" / name, user_config_path("pip", appauthor=False, roaming=True) / name]
    return [*system, *([] if chosen else user), Path(sys.prefix, name), *([Path(chosen)] if chosen else [])]


def certificates() -> Path:
    """One file, alone in a folder of the cache, with every authority that this host's tools trust."""
    import certifi

    named = [ssl.get_default_verify_paths().cafile, pip_settings().get("PIP_CERT")]
    named += [os.environ.get(name) for name in BUNDLE_VARIABLES]
    files = dict.fromkeys(Path(name).expanduser().resolve() for name in [*named, certifi.where()] if name)
    parts = [file.read_bytes() for file in files if file.is_file()]
    if sys.platform == "win32":
        roots = ssl.create_default_context().get_ca_certs(binary_form=True)
        parts += sorted(ssl.DER_cert_to_PEM_cert(root).encode() for root in roots)
    content = b"\n".join(parts)
    bundle = cache_root() / "certificates" / hashlib.sha256(content).hexdigest()[:16] / BUNDLE_NAME
    if not bundle.is_file() or bundle.read_bytes() != content:
        write_atomically(bundle, content)
    return bundle


def is_remote(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def network_settings(locate: Callable[[str, Folder], str]) -> tuple[dict[str, str], dict[str, Folder]]:
    """The variables for a step with network, and the host's folders that they point into."""
    from urllib.request import url2pathname

    folders = {"host.certificates": Folder(certificates().parent)}
    settings = proxies() | pip_settings()
    bundle = locate("host.certificates", folders["host.certificates"]) + "/" + BUNDLE_NAME
    settings |= dict.fromkeys(BUNDLE_VARIABLES, bundle)

    def seen_by_step(location: str) -> str | None:
        if is_remote(location):
            return location
        path = Path(url2pathname(location[5:].removeprefix("//")) if location.startswith("file:") else location)
        if not (path := path.expanduser().absolute()).is_dir():
            return None
        name = f"host.packages{len(folders)}"
        folders[name] = Folder(path)
        return _file_url(locate(name, folders[name]))

    for name in PIP_LOCATIONS:
        if locations := " ".join(filter(None, map(seen_by_step, settings.pop(name, "").split()))):
            settings[name] = locations
    return settings, folders


def _file_url(path: str) -> str:
    return (PurePosixPath if path.startswith("/") else PureWindowsPath)(path).as_uri()
