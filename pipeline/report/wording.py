"""Phrases that every form of the report shares."""

import shlex
from collections.abc import Mapping

from pipeline.record.audit import KernelChange
from pipeline.record.comparison import Change, TimingChange
from pipeline.record.findings import Finding
from pipeline.record.sources import SourceRecord
from pipeline.record.suites import Excused, Timing
from pipeline.text import counted, listed

_STATES = {"fail": "failed", "pass": "passed", "skip": "skipped", "not-run": "not run"}
_MEASURES = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "vgpr_spills": "VGPR spills",
    "sgpr_spills": "SGPR spills",
    "scratch_bytes": "scratch bytes",
    "lds_bytes": "LDS bytes",
    "occupancy": "waves per SIMD",
    "code_bytes": "code bytes",
}


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60:02} min"


def tests_text(counts: Mapping[str, int]) -> str:
    states = dict.fromkeys([*_STATES, *counts])
    return ", ".join(f"{counts[state]:,} {_STATES.get(state, state)}" for state in states if counts.get(state))


def counts_text(counts: Mapping[str, int]) -> str:
    """Counts such as `skip->pass`, with those that stayed as they were summed up."""
    moved = {kind: count for kind, count in counts.items() if len(set(kind.split("->"))) > 1}
    words = [f"{count:,} {kind.replace('->', ' to ')}" for kind, count in moved.items()]
    same = sum(counts.values()) - sum(moved.values())
    return ", ".join([*words, f"{same:,} unchanged"] if same else words)


def subject(change: Change) -> str:
    return counted(change.tests, "test") if change.test == "*" else change.test


def change_remark(change: Change) -> str:
    return f"promised by {change.promised_by}" if change.promised_by else change.excuse


def excuse_text(excused: Excused) -> str:
    if excused.by_history:
        return "excused by the history"
    return f"waived until {excused.until}" if excused.until else "known unstable"


def timing_text(timing: Timing) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if timing.median >= s), (1e-9, "ns"))
    spread = "" if timing.spread is None else f" +/- {timing.spread / scale:,.2f}"
    return f"{timing.median / scale:,.2f}{spread} {unit}"


def timing_verdict(change: TimingChange) -> str:
    return f"{change.percent:+.1f}%, {change.verdict.replace('-', ' ')}{', over the limit' if change.blocking else ''}"


def revision(source: SourceRecord) -> str:
    named = f"commit {source.commit}" if source.commit else f"SHA-256 {source.sha256}" if source.sha256 else None
    return (named or f"tree {source.tree}") + (" with uncommitted changes" if source.uncommitted else "")


def source_text(source: SourceRecord) -> str:
    return f"{source.location}{f'#{source.ref}' if source.ref else ''} ({revision(source)})"


def fixed_text(finding: Finding) -> str:
    if not finding.fixed_by:
        return "fixed"
    return f"fixed by {'patch' if len(finding.fixed_by) == 1 else 'patches'} {listed(finding.fixed_by)}"


def evidence(finding: Finding) -> list[tuple[str, list[str]]]:
    """The names and places of a finding, each kind under its label."""
    labelled = {
        "Symbol": [symbol for symbol in finding.symbols if symbol not in finding.message],
        "Test": finding.tests if len(finding.tests) > 1 else [],
        "Wanted by": finding.referenced_by,
        "Making": [finding.output] if finding.output else [],
        "Source": [str(finding.location)] if finding.location else [],
        "CUDA source": [str(finding.origin)] if finding.origin else [],
        "Led to": finding.follow_on,
    }
    return [(label, values) for label, values in labelled.items() if values]


def code_spans(text: str) -> list[str]:
    """Splits at backticks, so that every second part is code. Text whose backticks do not pair up stays whole."""
    parts = text.split("`")
    return parts if len(parts) % 2 and "``" not in text else [text]


def command(argv: list[str]) -> str:
    return shlex.join(argv)


def kernel_text(change: KernelChange) -> str:
    if change.before is None or change.after is None:
        return "new" if change.after else "gone"
    pairs = ((name, getattr(change.before, field), getattr(change.after, field)) for field, name in _MEASURES.items())
    return ", ".join(f"{name} {_figure(old)} to {_figure(new)}" for name, old, new in pairs if old != new)


def _figure(value: int | None) -> str:
    return "unknown" if value is None else f"{value:,}"
