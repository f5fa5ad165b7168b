"""From the recognised lines of one log to its findings: which step failed, why, and what followed from that."""

import re
from collections.abc import Sequence

from pipeline.diagnose.describe import add_follow_on, add_repeat, describe, unclassified
from pipeline.diagnose.hints import error_like_lines, hint_for, verdicts
from pipeline.diagnose.hits import NEAR, Hit, Line, Scan
from pipeline.diagnose.lines import shortened
from pipeline.diagnose.relevance import ENDING_LINES, outside_harmless_units, steps_of, unrecovered
from pipeline.diagnose.roots import roots_of
from pipeline.diagnose.rule import Rule
from pipeline.diagnose.units import Units
from pipeline.record.findings import Finding

MAX_FINDINGS = 50
MAX_SYMBOLS = 200
_VERY_END = 3  # lines
_FATAL = re.compile(r"(?i)(?:error|exception|fatal)\b|\b(?:failed|failure|aborting)\W*$")


def findings_of(scan: Scan, rules: Sequence[Rule], *, failed: bool) -> list[Finding]:
    """Root cause first."""
    units = Units(scan.marks, scan.last_line)
    relevant = [_with_notes(hit) for hit in outside_harmless_units(scan.hits, units)]
    _name_outputs(relevant)
    findings: list[Finding] = []
    tolerated: list[Hit] = []
    for passed, hits in steps_of(relevant, units):
        hits = unrecovered(hits, units, scan.last_line, failed=failed)
        if passed:
            tolerated = hits if any(hit.rule.kind == "test" for hit in hits) and not findings else tolerated
        elif findings:  # later steps upload and clean up, and often fail as a result
            later = _explained([hit for hit in hits if hit.rule.role != "suspect"], units, rules)
            findings += [finding for finding in later if finding.kind in ("compile", "link", "test", "gpu-runtime")]
        elif hits:
            findings = _explained(hits, units, rules) or [_unexplained(scan, hits, units, rules)]
    if not findings:
        findings = _from_failed_units(scan, relevant, units) or _from_last_lines(scan, units, rules, failed=failed)
    if tolerated and findings and findings[0].kind == "unclassified":  # a later step may only repeat their failure
        findings = [*map(_as_probable, _explained(tolerated, units, rules)), *findings]
    return findings[:MAX_FINDINGS]


def _with_notes(hit: Hit) -> Hit:
    """An `error:` with no location is a compiler's if a compiler's note follows it."""
    return hit.with_rule(name="compiler-error", kind="compile", role="cause") if "diagnostic" in hit.captures else hit


def _explained(hits: list[Hit], units: Units, rules: Sequence[Rule]) -> list[Finding]:
    if not (roots := roots_of(hits, units, rules)):
        return []
    findings, owners = _gather(_cause_first(roots))
    _attach_symptoms(hits, owners)
    _list_sibling_symbols(findings)
    # With errors of two kinds, only their order says which is the root, unless a build tool blames the first.
    if len({finding.kind for finding in findings}) > 1 and not findings[0].output:
        _as_probable(findings[0])
    return findings


def _as_probable(finding: Finding) -> Finding:
    finding.confidence = "probable"
    return finding


def _unexplained(scan: Scan, hits: list[Hit], units: Units, rules: Sequence[Rule]) -> Finding:
    """The step failed, and no rule names a kind. A hint may; either way the step's last lines are shown."""
    wrappers = [hit for hit in hits if hit.rule.role == "wrapper" and "silent" not in hit.captures]
    edges = [hit for hit in hits if hit.captures.keys() & {"step", "ended_step"}]
    ending = next((hit.preceding for hit in wrappers if hit.preceding and "step" not in hit.captures), scan.ending)
    errors = [hit for hit in hits if hit.rule.role != "wrapper"]
    # An exception, or an error of the failed edge, ended the step. An earlier `error:` may not have.
    errors.sort(key=lambda hit: not (hit.raised or hit.annotated or "output" in hit.captures))
    passed_on = {hit.line for hit in hits}
    after = max((hit.line for hit in scan.hits if hit.rule.role == "success" and hit.line < hits[-1].line), default=0)
    after = max([after, *(step.first for step in units.at(hits[0].line, "step") if step.has_start)])
    others = [hit for hit in _error_like(ending, after, units, rules) if hit.line not in passed_on]
    commands = [hit for hit in wrappers if "command" in hit.captures]
    decisive = [hit for hit in errors if hit.traceback or (hit.raised and not others)]
    for clue in decisive or [*errors, *others, *edges[:1], *commands]:
        if hinted := hint_for(clue, rules):
            return _with_ending(describe(hinted), ending, clue)
    clues = [*errors, *others[-1:], *edges[:1], *(hit for hit in wrappers if hit.raised and not commands)]
    first = next(iter(clues), None)
    finding = unclassified(ending, first)
    finding.output = next((hit.captures["step"] for hit in edges if "step" in hit.captures), None)
    return _with_ending(finding, ending, first)


def _error_like(lines: Sequence[Line], after: int, units: Units, rules: Sequence[Rule]) -> list[Hit]:
    passes = (unit.last for unit in units.of("test", "stream") if unit.outcome == "passed")
    after = max([after, *(line for line in passes if lines and line <= lines[-1].number)])
    return outside_harmless_units(list(error_like_lines(lines, rules, after=after)), units)


def _with_ending(finding: Finding, ending: Sequence[Line], clue: Hit | None = None) -> Finding:
    shown = {*ending, *([Line(clue.line, clue.text)] if clue else [])}
    finding.excerpt = [shortened(line.text) for line in sorted(shown)]
    return finding


def _from_failed_units(scan: Scan, relevant: list[Hit], units: Units) -> list[Finding]:
    """A unit failed with no known error. A later success cancels a failed build step, but never a failed test."""
    last_success = max((hit.line for hit in relevant if hit.rule.role == "success"), default=0)
    marked = outside_harmless_units(scan.failed_units, units)
    failures = [hit for hit in relevant if "verdict" in hit.captures]
    failures += [hit for hit in marked if hit.rule.kind == "test" or hit.line > last_success]
    for passed, hits in steps_of(sorted(failures, key=lambda hit: hit.line), units):
        if not passed:
            first = hits[0]
            finding = _as_probable(describe(first)) if first.rule.kind == "test" else unclassified(scan.ending, first)
            return [_with_ending(finding, first.preceding or scan.ending, first)]
    return []


def _from_last_lines(scan: Scan, units: Units, rules: Sequence[Rule], *, failed: bool) -> list[Finding]:
    """No line says that the job failed, but its last lines may look like an error."""
    successes = [hit.line for hit in scan.hits if hit.rule.role == "success"]
    recent = 0 if failed else max([scan.last_line - ENDING_LINES, *units.progress[-1:]])
    after = max([recent, *successes])
    said = _error_like(scan.ending, after, units, rules)
    known = {hit.line for hit in scan.hits}
    said = [hit for hit in said if failed or hit.line not in known]
    stated = outside_harmless_units(list(verdicts(scan.ending, rules, after=after)), units)
    for clue in said:
        if hinted := hint_for(clue, rules):
            return [_with_ending(describe(hinted), scan.ending)]
    if stated and stated[0].rule.kind == "test":
        return [_with_ending(describe(stated[0]), scan.ending)]
    if failed or stated or any(scan.last_line - hit.line < _VERY_END and _FATAL.search(hit.text) for hit in said):
        clues = said[-1:] or stated
        return [_with_ending(unclassified(scan.ending, clues[0] if clues else None), scan.ending)]
    return []


def _name_outputs(hits: list[Hit]) -> None:
    """Ninja names what it was making before the errors, and make after them."""
    step = None
    waiting: list[Hit] = []
    for hit in hits:
        if "step" in hit.captures:
            step, waiting = hit.captures["step"], []
        elif "ended_step" in hit.captures:
            for earlier in waiting:
                if hit.line - earlier.line <= NEAR:
                    earlier.captures.setdefault("output", hit.captures["ended_step"])
            step, waiting = None, []
        elif "end" in hit.captures or hit.rule.role == "success":
            step, waiting = None, []
        elif step:
            hit.captures.setdefault("output", step)
        else:
            waiting.append(hit)


def _cause_first(roots: list[Hit]) -> list[Hit]:
    """The earliest comes first, unless a later line says why it happened: a full disk, say."""
    cause = next((hit for hit in roots if hit.explains(roots[0])), roots[0])
    return [cause, *(hit for hit in roots if hit is not cause)]


def _gather(roots: list[Hit]) -> tuple[list[Finding], list[tuple[Hit, Finding]]]:
    """The findings, and for each hit the finding that stands for it."""
    findings: dict[str, Finding] = {}
    owners: list[tuple[Hit, Finding]] = []
    leader = roots[0]
    for hit in roots:
        finding = describe(hit)
        if finding.id in findings:
            owner = findings[finding.id]
            add_repeat(owner, finding)
        elif findings and (_follows(hit, leader, owners[-1][0]) or len(findings) == MAX_FINDINGS):
            owner = next(reversed(findings.values()))
            add_follow_on(owner, hit)
            _add_symbols(owner, finding)
        else:
            owner = findings[finding.id] = finding
            leader = hit
        if hit.last_read:
            owner.follow_on.append(f"the log has more lines like line {hit.line:,}; they were not read")
        owners.append((hit, owner))
    return list(findings.values()), owners


def _follows(hit: Hit, leader: Hit, previous: Hit) -> bool:
    """Whether `hit` is part of the failure that `leader` began and `previous` last continued."""
    kind = hit.rule.kind
    if leader.explains(hit) or leader.line < hit.line <= leader.line + len(leader.after):
        return True
    if kind != leader.rule.kind or "missing" in hit.captures or not hit.agrees(leader, "output"):
        return False
    if kind == "compile":  # one mistake confuses the compiler for the rest of its file
        return "output" in hit.captures or hit.captures.get("file") in (leader.captures.get("file"), None)
    near = abs(hit.line - previous.line) <= NEAR
    if kind == "link":
        return near and (hit.rule.name == leader.rule.name or hit.rule.name == "compiler-crash")
    return kind == "test" or (near and kind in ("infrastructure", "patch", "gpu-runtime", "load"))


def _attach_symptoms(hits: list[Hit], owners: list[tuple[Hit, Finding]]) -> None:
    """A symptom goes under the first finding of its step, or else under the first of all."""
    taken = {hit.line for hit, _ in owners}
    by_output = {finding.output: finding for _, finding in reversed(owners) if finding.output}
    for hit in hits:
        if hit.line not in taken and not hit.captures.keys() & {"step", "silent"} and hit.rule.role != "suspect":
            output = hit.captures.get("output") or hit.captures.get("ended_step")
            add_follow_on(by_output.get(output or "", owners[0][1]), hit)


def _list_sibling_symbols(findings: list[Finding]) -> None:
    """The first finding of a failed link lists, after its own symbol, all the others that the link lacks."""
    firsts: dict[str | None, Finding] = {}
    for finding in findings:
        if finding.kind == "link" and finding.symbols:
            _add_symbols(firsts.setdefault(finding.output, finding), finding)


def _add_symbols(owner: Finding, finding: Finding) -> None:
    if len(owner.symbols) < MAX_SYMBOLS and owner.kind == finding.kind:
        owner.symbols = list(dict.fromkeys(owner.symbols + finding.symbols))[:MAX_SYMBOLS]
