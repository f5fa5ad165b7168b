"""The parts of a repository's address, however it is written."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

_REMOTE = re.compile(
    r"(?!file:)[a-z][a-z0-9+]*://(?:[^/]*@)?(?P<host>[^/]+)/(?P<path>.*)"
    r"|(?:[^/@]+@)?(?P<ssh_host>[^/\\:]{2,}):(?!//)(?P<ssh_path>.+)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    """In lower case and without `.git` or credentials, so that two spellings of one repository are equal."""

    host: str  # empty for a folder
    owner: str
    name: str

    @classmethod
    def of(cls, url: str) -> "Address":
        url = url.strip().lower()
        if match := _REMOTE.fullmatch(url):
            host, path = match["host"] or match["ssh_host"], match["path"] or match["ssh_path"] or ""
        else:
            host, path = "", url.removeprefix("file://").replace("\\", "/")
        parts: list[str] = []
        for part in path.removesuffix("/").removesuffix(".git").split("/"):
            if part == "..":  # servers and file systems resolve it, so the owner is what is left
                parts = parts[:-1]
            elif part not in ("", "."):
                parts.append(part)
        return cls(host, "/".join(parts[:-1]), "".join(parts[-1:]))

    @property
    def on_github(self) -> bool:
        """On the server that GITHUB_API_URL serves."""
        server = urlsplit(os.environ.get("GITHUB_SERVER_URL") or "https://github.com").netloc.lower()
        return self.host.removeprefix("www.") == server
