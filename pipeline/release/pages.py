"""The HTML of a pip index: PEP 503, with PEP 658's metadata under its old name and PEP 714's."""

import hashlib
from collections.abc import Iterable
from html import escape
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from pipeline.release.wheels import WheelFile

PAGE = "index.html"
Link = dict[str, str | None]  # the attributes of an anchor
Links = dict[str, Link]  # by the name of the file or project


def wheel_link(wheel: WheelFile, sha256: str) -> Link:
    metadata = f"sha256={hashlib.sha256(wheel.metadata).hexdigest()}"
    link: Link = {"href": f"{quote(wheel.path.name)}#sha256={sha256}"}
    link |= {"data-requires-python": wheel.requires_python} if wheel.requires_python else {}
    return link | {"data-dist-info-metadata": metadata, "data-core-metadata": metadata}


def project_links(projects: Iterable[str]) -> Links:
    return {project: {"href": f"{project}/"} for project in projects}


def listed_sha256(link: Link) -> str | None:
    return (link["href"] or "").partition("#sha256=")[2] or None


def read_page(folder: Path) -> Links:
    """Every attribute is kept, such as a `data-yanked` that someone added."""
    links: Links = {}

    class Reader(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if tag == "a" and (href := dict(attrs).get("href")):
                links[unquote(urlsplit(href).path.rstrip("/").rpartition("/")[2])] = dict(attrs)

    if (folder / PAGE).is_file():
        Reader().feed((folder / PAGE).read_text("utf-8-sig", errors="replace"))
    return links


def page(title: str, links: Links) -> bytes:
    head = f'<meta charset="utf-8"><meta name="pypi:repository-version" content="1.0"><title>{escape(title)}</title>'
    rows = [f"<a {_attributes(link)}>{escape(name)}</a><br>" for name, link in sorted(links.items())]
    return "\n".join(["<!DOCTYPE html>", f"<html><head>{head}</head><body>", *rows, "</body></html>", ""]).encode()


def _attributes(link: Link) -> str:
    return " ".join(name if value is None else f'{name}="{escape(value)}"' for name, value in link.items())
