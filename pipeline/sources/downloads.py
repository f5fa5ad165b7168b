"""Pinned files: from a URL, from the package indexes that pip is set to use, or from this machine."""

import html
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from pipeline.config.pins import Source
from pipeline.errors import BadInput, MachineError, PipelineError
from pipeline.paths import cache_root
from pipeline.redaction import without_credentials
from pipeline.retries import CONTACT_SECONDS, Notify, Transient, Unreachable, retried, retry_after, silent
from pipeline.sources.trees import Trees, selector
from pipeline.store.digests import digest, file_digest
from pipeline.store.entries import Store

if TYPE_CHECKING:
    import requests

DEFAULT_INDEX = "https://pypi.org/simple"
PIP_TIMEOUT = 15  # seconds of silence, as pip allows by default
MAX_BYTES = 16 * 2**30


class Missing(BadInput):
    pass


def file_name(source: Source) -> str:
    name = source.file or unquote(urlsplit(source.url or "").path)
    return re.split(r"[/\\:]", name)[-1].strip(".") or "archive"


def download(source: Source, *, store: Store | None = None, notify: Notify = silent) -> Path:
    """The verified file itself, under its own name."""
    if source.path:
        if not source.path.is_file():
            raise BadInput("expected an archive or a wheel here", source.path)
        _verify(source.path, source.sha256, str(source.path))
        return source.path
    if not source.sha256:
        raise BadInput("only a source with 'url', 'pypi' or 'path' is a file")
    name, store = file_name(source), store or Store(cache_root())
    with store.slot(_key(source)) as slot:
        if not (folder := slot.finished()):
            location = _locate(source, notify)
            notify(f"downloading {name}")
            obtain(location, slot.draft() / name, source.sha256, notify, store.while_waiting)
            folder = slot.publish()
        return folder / name


def _key(source: Source) -> str:
    return digest("download", source.sha256, file_name(source))


def archive_tree(trees: Trees, source: Source, only: Sequence[str], notify: Notify) -> tuple[str | None, str]:
    """The file's SHA-256, and the tree that it unpacks to."""

    def make() -> str:
        from pipeline.sources.archives import read_archive

        return read_archive(trees.objects, download(source, store=trees.store, notify=notify), selector(only))

    sha256 = file_digest(download(source)) if source.path else source.sha256
    return sha256, trees.objects.once(("archive", sha256, list(only)), str, make, trees.has)


def check_downloadable(source: Source, store: Store) -> str:
    """Says where the file would come from, without downloading it."""
    with store.slot(_key(source)) as slot:
        if slot.entry:
            return "in the cache"
    location = _locate(source, silent)
    if local := _local(location):
        local.stat()
        return "on this machine"
    with http_get(location):
        return "reachable"


def _verify(file: Path, wanted: str | None, origin: str) -> None:
    if wanted and (found := file_digest(file)) != wanted:
        raise BadInput(f"{origin} has the SHA-256 {found}, but its pin says {wanted}; the pin or the file is wrong")


def shown_url(url: str) -> str:
    """The URL without its login and its query, which may hold a signature."""
    return without_credentials(url).partition("?")[0]


def _local(location: str) -> Path | None:
    from urllib.request import url2pathname

    if location.lower().startswith(("http://", "https://")):
        return None
    return Path(url2pathname(urlsplit(location).path) if location.startswith("file:") else location).expanduser()


def obtain(location: str, target: Path, sha256: str | None, notify: Notify, while_waiting: Callable[[], None]) -> None:
    if local := _local(location):
        if not local.is_file():
            raise BadInput(f"{shown_url(location)} is neither a file nor an http or https address")
        shutil.copyfile(local, target)
        return _verify(target, sha256, location)
    seen: set[str] = set()

    def attempt() -> None:
        while_waiting()
        with http_get(location) as response, target.open("wb") as file:
            # Undecoded: some servers label a .tar.gz as gzip-encoded, and the checksum is of the file.
            for chunk in response.raw.stream(2**16, decode_content=False):
                while_waiting()
                file.write(chunk)
                if file.tell() > MAX_BYTES:
                    raise BadInput(f"{shown_url(location)} is larger than the limit of {MAX_BYTES // 2**30} GiB")
        if not sha256 or (found := file_digest(target)) == sha256:
            return
        if found not in seen:
            seen.add(found)
            raise Transient(f"the download of {shown_url(location)} is corrupt: its SHA-256 is {found}, not {sha256}")
        _verify(target, sha256, shown_url(location))  # the same wrong bytes twice mean a wrong pin

    return retried(attempt, notify)


@contextmanager
def http_get(
    url: str, accept: str = "*/*", encoding: str = "identity", missing: Sequence[int] = (404, 410)
) -> Iterator["requests.Response"]:
    import requests
    import urllib3

    from pipeline.executors.network import certificates, pip_settings

    settings, answered = pip_settings(), False
    proxy, read_timeout = settings.get("PIP_PROXY"), _read_timeout(settings)
    ask = partial(
        requests.request,
        proxies={"http": proxy, "https": proxy} if proxy else None,
        verify=str(certificates()) if url.lower().startswith("https") else True,
        stream=True,
    )
    headers = {"Accept": accept, "Accept-Encoding": encoding}
    hops: list[str] = []

    def check_host(address: str) -> None:
        known = urljoin(address, "/") in (urljoin(hop, "/") for hop in hops)
        hops.append(address)
        if read_timeout > PIP_TIMEOUT and not known:
            # A mirror may be slow to get a file, so a HEAD request first checks that the host answers at all.
            ask("HEAD", urljoin(address, "/"), timeout=CONTACT_SECONDS, allow_redirects=False).close()

    def follow(response: requests.Response, **_: object) -> None:
        if response.is_redirect:
            check_host(urljoin(response.url, response.headers["Location"]))

    try:
        check_host(url)
        with ask(
            "GET", url, headers=headers, timeout=(CONTACT_SECONDS, read_timeout), hooks={"response": follow}
        ) as response:
            status, answered = response.status_code, True
            answer = f"{shown_url(url)} answered {status} {response.reason}"
            if status >= 500 or status in (408, 429):
                raise Transient(answer).after(retry_after(response.headers))
            if status >= 400:
                raise Missing(answer) if status in missing else MachineError(answer)
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        if isinstance(error, ValueError):
            raise BadInput(f"{shown_url(url)} is not a valid address") from error
        if not answered:
            way = f", to which {shown_url(url)} redirects" if hops[1:] else ""
            raise Unreachable(f"cannot reach {shown_url(hops[-1])}{way}: {_root_cause(error)}") from error
        raise Transient(f"cannot download {shown_url(url)}: {_root_cause(error)}") from error


def _read_timeout(settings: Mapping[str, str]) -> float:
    written = settings.get("PIP_TIMEOUT") or settings.get("PIP_DEFAULT_TIMEOUT") or PIP_TIMEOUT
    try:
        return float(written)
    except ValueError as error:
        raise BadInput(f"pip's timeout is '{written}'; set it to a number of seconds") from error


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return shown_url(str(error))


def _locate(source: Source, notify: Notify) -> str:
    """The source's URL, or else the location of its file in the indexes that pip is set to use."""
    if source.url:
        return source.url
    from pipeline.executors.network import pip_settings

    project, name, settings = source.pypi or "", file_name(source), pip_settings()
    pages = settings.get("PIP_FIND_LINKS", "").split()
    if settings.get("PIP_NO_INDEX", "no").lower() in ("no", "n", "0", "false", "off"):
        indexes = [settings.get("PIP_INDEX_URL", DEFAULT_INDEX), *settings.get("PIP_EXTRA_INDEX_URL", "").split()]
        pages += [f"{index.rstrip('/')}/{re.sub(r'[-_.]+', '-', project).lower()}/" for index in indexes]
    faults: list[PipelineError] = []
    for page in pages:
        try:
            if link := retried(partial(_link, page, name), notify):
                return link
        except Missing:
            continue
        except MachineError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]
    raise BadInput(f"no file {name} of the project {project} is at {', '.join(map(shown_url, pages)) or 'any index'}")


def _link(page: str, name: str) -> str | None:
    if folder := _local(page):
        if (folder / name).is_file():
            return str(folder / name)
        index = folder / "index.html" if folder.is_dir() else folder
        if not index.is_file():
            return None
        base, listing = index.absolute().as_uri(), index.read_text(encoding="utf-8", errors="replace")
    else:
        with http_get(page, "application/vnd.pypi.simple.v1+html, text/html;q=0.9", "gzip") as response:
            base, listing = response.url, response.content.decode(errors="replace")
    for href in re.findall(r"""href\s*=\s*["']([^"']+)""", listing, re.IGNORECASE):
        link = urldefrag(html.unescape(href)).url
        if unquote(urlsplit(link).path).rpartition("/")[2] == name:
            return _with_login(urljoin(base, link), page)
    return None


def _with_login(link: str, page: str) -> str:
    """An index's credentials go to its own origin only."""
    there, here = urlsplit(link), urlsplit(page)
    same = (there.scheme, there.netloc) == (here.scheme, here.netloc.rpartition("@")[2])
    return there._replace(netloc=here.netloc).geturl() if same else link
