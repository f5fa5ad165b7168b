"""The first finding of each labelled log, as it is and as CI systems wrap it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import pytest

from pipeline.diagnose.logs import diagnose_log

HERE = Path(__file__).parent


@dataclass
class Case:
    name: str
    text: str
    kind: str
    lines: list
    symbols: list
    location: str | None


def samples(folder):
    for case in json.loads((HERE / folder / "expected.json").read_text()):
        text = (HERE / folder / case["file"]).read_bytes().decode()
        location = case["location"] and "{file}:{line}".format(**case["location"])
        yield Case(f"{folder}/{case['file']}", text, case["kind"], case["lines"], case["symbols"], location)


def families(file):
    for section in (HERE / file).read_text("utf-8").split("\n=== ")[1:]:
        heading, *lines = section.splitlines()
        name, kind, symbols, location = (part.strip() for part in f"{heading}||".split("|")[:4])
        marked = [number for number, line in enumerate(lines, 1) if line.startswith("!")]
        text = "".join(f"{line.removeprefix('!')}\n" for line in lines)
        yield Case(name, text, kind, marked, symbols.split(", ") if symbols else [], location or None)


RECORDED = {
    "clang-cl": ("compile", 1, [], "typo.cpp:2"),
    "clang-colour": ("compile", 1, [], "typo.cpp:2"),
    "clang-crash": ("compile", 1, [], None),
    "clang-werror": ("compile", 1, [], "unused.cpp:2"),
    "cmake-package": ("configure", 7, [], None),
    "cmake-syntax": ("configure", 1, [], None),
    "cmake-target": ("configure", 8, [], None),
    "ctest": ("test", 14, [], None),
    "good-cmake": ("none", 0, [], None),
    "hipcc-device-link": ("link", 1, ["scale(int)"], None),
    "hipcc-inline-assembly": ("compile", 1, [], "asm.hip:3"),
    "hipcc-local-memory": ("compile", 1, [], "lds.hip:3"),
    "hipcc-undeclared": ("compile", 1, [], "typo.hip:3"),
    "hipcc-unknown-target": ("compile", 1, [], None),
    "lld-duplicate": ("link", 1, ["twice()"], None),
    "lld-link-duplicate": ("link", 1, ["twice"], None),
    "lld-link-missing-library": ("link", 1, ["rocdsp.lib"], None),
    "lld-link-undefined": ("link", 1, ["dsp::gain(int)"], None),
    "lld-missing-library": ("link", 1, ["-lrocdsp"], None),
    "lld-relocation": ("link", 1, [], None),
    "lld-undefined": ("link", 1, ["dsp::gain(int)"], "call.cpp:2"),
    "ninja-compile": ("compile", 14, [], "typo.cpp:2"),
    "ninja-link": ("link", 15, ["dsp::gain(int)"], None),
}


def recorded():
    for log in sorted(HERE.glob("recorded/*.log")):
        kind, line, symbols, location = RECORDED[log.stem]
        yield Case(log.stem, log.read_bytes().decode(), kind, [line], symbols, location)


def prefixed(prefix):
    return lambda text: re.sub(r"(?m)^(?=.*\n)", prefix, text).encode()


WRAPPERS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "actions": prefixed("2026-01-05T10:00:00.1234567Z "),
    "gh": prefixed("build (gfx942)\tCompile\t2026-01-05T10:00:00.1234567Z "),
    "jenkins": prefixed("[2026-01-05T10:00:00.123Z] "),
    "buildkite page": prefixed("  | [2026-01-05T10:00:00Z] "),
    "buildkit": prefixed("#12 104.2 "),
    "msbuild": prefixed("  7>"),
    "pip": prefixed("      "),
    "sub-project": prefixed("[rocFFT configure] "),
    "colour": prefixed("\x1b[0m\x1b[91m"),
    "buildkite": prefixed("\x1b_bk;t=1795000100000\x07"),
    "escapes inside words": lambda text: re.sub(
        "(?<=[a-zA-Z])(?=[rR:])", "\x1b(B\x1b[m\x1b]0;title\x1b\\\\", text
    ).encode(),
    "progress": prefixed("[3/9] Building\r\x1b[K"),
}


CASES = [*samples("failures"), *samples("misread-logs"), *families("families.txt"), *families("units.txt"), *recorded()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_root_cause_comes_first_however_the_log_is_wrapped(case, tmp_path):
    log = tmp_path / "build.log"
    log.write_bytes(case.text.encode())
    findings = diagnose_log(log)
    if case.kind == "none":
        assert findings == []
    else:
        first = findings[0]
        assert first.kind == case.kind
        assert first.line in case.lines or not case.lines
        assert [symbol for symbol in case.symbols if not any(symbol in found for found in first.symbols)] == []
        place = first.location and f"{PureWindowsPath(first.location.file).name}:{first.location.line}"
        assert place == case.location

    def gist(found):
        return [(finding.id, finding.line, finding.symbols, finding.location) for finding in found]

    for name, wrap in WRAPPERS.items():
        log.write_bytes(wrap(case.text))
        assert gist(diagnose_log(log)) == gist(findings), name
