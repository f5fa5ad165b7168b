"""Tells a download that failed because its step has no network apart from a real network fault."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from pipeline.executors.base import Step
from pipeline.record.findings import Finding

_NEVER_ONLINE = {"hipify", "check"}  # even with `network: true`
_NETWORK_RULES = {"network", "connection", "dependency-not-cloned"}
_NO_CONNECTION = re.compile(r"(?i)could(?:n't| not) (?:resolve|connect)|name resolution|network is unreachable")
_DOWNLOAD = re.compile(r"(?i)\bdownload(?:ing)?\b(?![\w/\\.-])")
_NEARBY = 10  # lines; CMake gives a download's status below its error


def blame_missing_network(step: Step, findings: Sequence[Finding], log: Path) -> None:
    """Names the cause and the key in the message of each finding that is a failed download."""
    if step.network or step.name in _NEVER_ONLINE:
        return
    for finding in findings:
        if finding.rule in _NETWORK_RULES or (finding.kind not in ("compile", "link") and _is_download(finding, log)):
            advice = f"a download failed; in Docker, '{step.name}' has no network without 'network: true'"
            finding.message = f"{advice} ({finding.message})"


def _is_download(finding: Finding, log: Path) -> bool:
    first = max((finding.line or 0) - _NEARBY, 0)
    with log.open(encoding="utf-8", errors="replace", newline="\n") as lines:
        nearby = islice(lines, first, first + 2 * _NEARBY)
        return bool(_DOWNLOAD.search(finding.message)) or any(map(_NO_CONNECTION.search, nearby))
