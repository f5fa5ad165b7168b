"""What went wrong, wherever it was seen: in a log, a binary, a pin or a patch."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

Confidence = Literal["certain", "probable"]
TEST_FINDINGS = ("test-failed", "more-tests-failed")  # the rules whose findings repeat the results of tests


class Location(Struct, frozen=True):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class Finding(Struct, kw_only=True):
    id: str
    kind: str  # link, load, compile, configure, patch, infrastructure, gpu-runtime, test, unclassified, ...
    message: str
    confidence: Confidence = "certain"  # only a cause that is inferred from a log can be `probable`
    rule: str = ""  # what recognised it
    input: str | None = None  # the log or file it was read from; in a run, relative to the run's folder
    line: int | None = None  # in `input`, from 1
    cells: list[str] = []
    component: str | None = None
    symbols: list[str] = []  # demangled
    location: Location | None = None  # in the source, as the tool named it
    origin: Location | None = None  # the CUDA line that hipify made `location` from
    referenced_by: list[str] = []  # the objects that want a missing symbol
    output: str | None = None  # the file that the failed step was making
    excerpt: list[str] = []  # the lines of `input` that show it
    follow_on: list[str] = []  # later errors that it caused
    repeats: int = 1
    explanation: list[str] = []  # why, one sentence each, from evidence alone
    tests: list[str] = []  # the first few of the tests that failed for this cause
    reproduce: list[str] = []  # a command, as argv
    fixed_by: list[str] = []  # for a baseline's finding that is gone: the patches that the evidence credits

    def __post_init__(self) -> None:
        # These rules are guesses. Runs that were stored without `confidence` get it here.
        if self.rule.startswith(("about-", "making-")):
            self.confidence = "probable"


def finding_id(kind: str, *identity: str) -> str:
    """Stable across runs, so `identity` must hold no line number, cell, time or absolute path."""
    return f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"


def failed_test_id(test: str) -> str:
    return finding_id("test", "test-failed", test)


def missing_symbol_id(qualified_name: str) -> str:
    """One id for a missing symbol, whichever linker, loader or audit met it. The name has no signature."""
    return finding_id("link", "undefined", qualified_name)


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """One finding per id, in first-seen order, listing every cell and object that it was seen in."""
    merged: dict[str, Finding] = {}
    for finding in findings:
        first = merged.get(finding.id)
        merged[finding.id] = (
            finding
            if first is None
            else structs.replace(
                first,
                cells=list(dict.fromkeys(first.cells + finding.cells)),
                referenced_by=list(dict.fromkeys(first.referenced_by + finding.referenced_by)),
                explanation=first.explanation or finding.explanation,
                location=first.location or finding.location,
            )
        )
    return list(merged.values())
