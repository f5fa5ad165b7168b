"""The root causes among the errors of one failed step: the innermost error of the unit that failed comes first."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pipeline.diagnose.hints import error_like_lines, hint_for
from pipeline.diagnose.hits import NEAR, Hit
from pipeline.diagnose.relevance import ASSERTIONS, is_reason
from pipeline.diagnose.rule import Rule
from pipeline.diagnose.units import TEST_UNITS, Units

_JUST_BEFORE = 12
_SAME_MESSAGE = 6  # lines
_TOOL_ENDINGS = ("compiler-stopped", "linker-failed", "linker-dump")
_TEST_FAILED = Rule("test-failed", kind="test")
_GOOGLETEST_ERROR = re.compile(r"\.c(?:pp|c)\(\d+\): error: ")
_LINK_OUTPUT = re.compile(r"\.(?:so[\d.]*|dll|pyd|exe|dylib)$")
# When one process of a job dies, the others report that they lost it.
_LOST_PEER = re.compile(
    r"localhost|127\.0\.0\.1|\b0\.0\.0\.0|Watchdog caught|ncclRemoteError|remote process exited|TCPStore|/gloo/"
)


def roots_of(hits: Sequence[Hit], units: Units, rules: Sequence[Rule]) -> list[Hit]:
    """Empty if nothing names a kind."""
    hits = _without_lost_peers(
        [_with_kind_of_unit(hit, hits[index + 1 : index + _JUST_BEFORE], units) for index, hit in enumerate(hits)]
    )
    causes = _in_failed_edges([hit for hit in hits if hit.rule.role == "cause"], units)
    about_tests = any(hit.rule.kind == "test" or (hit.raised and _is_in_test(hit, units)) for hit in hits)
    if about_tests and (lead := _test_reason(hits, units, rules)):
        return [lead, *(hit for hit in causes if hit.line != lead.line)]
    known = [hit for hit in hits if hit.rule.kind != "unclassified"]
    for role in ("cause", "symptom", "suspect", "wrapper"):
        if roots := causes if role == "cause" else [hit for hit in known if hit.rule.role == role]:
            first = roots[0]
            if explainers := [hit for hit in known if hit.rule.role != role and hit.explains(first)]:
                return roots + explainers[:1]
            if role in ("symptom", "wrapper") and not is_reason(first):
                return [*_error_behind(first, hits, units, rules), *roots]
            return [_probable_if_survivable(first, hits), *roots[1:]]
    # A test was running when its process or its runner gave up.
    for hit in hits:
        if hit.rule.role == "wrapper" and "silent" not in hit.captures and _is_in_test(hit, units):
            errors = _error_behind(hit.with_rule(kind="test"), hits, units, rules)
            return errors or [_as_test_failure(hit, units, rules)]
    return []


def _probable_if_survivable(cause: Hit, hits: Sequence[Hit]) -> Hit:
    """A program may have survived this error and died of a later one. In `setup.py`, any error is one of set-up too."""
    in_setup = cause.raised_in == "configure" and cause.rule.kind != "configure"
    later_exceptions = (
        hit for hit in hits if hit.line > cause.line and hit.raised and hit.rule.name == "python-exception"
    )
    survivable = cause.rule.recoverable and not cause.raised and any(later_exceptions)
    return replace(cause, probable=cause.probable or in_setup or survivable)


def _with_kind_of_unit(hit: Hit, following: Sequence[Hit], units: Units) -> Hit:
    """The same words mean different things from a compiler, a linker, a test and `setup.py`."""
    if hit.rule.name == "compile-error" and _GOOGLETEST_ERROR.search(hit.text) and units.at(hit.line, "test"):
        return replace(hit.with_rule(name="assertion", kind="test", role="symptom"), captures={})
    if hit.rule.kind == "compile" and hit.rule.role == "cause" and "file" not in hit.captures:
        tools = (other for other in following if other.line - hit.line <= _JUST_BEFORE and other.agrees(hit, "output"))
        ending = next((other for other in tools if other.rule.name in _TOOL_ENDINGS), None)
        linking = "linking" in hit.captures or _LINK_OUTPUT.search(hit.captures.get("output", ""))
        if ending.rule.kind == "link" if ending else linking:
            return hit.with_rule(kind="link", summary=hit.rule.summary.replace("compiler", "linker"))
    if hit.raised_in == "configure" and hit.rule.name in ("assertion", "gpu-exception"):
        return replace(hit.with_rule(kind="configure"), probable=True)
    return hit


def _without_lost_peers(hits: list[Hit]) -> list[Hit]:
    first = next((hit.line for hit in hits if is_reason(hit) and not _LOST_PEER.search(hit.text)), None)
    return [hit for hit in hits if first is None or hit.line < first or not _LOST_PEER.search(hit.text)]


def _in_failed_edges(causes: list[Hit], units: Units) -> list[Hit]:
    """Once an edge has failed with an error of its own, what the build survived before it is not the cause."""
    first = next((hit.line for hit in causes if units.failed_at(hit.line, "edge")), 0)
    return [
        hit
        for hit in causes
        if hit.line >= first
        or not hit.rule.recoverable
        or (hit.rule.kind in ("compile", "link", "infrastructure") and first - hit.line <= NEAR)
    ]


def _is_in_test(hit: Hit, units: Units) -> bool:
    return hit.raised_in == "test" or hit.from_pytest or bool(units.at(hit.line, *TEST_UNITS))


def _test_reason(hits: Sequence[Hit], units: Units, rules: Sequence[Rule]) -> Hit | None:
    reasons = _without_logged_errors([hit for hit in hits if is_reason(hit)], units)
    if not reasons:
        return None
    lead = reasons[0]
    if not _is_specific(lead):
        lead = _deeper_reason(lead, reasons[1:], units) or lead
    if _is_specific(lead):
        # A test can provoke these itself, by what it downloads, compiles or waits for.
        provoked = lead.rule.kind not in ("gpu-runtime", "load") and _is_in_test(lead, units)
        return replace(lead, probable=lead.probable or provoked)
    if banner := next((hit for hit in hits if hit.line == lead.line - 1 and "banner" in hit.captures), None):
        return replace(banner, details=[f"- {lead.text.strip()}"], after=[lead.text])
    return _as_test_failure(lead, units, rules)


def _is_specific(hit: Hit) -> bool:
    own_server = hit.rule.kind == "infrastructure" and _LOST_PEER.search(hit.text)
    return hit.rule.kind not in ("test", "unclassified") and not own_server


def _without_logged_errors(reasons: list[Hit], units: Units) -> list[Hit]:
    """Libraries log errors that they survive. Those do not outrank what a failed test itself raised."""
    own = next((hit for hit in reasons if hit.rule.role != "cause" and units.failed_at(hit.line, *TEST_UNITS)), None)
    if own is None:
        return reasons
    return [
        hit
        for hit in reasons
        if hit.raised
        or hit.rule.role != "cause"
        or not hit.rule.recoverable
        or hit.rule.kind == "gpu-runtime"
        or (own.rule.name not in ASSERTIONS and units.failed_at(hit.line, *TEST_UNITS))
    ]


def _deeper_reason(lead: Hit, later: Sequence[Hit], units: Units) -> Hit | None:
    """What a test's output or the rest of its exception says about why it failed."""
    unit = units.failed_at(lead.line, "report", "test")
    same_test = [hit for hit in later if units.failed_at(hit.line, "report", "test") is unit]
    if lead.rule.name in ASSERTIONS:
        near = (hit for hit in same_test if hit.line - lead.line <= _SAME_MESSAGE or not hit.rule.recoverable)
        return next(filter(_is_specific, near), None)
    workers = [hit for hit in same_test if hit.traceback and units.at(hit.line, "captured")]
    others = [hit for hit in later if hit.raised and hit.rule.kind in ("gpu-runtime", "load")]
    return next(filter(_is_specific, same_test), None) or next(iter(workers + others), None)


def _as_test_failure(hit: Hit, units: Units, rules: Sequence[Rule]) -> Hit:
    name = next((unit.name for unit in units.at(hit.line, *TEST_UNITS) if unit.name), "")
    said = hit.text.strip().removeprefix("E ").lstrip()
    message = said if name in said else f"{name}: {said}"
    is_sure = hit.rule.name in ASSERTIONS or (is_reason(hit) and _is_in_test(hit, units))
    if (hinted := hint_for(hit, rules)) and hinted.rule.kind != "test":  # its words suggest another kind
        is_sure = False
    return replace(hit, rule=_TEST_FAILED, captures=hit.captures | {"message": message}, probable=not is_sure)


def _error_behind(symptom: Hit, hits: Sequence[Hit], units: Units, rules: Sequence[Rule]) -> list[Hit]:
    """A tool says that it failed just after its own error, which takes the tool's kind if no rule knows it."""
    kind = symptom.rule.kind
    if kind in ("compile", "link"):
        for hit in hits:
            just_before = 0 < symptom.line - hit.line <= _JUST_BEFORE
            if "error" in hit.captures and just_before and hit.agrees(symptom, "output"):
                return [hit.with_rule(kind=kind, role="cause", explains=(kind,))]
    if kind != "test":
        return []
    suspects = [hit for hit in hits if hit.rule.role == "suspect" and units.failed_at(hit.line, "report", "test")]
    if not suspects and (symptom.rule.role == "wrapper" or symptom.rule.name == "test-crash"):
        reach = _JUST_BEFORE if symptom.rule.role == "wrapper" else 3
        suspects = list(error_like_lines(symptom.preceding, rules, after=symptom.line - reach - 1))[-1:]
    for hit in suspects[:1]:
        hinted = hit if hit.rule.kind != "unclassified" else hint_for(hit, rules)
        if hinted and (hinted is hit or hinted.rule.kind in ("gpu-runtime", "load")):
            return [hinted.with_rule(explains=("test",))]
        return [_as_test_failure(hit, units, rules)]
    return []
