"""The words and the id of one finding."""

import functools
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from pipeline.binaries.names import demangle, qualified_name
from pipeline.diagnose.hits import Hit, Line
from pipeline.diagnose.lines import shortened
from pipeline.record.findings import Finding, Location, finding_id, missing_symbol_id

_MAX_LISTED = 20
_MAX_DETAILS = 4
_FOLDERS = re.compile(r"""(?:\b[A-Za-z]:)?(?<![\w.+@~-])[\w.+@~-]*(?:[/\\]+[\w.+@~-]+)*[/\\]+""")
_VARYING = re.compile(
    r"\bgfx[0-9a-f]+\b|\b0x[0-9a-fA-F]+|\b[0-9a-f]{6,}\b|\b\d+(?:\.\d+)*|\b(?:cc|tmp)\w{6,}(?=\.)|\bcmTC_\w+"
)
_IMPORTED = re.compile(r"^__declspec\(dllimport\) ")


def describe(hit: Hit) -> Finding:
    captures, rule = hit.captures, hit.rule
    names = [demangle(_IMPORTED.sub("", captures[group])) for group in ("missing", "symbol") if group in captures]
    if "library" in captures:
        names.append(_base_name(captures["library"]))
    line = captures.get("line", "")
    location = Location(captures["file"], int(line) if line.isdecimal() else None) if "file" in captures else None
    said = " ".join([captures.get("message", hit.text.strip()), *hit.details[:_MAX_DETAILS]])
    if "missing" in captures:
        identity, said = _missing_id(names[0]), names[0]
    else:
        subject = (
            qualified_name(names[0]) if "symbol" in captures else names[0] if names else _without_varying_parts(said)
        )
        identity = finding_id(rule.kind, rule.name, subject, _base_name(location.file) if location else "")
    return Finding(
        id=identity,
        kind=rule.kind,
        message=shortened(f"{rule.summary}: {said}" if rule.summary else said),
        confidence="certain" if _is_certain(hit) else "probable",
        rule=rule.name,
        line=hit.line,
        symbols=names,
        location=location,
        referenced_by=list(dict.fromkeys(hit.objects)),
        output=captures.get("output"),
        excerpt=[shortened(text) for text in (*hit.before, hit.text, *hit.after)][:_MAX_LISTED],
        repeats=hit.repeats,
    )


def _is_certain(hit: Hit) -> bool:
    """A symptom is `certain` only if it is a named test's failure, where the kind cannot be anything else."""
    return not hit.probable and (hit.rule.role == "cause" or hit.rule.name == "test-failed")


def unclassified(ending: Sequence[Line], clue: Hit | None) -> Finding:
    printed = [line for line in ending if not line.text.lstrip().startswith(("+", "##["))] or ending
    said = clue.text.strip() if clue else ""
    detail = f"the first error near its end is: {said}" if clue else "these are its last lines"
    return Finding(
        id=finding_id("unclassified", _without_varying_parts(said or "".join(line.text for line in printed[-1:]))),
        kind="unclassified",
        message=shortened(
            f"the step failed and no rule knows why; {detail}" if ending or clue else "the step failed with no output"
        ),
        confidence="probable",
        line=clue.line if clue else printed[-1].number if printed else None,
    )


def add_repeat(finding: Finding, repeat: Finding) -> None:
    finding.repeats += repeat.repeats
    finding.location = finding.location or repeat.location
    for name in repeat.referenced_by:
        if len(finding.referenced_by) < _MAX_LISTED and name not in finding.referenced_by:
            finding.referenced_by.append(name)


def add_follow_on(finding: Finding, hit: Hit) -> None:
    if len(finding.follow_on) < _MAX_LISTED and (text := shortened(hit.text.strip())) not in finding.follow_on:
        finding.follow_on.append(text)


@functools.lru_cache(maxsize=1024)
def _missing_id(symbol: str) -> str:
    return missing_symbol_id(qualified_name(symbol))


def _base_name(path: str) -> str:
    return PureWindowsPath(path).name  # which takes either slash


def _without_varying_parts(message: str) -> str:
    """`message` without what differs from run to run or cell to cell: folders, numbers, addresses and targets."""
    return " ".join(_VARYING.sub("#", _FOLDERS.sub("", message[:1000])).split())
