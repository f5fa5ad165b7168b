"""Requests to GitHub's REST API: the token, retries, rate limits and paging."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from pipeline.errors import BadInput, MachineError
from pipeline.files import atomic_path
from pipeline.retries import Transient, Unreachable, retried, retry_after

PAUSES = (0.5, 1.5, 3.0, 5.0, 10.0)  # GitHub's server errors often last some seconds
TIMEOUT = (6, 60)  # seconds to connect, and between bytes
MAX_PAGES = 200
MAX_DOWNLOAD = 32 * 2**30
Value = TypeVar("Value")


class NotFound(BadInput):
    """GitHub answers the same for what does not exist and for what the caller may not see."""


class AccessDenied(MachineError):
    """The token is missing, or lacks the permission."""


def pause(seconds: float) -> None:
    time.sleep(seconds)


class Api:
    def __init__(self) -> None:
        self._base = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").strip().rstrip("/")
        self._host = urlsplit(self._base).netloc.rpartition("@")[2]
        self._token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise BadInput("the token in GITHUB_TOKEN or GH_TOKEN holds a space or a character that no token has")
        self._session = requests.Session()
        self._session.auth = self._authorize  # requests drops the header when a redirect leaves the API's origin
        self._session.headers.update({"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"})

    def __enter__(self) -> "Api":
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def json(self, path: str, what: str, **query: str | int) -> Any:
        return self._request(self._base + path, what, lambda response: response.json(), params=query)

    def raw(self, path: str, what: str, accept: str, **query: str) -> bytes:
        return self._request(self._base + path, what, lambda r: r.content, params=query, headers={"Accept": accept})

    def send(self, method: str, path: str, what: str, body: object) -> Any:
        return self._request(self._base + path, what, lambda response: response.json(), method, json=body)

    def pages(self, path: str, what: str, **query: str | int) -> Iterator[Any]:
        url: str = self._base + path
        params: Mapping[str, str | int] = {"per_page": 100, **query}
        for _ in range(MAX_PAGES):
            page, links = self._request(url, what, lambda response: (response.json(), response.links), params=params)
            yield page
            if "next" not in links:
                return
            url, params = links["next"]["url"], {}
        raise BadInput(f"{what} fills more than the limit of {MAX_PAGES} pages")

    def items(self, path: str, what: str, key: str | None = None, **query: str | int) -> Iterator[Any]:
        for page in self.pages(path, what, **query):
            yield from page[key] if key else page

    def download(self, path: str, what: str, destination: Path) -> Path:
        """The file appears whole or not at all."""

        def save(response: requests.Response) -> None:
            with draft.open("wb") as file:
                for chunk in response.iter_content(2**20):
                    file.write(chunk)
                    if file.tell() > MAX_DOWNLOAD:
                        raise BadInput(f"{what} is larger than the limit of {MAX_DOWNLOAD // 2**30} GiB")

        with atomic_path(destination) as draft:
            self._request(self._base + path, what, save)
        return destination

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token and (request.url or "").startswith(self._base + "/"):
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(
        self, url: str, what: str, read: Callable[[requests.Response], Value], method: str = "GET", **options: Any
    ) -> Value:
        action = f"get {what} from" if method == "GET" else f"write {what} to"

        def failure(cause: str) -> str:
            return f"could not {action} {self._host} ({cause}); check the network and proxy"

        def attempt() -> Value:
            try:
                with self._session.request(method, url, timeout=TIMEOUT, stream=True, **options) as response:
                    if response.ok:
                        return read(response)
                    if response.status_code >= 500:
                        raise Transient(failure(f"HTTP {response.status_code}")).after(retry_after(response.headers))
                    raise self._error_of(response, what)
            except requests.RequestException as error:
                kind = Unreachable if isinstance(error, requests.ConnectionError) else Transient
                raise kind(failure(type(error).__name__)) from None  # the error's text may hold a signed address

        # A POST that got no answer may have been carried out, and a second one would duplicate it.
        return retried(attempt, pauses=() if method == "POST" else PAUSES, sleep=pause)

    def _error_of(self, response: requests.Response, what: str) -> BadInput | MachineError:
        status = response.status_code
        if wait := _rate_limit_wait(response):
            advice = "try again then" if self._token else "set GITHUB_TOKEN for a higher one"
            limit = f"the rate limit of {self._host} is used up for {wait:.0f} more seconds; {advice}"
            return Transient(limit).after(wait)
        if status == 410:
            return NotFound(f"{what} expired on GitHub")
        if status in (404, 422):
            return NotFound(
                f"{what} is not on {self._host}" + ("" if self._token else "; if private, set GITHUB_TOKEN")
            )
        advice = "check that the token is valid and has the permission" if self._token else "set GITHUB_TOKEN"
        return AccessDenied(f"{self._host} refused {what} (HTTP {status}); {advice}")


def _rate_limit_wait(response: requests.Response) -> float | None:
    if response.status_code not in (403, 429):
        return None
    if wait := retry_after(response.headers):
        return wait
    reset = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(1, int(reset) - time.time() + 1)
    return 60 if response.status_code == 429 or "rate limit" in response.text.lower() else None
