"""Reads JUnit XML from pytest, PyTorch, unittest-xml-reporting, gtest and ctest, as a stream."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from xml.parsers import expat

from pipeline.errors import BadInput
from pipeline.record.suites import Result
from pipeline.suites.plain import cut_passes, cut_skips, may_hold_quoted_markup
from pipeline.suites.plugin.ids import dotted
from pipeline.suites.results import Tests, brief, worse
from pipeline.suites.sparse import PASS, SEPARATOR, SparseReport
from pipeline.suites.tracebacks import failure

_NO_TEST = "(no test)"
_CHUNK = 2**18
_TEXT_LIMIT = 2**16
_TAG_LIMIT = 2**24  # bytes of one tag or comment, after long values are shortened
_VALUE_END = re.compile(rb'["<]|-->|]]>')
_CHARACTER_END = re.compile(rb"[^&]{0,32}(?=&)|[^&]{32}[\x80-\xbf]*")
_NEVER_STARTED = ("1970-01-01", "1969-12-31")  # gtest writes time zero, in the local time zone
_STATES = {"failure": "fail", "error": "fail", "skipped": "skip"} | dict.fromkeys(
    ("rerun", "flakyFailure", "flakyError"), "flaky"
)
_SUBTEST = re.compile(r"(test\w*) [(\[].*[)\]]", re.DOTALL)
_FIXTURE = re.compile(r"(?:setUp|tearDown)(?:Class|Module) \((.*)\)")
_CHECKOUT = re.compile(r"\A(?:[A-Za-z]:)?(?=[\\/])(?:.*[\\/]tests?[\\/]|.*[\\/])")  # differs by machine
_FAILING = re.compile(r"fail|err|time|abort|crash|broken")
_SKIPPED = re.compile(r"not.?run|disable|skip|ignore|pending")
_GTEST_PLACE = re.compile(r"\A.*?(?::\d+|\(\d+\)|unknown file):?\n")


class NotJUnit(BadInput):
    """XML of another kind, which a folder of reports may also hold."""


def read_junit(path: Path, *, detailed: bool = True) -> Tests:
    """Without `detailed`, results have no times and no output, and equal ones share their memory."""
    return read_sparse(path, detailed=detailed).all_tests()


def read_sparse(path: Path, *, detailed: bool) -> SparseReport:
    reader = _JUnitReader(path, detailed)
    try:
        with path.open("rb") as file:
            for chunk in _chunks(file):
                reader.feed(chunk)
        return reader.finish()
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        if error.code == expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS]:
            cause = "it ends early, as when its writer is killed"
        raise BadInput(f"the report is not valid XML: {cause}", path, error.lineno) from error
    except (ValueError, LookupError) as error:
        raise BadInput(f"the report cannot be decoded: {error}", path, 1) from error


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    """Drops the end of a very long attribute value, since expat rescans an unfinished tag for every chunk."""
    in_value = False
    while chunk := file.read(_CHUNK):
        if in_value and len(chunk) > _TEXT_LIMIT and not _VALUE_END.search(chunk):
            yield kept[0] if (kept := _CHARACTER_END.match(chunk)) else b""
            while (chunk := file.read(_CHUNK)) and not (end := _VALUE_END.search(chunk)):
                pass
            chunk = chunk[end.start() :] if chunk and end else b""
        quote = chunk.rfind(b'"')
        opens = in_value if quote < 0 else chunk[quote - 1 : quote] == b"="
        in_value = opens and chunk.find(b"<", quote + 1) < 0
        yield chunk


@lru_cache(maxsize=4096)
def _prefix(classname: str, file: str | None) -> str:
    """PyTorch and unittest give a bare class and its file, where pytest gives `module.Class`."""
    group = dotted(classname)
    if file and file.endswith(".py") and "." not in group and group != (module := dotted(_CHECKOUT.sub("", file))):
        is_module = classname.rpartition(".")[0] in ("test", "tests") or not group.lstrip("_")[:1].isupper()
        group = group if is_module else f"{module}.{group}"
    return f"{group}::"


def ctest_id(name: str) -> str:
    """ctest calls a gtest test `Suite.Name`."""
    suite, dot, test = name.partition(".")
    return f"{dotted(suite)}::{test}" if dot else name


class _JUnitReader:
    def __init__(self, path: Path, detailed: bool) -> None:
        self._report = SparseReport()
        self._passes: dict[str, list[str]] = defaultdict(list)
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._root
        self.parser.EntityDeclHandler = self._refuse_entity
        self._path = path
        self._detailed = detailed
        self._test = ""
        self._case: dict[str, str] = {}
        self._own = PASS  # the result of this <testcase>
        self._earlier: Result | None = None  # of those before it with the same id
        self._text = ""
        self._suites: list[str | None] = []
        self._plain = not detailed
        self._last_byte = b""
        self._parsed_bytes = 0

    def feed(self, chunk: bytes) -> None:
        self._plain = self._plain and not may_hold_quoted_markup(chunk, self._last_byte)
        self._last_byte = chunk[-1:]
        if not self._plain:
            self._parse(chunk)
            return
        rest, passes = cut_passes(chunk.decode("latin-1"))
        rest, skips = cut_skips(rest)
        self._parse(rest.encode("latin-1"))
        for classname, name, file, message in zip(*skips, strict=True):
            self._report.add(_prefix(classname, file) + name, _shared("skip", message))
        for key, names in passes.items():
            group, _, inner = _prefix(*key).partition("::")
            self._passes[group].append(inner + names.replace(SEPARATOR, SEPARATOR + inner) if inner else names)

    def _parse(self, data: bytes) -> None:
        self.parser.Parse(data, False)
        self._parsed_bytes += len(data)
        # The index is a C long, which wraps on Windows. It is -1 while expat defers its work.
        if (index := self.parser.CurrentByteIndex) >= 0 and (self._parsed_bytes - index) % 2**31 > _TAG_LIMIT:
            raise self._refuse(f"a tag or comment is longer than the limit of {_TAG_LIMIT // 2**20} MiB")

    def finish(self) -> SparseReport:
        self.parser.Parse(b"", True)
        while self._passes:
            group, names = self._passes.popitem()
            self._report.passes[group] = SEPARATOR.join(names)
        self._report.by_pytest = self._suites == ["pytest"]
        return self._report

    def _refuse(self, message: str, kind: type[BadInput] = BadInput) -> BadInput:
        return kind(message, self._path, self.parser.CurrentLineNumber)

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self._refuse(f"the report declares the entity '{name}'; entities are never expanded")

    def _root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag not in ("testsuites", "testsuite"):
            raise self._refuse(f"not a JUnit report: it starts with <{tag}>, not <testsuites>", NotJUnit)
        self.parser.StartElementHandler = self._start
        self._start(tag, attributes)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "testcase":
            classname, name = attributes.get("classname"), attributes.get("name")
            if classname and name and " " not in name and "status" not in attributes:
                self._test = test = _prefix(classname, attributes.get("file")) + name
                result = PASS
            else:
                self._test = test = self._unusual_id(attributes)
                result = _by_status(attributes)
            self._case = attributes
            if self._detailed:
                result = Result(result.state, result.reason, _seconds(attributes))
            self._own, self._earlier = result, self._report.add(test, result)
        elif tag in _STATES:
            self._outcome(tag, attributes)
        elif tag == "testsuite":
            self._test, self._case = "", attributes
            self._suites.append(attributes.get("name"))

    def _unusual_id(self, attributes: dict[str, str]) -> str:
        classname, name = attributes.get("classname"), attributes.get("name")
        if name is None:
            return _NO_TEST
        if "status" in attributes and classname == name and "result" not in attributes:
            return ctest_id(name)
        if classname is None and self._suites and self._suites[-1]:  # other suites may use the same name
            classname = self._suites[-1]
        if not classname:  # a whole file or class, which could not be collected or set up
            fixture = _FIXTURE.fullmatch(name)
            return dotted(fixture[1] if fixture else name) or _NO_TEST
        subtest = _SUBTEST.fullmatch(name) if "timestamp" in attributes else None  # only unittest's have both
        return _prefix(classname, attributes.get("file")) + (subtest[1] if subtest else name)

    def _outcome(self, tag: str, attributes: dict[str, str]) -> None:
        state, message = _STATES[tag], attributes.get("message", "")
        if not self._test:  # it belongs to the suite itself
            if state != "fail":
                return
            self._test = dotted(self._case.get("name", "")) or _NO_TEST
            self._own, self._earlier = PASS, self._report.tests.get(self._test)
        if "result" in self._case:
            message = _GTEST_PLACE.sub("", message)
        elif state == "skip" and self._case.get("status") == "notrun" and not message.startswith("SKIP_"):
            state = "fail"  # ctest could not start it
        if state == "skip" and attributes.get("type") in ("pytest.xfail", "XFAIL"):
            state = "xfail"
        if message.startswith("collection ") or not message or (self._detailed and state in ("fail", "flaky")):
            self._read_text(tag, state, message)
        else:
            self._set(state, message)

    def _read_text(self, tag: str, state: str, message: str) -> None:
        def keep(text: str) -> None:
            self._text = (self._text + text)[-_TEXT_LIMIT:]

        def end(closed: str) -> None:
            if closed == tag:
                self.parser.CharacterDataHandler = self.parser.EndElementHandler = None
                self._set(state, _reason(message, self._text), self._text)

        self._text = ""
        self.parser.CharacterDataHandler, self.parser.EndElementHandler = keep, end

    def _set(self, state: str, reason: str, output: str = "") -> None:
        own = self._own
        if own.state == "fail" and own.reason:
            return
        state = "fail" if own.state == "fail" else state
        if not self._detailed:
            own = _shared(state, reason[:2000])
        elif state in ("fail", "flaky"):
            own = failure(state, reason, output, own.seconds)
        else:
            own = Result(state, brief(reason), own.seconds)
        self._own = own
        self._report.tests[self._test] = worse(self._earlier, own) if self._earlier else own


@lru_cache(maxsize=4096)
def _shared(state: str, reason: str) -> Result:
    return Result(state, brief(reason))


def _by_status(attributes: dict[str, str]) -> Result:
    if "name" not in attributes:
        return Result("fail", "a <testcase> has no name, as when pytest is interrupted in a test")
    status = attributes.get("status", "").lower()
    if _FAILING.match(status):
        return Result("fail")
    if _SKIPPED.match(status) or attributes.get("result") == "skipped":
        return Result("skip", "disabled" if status == "disabled" or attributes.get("result") == "suppressed" else "")
    if attributes.get("result") == "completed" and attributes.get("timestamp", "").startswith(_NEVER_STARTED):
        return Result("skip", "it never started: gtest's global environment skipped or failed")
    return PASS


def _reason(message: str, text: str) -> str:
    """pytest says only "collection skipped" or "collection failure", and ends the text with the cause."""
    if message and not message.startswith("collection "):
        return message
    if skipped := re.search(r"""["']Skipped: (.*)["']\)\s*$""", text):
        return skipped[1]
    return text.rstrip().rpartition("\n")[2].removeprefix("E ") or message


def _seconds(attributes: dict[str, str]) -> float:
    try:
        seconds = float(attributes.get("time", 0))
    except ValueError:
        return 0
    return seconds if 0 <= seconds < 1e9 else 0
