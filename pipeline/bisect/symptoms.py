"""The failure that is followed, and whether a run shows it. Its absence counts only where it could have shown."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from pipeline.bisect.graph import Verdict
from pipeline.diagnose.inputs import Log
from pipeline.diagnose.logs import diagnose_logs
from pipeline.diagnose.rulebook import load_rules
from pipeline.record.findings import Finding, finding_id
from pipeline.record.folder import RunFolder
from pipeline.record.preflight import Preflight
from pipeline.record.run import ComponentRecord, Run
from pipeline.record.suites import Result, SuiteRecord
from pipeline.suites.results import Tests, by_suite, suite_results

_QUIET_STATES = {"absent": "is absent", "skip": "is skipped", "xfail": "is expected to fail"}
_FORESEEN_KINDS = {"patch", "configure", "compile", "link"}  # by preflight
_GPU_FAULTS = {"no-gpu", "gpu-unusable", "gpu-out-of-memory"}
_HIDING_NO_TEST = {"empty", "all-skipped", "count"}  # faults of a suite that ran to its end


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Built:
    """The run of one commit, which has one cell."""

    folder: RunFolder

    @cached_property
    def tested(self) -> RunFolder:
        """Where its test results are: selected tests have a record of their own."""
        selected = RunFolder(self.folder.path / "selected")
        return selected if selected.record.exists() else self.folder

    @cached_property
    def run(self) -> Run:
        return self.tested.read()

    @property
    def components(self) -> dict[str, ComponentRecord]:
        return {component.name: component for component in self.run.cells[0].components}

    @property
    def suites(self) -> dict[str, list[SuiteRecord]]:
        return by_suite(self.run.cells[0].suites)

    def tests(self, suite: str) -> Tests:
        return suite_results(self.tested, self.run.cells[0].id, self.suites.get(suite, [])).tests

    def finding(self, identity: str) -> Finding | None:
        return next((finding for finding in self.run.findings if finding.id == identity), None)

    def why_not_built(self) -> str:
        said = [finding.message for finding in self.run.findings if finding.kind != "test"]
        return (said or [component.reason for component in self.components.values() if component.reason] or [""])[0]


@dataclass(frozen=True)
class BuildFailure:
    finding: Finding
    stage: str  # the last at which it can show

    def judge(self, built: Built) -> Judgement:
        if found := built.finding(self.finding.id):
            return Judgement("bad", found.message)
        component = built.components[self.finding.component or ""]
        if component.status == "passed":
            return Judgement("good", "it builds")
        stages = {stage.name: stage.status for stage in component.stages}
        # An audit lists all that it finds, if it has files to read. Any other stage stops at its first fault.
        audit = "audit-targets" if self.stage == "audit-targets" else "audit"
        is_unreadable = built.finding(finding_id("audit", "unreadable", component.name))
        audited = audit in stages and component.artifacts and not is_unreadable
        if audited or stages.get(self.stage) == "passed":
            return Judgement("good", f"it gets past the stage '{self.stage}' without the finding")
        return Judgement("skip", f"it is broken in another way: {built.why_not_built()}")

    @property
    def foreseeable(self) -> bool:
        return self.finding.kind in _FORESEEN_KINDS

    def foresee(self, prediction: Preflight) -> Judgement | None:
        """None if only a build can tell."""
        if found := next((finding for finding in prediction.findings if finding.id == self.finding.id), None):
            return Judgement("bad", found.message)
        if prediction.findings:
            return Judgement("skip", f"it is broken in another way: {prediction.findings[0].message}")
        return Judgement("good", "no fault found") if prediction.cells[0].verdict == "no-fault-found" else None

    def judge_by_preflight(self, prediction: Preflight) -> Judgement:
        """For a search with no builds, which skips a commit that preflight cannot judge."""
        return self.foresee(prediction) or Judgement("skip", "; ".join(prediction.cells[0].reasons[:2]))


@dataclass(frozen=True)
class SuiteFailure:
    """What fails a suite apart from its tests, such as too few passes."""

    finding: Finding
    suite: str

    def judge(self, built: Built) -> Judgement:
        if found := built.finding(self.finding.id):
            return Judgement("bad", found.message)
        shards = built.suites.get(self.suite, [])
        if shards and all(shard.status == "passed" for shard in shards):
            return Judgement("good", f"suite {self.suite} passes")
        reason = built.why_not_built() or next((shard.reason for shard in shards if shard.reason), "")
        return Judgement("skip", f"it is broken in another way: {reason}")


@dataclass(frozen=True)
class TestFailure:
    __test__ = False

    finding: Finding
    suite: str
    test: str
    good_state: str = "pass"  # the test's at the good end

    def result(self, built: Built) -> Result:
        if built.components[self.finding.component or ""].status != "passed":
            return Result("not-run", built.why_not_built())
        tests = built.tests(self.suite)
        if self.test in tests:
            return tests[self.test]
        shards = built.suites.get(self.suite, [])
        hindrances = [
            *(f"{name} did not load" for name in tests if tests[name].state == "fail" and self._is_in(name)),
            *(text for shard in shards for kind, text in shard.faults.items() if kind not in _HIDING_NO_TEST),
            *(shard.reason for shard in shards if not shard.commands),
        ]
        return Result("not-run", hindrances[0]) if hindrances else Result("absent")

    def machine_faults(self, built: Built) -> list[str]:
        """The machine faults that the test's failure names in this run, and did not name at the bad end."""
        result = self.result(built)
        if result.state != "fail":
            return []
        followed = _machine_faults(self.finding.message, *self.finding.excerpt)
        return [fault for rule, fault in _machine_faults(result.reason, result.detail).items() if rule not in followed]

    def _is_in(self, group: str) -> bool:
        return "::" not in group and self.test.startswith((f"{group}::", f"{group}."))

    def judge(self, built: Built) -> Judgement:
        result = self.result(built)
        if result.state == "fail":
            return Judgement("bad", f"{self.test} failed: {result.reason}")
        if result.state == "pass":
            return Judgement("good", f"{self.test} passes")
        if result.state == self.good_state and result.state in _QUIET_STATES:
            return Judgement("good", f"{self.test} {_QUIET_STATES[result.state]}, as at the good end")
        words = _QUIET_STATES.get(result.state, "is flaky" if result.state == "flaky" else "did not run")
        return Judgement("skip", f"{self.test} {words}" + (f": {result.reason}" if result.reason else ""))


Symptom = BuildFailure | SuiteFailure | TestFailure


def _machine_faults(*texts: str) -> dict[str, str]:
    log = Log("test", io.BytesIO("\n".join(texts).encode()))
    found = diagnose_logs([log], log.name, load_rules(), failed=True)
    return {f.rule: f.message for f in found if f.kind == "infrastructure" or f.rule in _GPU_FAULTS}


def symptoms_of(built: Built, *, excused_too: bool) -> Iterator[Symptom]:
    """All that is wrong in a run, root cause first."""
    for finding in built.run.findings:
        if finding.kind != "test":
            # A missing symbol that the linker lets through is still found by the audit.
            last = built.components[finding.component or ""].stages[-1].name
            last = "build" if last == "first-objects" else last  # another commit may compile other objects first
            yield BuildFailure(finding, "audit" if finding.kind == "link" else last)
    for suite, shards in built.suites.items():
        for test, result in sorted(built.tests(suite).items()):
            if result.state == "fail" and (excused_too or not result.excuse):
                yield TestFailure(_test_finding(built, shards[0], test, result), suite, test)
        for kind in dict.fromkeys(kind for shard in shards for kind in shard.faults):
            if fault := built.finding(finding_id("test", f"suite-{kind}", suite)):
                yield SuiteFailure(fault, suite)


def _test_finding(built: Built, suite: SuiteRecord, test: str, result: Result) -> Finding:
    """Makes a finding if the run has none, as for a waived failure or one past the first fifty."""
    identity, message = finding_id("test", "test-failed", test), f"{test} failed: {result.reason}"
    finding = built.finding(identity) or Finding(id=identity, kind="test", rule="test-failed", message=message)
    return replace(finding, component=suite.component, excerpt=result.detail.splitlines())
