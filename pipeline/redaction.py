"""The secrets that this command knows of, and their masking by value in text, records and logs."""

import base64
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar, cast
from urllib.parse import unquote

from pipeline.errors import MachineError

Record = TypeVar("Record")

SHORTEST_SECRET = 6  # hiding a setting such as `1` or `true` would garble every log
_SHORTEST_TOKEN = 20  # a user name this long is taken for a token, as in https://TOKEN:x-oauth-basic@host
_LONGEST_ESCAPE = 40  # bytes for one character
_LONGEST_HELD_LINE = 1 << 16
_LOGIN = re.compile(r"(?:(ssh)://|://|^(?=[^/\s:@]+:))([^/\s]+)@", re.IGNORECASE)
_SECRET_NAME = r"[\w-]{0,40}?(?:token|secret|password|signature|credential|api[_-]?key|(?<![\w-])sig)"
_NAMED_VALUE = re.compile(rf"[?&|]{_SECRET_NAME}=([^\s&|#'\"]+)", re.IGNORECASE)
_QUERY = re.compile(r"(://[^\s?#]{1,2000})\?([^\s#'\"]+)")
_TOKEN_VARIABLES = ("GITHUB_TOKEN", "GH_TOKEN")
_URL_VARIABLES = re.compile(r"PIP_|\w+_(?:PROXY|MIRROR)$", re.IGNORECASE)
# The product makes these fields itself and reads them back. A passed value such as `passed` or /home/me must not
# change them.
_OWN_FIELDS = {
    *("id", "name", "axes", "cell", "cells", "component", "suite", "recipe", "targets", "target", "gpus", "matrix"),
    *("verdict", "status", "state", "kind", "rule", "reason_code", "counts", "executor", "unselected", "started"),
    *("path", "log", "results", "input", "folder", "inventory", "sha256", "tree", "commit", "inputs"),
    *("test_sources", "manifest"),
}


def credentials(settings: Iterable[str]) -> list[str]:
    """The passwords and tokens inside the URLs of these settings. An SSH user is not one."""
    found = []
    for setting in settings:
        for is_ssh, login in _LOGIN.findall(setting):
            user, _, password = login.partition(":")
            if password or not is_ssh:
                secrets = [password or user, *([user] if len(user) >= _SHORTEST_TOKEN else [])]
                found += [login, *secrets, *map(unquote, secrets)]
        found += [form for value in _NAMED_VALUE.findall(setting) for form in (value, unquote(value))]
    return found


def without_credentials(text: str) -> str:
    """With its URLs in a form that can be stored: no login but an SSH user, and no token in the query."""

    def login(match: re.Match[str]) -> str:
        return f"{match[1]}://{match[2].partition(':')[0]}@" if match[1] else "://"

    def query(match: re.Match[str]) -> str:
        kept = "&".join(part for part in match[2].split("&") if not _NAMED_VALUE.match(f"&{part}"))
        return match[1] + (kept and f"?{kept}")

    return _QUERY.sub(query, re.sub(r"(ssh)?://([^/\s]+)@", login, text, flags=re.IGNORECASE))


@dataclass(frozen=True)
class _Form:
    """One way in which a secret can appear."""

    literal: bytes  # a part that no escaping changes, which is much faster to search for than the pattern
    pattern: bytes
    longest: int
    mask: bytes = b"***"


def _forms(secret: str) -> list[_Form]:
    raw = secret.encode(errors="surrogateescape")
    # A shell or a parser of command lines may have dropped its quotes.
    droppable = "\"'\\" if len(re.sub(r"[\"'\\]", "", secret)) >= SHORTEST_SECRET else ""
    escaped = b"".join(_escapes(character) + b"?" * (character in droppable) for character in secret)
    literal = max(re.findall(rb"[A-Za-z0-9]*", raw), key=len)
    wide = secret.encode("utf-16-le", "surrogatepass")  # as Windows tools write
    encoded = base64.b64encode(unquote(secret).encode(errors="surrogateescape")).rstrip(b"=")  # an HTTP Basic header
    return [
        _Form(literal, escaped, len(secret) * _LONGEST_ESCAPE),
        _Form(wide, re.escape(wide), len(wide), "***".encode("utf-16-le")),
        _Form(encoded, re.escape(encoded), len(encoded)),
    ]


def _escapes(character: str) -> bytes:
    """Matches the character as it is, or as XML, JSON, Python, a URL or a shell escapes it, or two of them."""
    raw = character.encode(errors="surrogateescape")
    if raw.isalnum():
        return raw
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).encode().split()
    coded = [
        b"".join(rb"%%(?:25)?%02x" % byte for byte in raw),
        rb"\\{1,4}".join(b"x%02x" % byte for byte in raw),
        rb"\\{1,4}".join(b"u" + unit for unit in units),
        rb"x%02x|U%08x|&(?:amp;)?#(?:0{0,3}%d|x0{0,3}%x);" % ((ord(character),) * 4),
    ]
    named = {"&": b"&(?:amp;)?amp;", "<": b"&(?:amp;)?lt;", ">": b"&(?:amp;)?gt;", '"': b"&(?:amp;)?quot;"}
    named |= {"'": rb"""&(?:amp;)?apos;|'"'"'|'\\''""", " ": rb"\+", "$": rb"\$\$", "\t": b"t"}
    special = [named[character]] if character in named else []
    return rb"\\{0,7}(?:(?i:%s)|%s)" % (b"|".join([*coded, *special]), re.escape(raw))


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        lines = {line.strip() for value in values for line in value.splitlines()}
        self.values = frozenset(line for line in lines if len(line) >= SHORTEST_SECRET)
        longest_first = sorted(self.values, key=lambda value: (-len(value), value))
        self._forms = [form for value in longest_first for form in _forms(value)]
        self.longest = max((form.longest for form in self._forms), default=0)  # in bytes, however it is escaped

    def __bool__(self) -> bool:
        return bool(self.values)

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        present = (form for form in self._forms if form.literal in data)
        return [match.span() for form in present for match in re.finditer(form.pattern, data)]

    def mask(self, data: bytes) -> bytes:
        for form in self._forms:
            if form.literal in data:
                data = re.sub(form.pattern, form.mask, data)
        return data


_known = Secrets()
_public: set[str] = set()
_lock = threading.Lock()


def known_secrets() -> Secrets:
    return _known


def remember_secrets(values: Iterable[str], public: Iterable[str] = ()) -> None:
    """A value made only of `public` words is no secret. A variable that lists GPU targets is such a value."""
    global _known
    with _lock:
        _public.update(public)
        if added := {value for value in values if not _public.issuperset(re.split("[;, ]+", value))} - _known.values:
            _known = Secrets(_known.values | added)


def reset_secrets(arguments: Iterable[str] = (), environment: Mapping[str, str] = {}) -> None:
    """A command starts with those of its arguments and environment. Its matrix and its steps add theirs."""
    global _known
    _public.clear()
    urls = [word for word in arguments if "://" in word]
    urls += [value for name, value in environment.items() if _URL_VARIABLES.match(name)]
    _known = Secrets([*credentials(urls), *(environment.get(name, "") for name in _TOKEN_VARIABLES)])


def mask(text: str) -> str:
    if not _known:
        return text
    data = text.encode(errors="surrogatepass")
    return text if (hidden := _known.mask(data)) == data else hidden.decode(errors="replace")


def mask_record(record: Record) -> Record:
    """A copy with its texts masked, or the record itself if it holds no secret."""
    import msgspec

    with suppress(TypeError, UnicodeEncodeError):  # what JSON cannot hold is searched field by field
        if not _known or not _known.spans(msgspec.json.encode(record)):
            return record
    return cast(Record, _masked_fields(record) if isinstance(record, dict) else _masked(record, own=False))


def _masked(value: Any, *, own: bool) -> Any:
    if isinstance(value, str):
        return value if own else mask(value)
    if type(value) in (list, tuple):
        return type(value)(_masked(item, own=own) for item in value)
    if isinstance(value, dict) and not own:
        masked: dict[Any, Any] = {}
        for number, (key, item) in enumerate(_masked_fields(value).items()):
            name = _masked(key, own=False)  # two tests whose ids differ only in a secret must stay two
            masked[f"{name} ({number})" if name in masked else name] = item
        return masked
    if names := getattr(value, "__struct_fields__", None) or getattr(value, "__dataclass_fields__", None):
        return type(value)(**_masked_fields({name: getattr(value, name) for name in names}))
    return value


def _masked_fields(fields: Mapping[Any, Any]) -> dict[Any, Any]:
    """The list of artifacts describes files that are never rewritten, so it must stay true to them."""
    return {key: item if key == "artifacts" else _masked(item, own=key in _OWN_FIELDS) for key, item in fields.items()}


class MaskedLog:
    """Appends to a file. A secret is hidden even if it arrives in two pieces, since a line waits for its end."""

    def __init__(self, path: Path, secrets: Iterable[str] = ()) -> None:
        self._secrets = Secrets([*secrets, *_known.values])
        self._held = b""
        self._lock = threading.Lock()
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("ab", buffering=0)
        except OSError as error:
            raise self._unwritable(error) from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, self._file:
            self._append(self._held)

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._file.closed:  # a server that the step left behind may still be writing
                return
            data = self._held + data
            cut = self._safe_cut(data)
            self._held = data[cut:]
            self._append(data[:cut])

    def note(self, message: str) -> None:
        self.write(f"rocm-pipeline: {message}\n".encode())

    def _safe_cut(self, data: bytes) -> int:
        """How much of `data` can be written without splitting a secret."""
        if not self._secrets:
            return len(data)
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > _LONGEST_HELD_LINE + self._secrets.longest:
            cut = len(data) - self._secrets.longest
            for start, end in sorted(self._secrets.spans(data), reverse=True):
                cut = start if start < cut < end else cut
        return cut

    def _append(self, data: bytes) -> None:
        rest = self._secrets.mask(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: OSError) -> MachineError:
        return MachineError(f"The log cannot be written: {error.strerror}.", self.path)
