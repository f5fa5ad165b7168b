"""The root cause of a failure, from its log."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.diagnose.causes import findings_of
from pipeline.diagnose.inputs import Log, NotALog, open_logs
from pipeline.diagnose.rulebook import Rule, load_rules
from pipeline.diagnose.scan import scan
from pipeline.errors import BadInput
from pipeline.record.findings import Finding, merge_findings


def diagnose_log(
    path: Path, *, name: str | None = None, failed: bool = False, rule_files: Sequence[Path] = ()
) -> list[Finding]:
    """The findings of a file, folder or archive, root cause first, with `name` as their input.

    `failed` says that the step is known to have failed, so there is always a finding.
    A missing symbol's finding is about `symbols[0]`; the first finding of a link lists that link's others after it.
    """
    name = name or str(path)
    return diagnose_logs(open_logs(path, name), name, load_rules(rule_files), failed=failed)


def diagnose_logs(logs: Iterable[Log], name: str, rules: Sequence[Rule], *, failed: bool = False) -> list[Finding]:
    findings: list[Finding] = []
    refusal: BadInput | None = BadInput("holds no log", name)
    for log in logs:
        try:
            findings += _diagnose(log, rules, failed=failed)
            refusal = None
        except NotALog as error:
            refusal = error if log.name == name else refusal
    if refusal:
        raise refusal
    return in_order(findings)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The findings of several logs, each once. What names a cause comes before what does not."""
    return sorted(merge_findings(findings), key=lambda finding: finding.kind == "unclassified")


def _diagnose(log: Log, rules: Sequence[Rule], *, failed: bool) -> list[Finding]:
    scanned = scan(log.blocks(refuse_binary=not failed), rules)
    if not (scanned.ending or scanned.hits or failed):
        raise NotALog("is empty; the step may not have started, or its output went elsewhere", log.name)
    findings = findings_of(scanned, rules, failed=failed)
    for finding in findings:
        finding.input = log.name
    return findings
