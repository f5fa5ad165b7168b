"""gtest and ctest. Both can list their tests, so they get shards, skip lists and retries as pytest does."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pipeline.executors.base import Step
from pipeline.record.suites import Result
from pipeline.suites.junit import ctest_id
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.plugin.shards import digest, partition
from pipeline.suites.results import Tests, tail
from pipeline.suites.runners.job import HARNESS, Attempt, Runner, Session, ShardJob, ending

_JUNIT = "${reports}/native.xml"
_SELECTION = f"{HARNESS}/selection.txt"
_GTEST_LINE = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+\.[^\s,]+)(?:.* \((\d+) ms\))?")
_CTEST_LINE = re.compile(r" *\d+/\d+ +Test +#(\d+): .*?\.{2,} *(?:\*\*\*)?(\w[^.]*?) +([\d.]+) sec")


class _ListingRunner(Runner):
    """Its first step lists the tests, and its second runs a selection of them."""

    def __init__(self, job: ShardJob) -> None:
        super().__init__(job)
        self._handles: dict[str, list[str]] = {}  # by id, gtest's name or ctest's numbers (a name may repeat)

    @abstractmethod
    def _listed(self, output: Iterable[str]) -> list[tuple[str, str]]:
        """Each test's name, and what selects it."""

    @abstractmethod
    def _run(self, session: Session, attempt: Attempt, tests: Sequence[str]) -> None: ...

    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        attempt = Attempt()
        if only is None:
            only = self._choose(session, attempt)
        if only := [test for test in only if test in self._handles]:
            session.clear([_JUNIT, *self._job.suite.benchmarks])
            self._run(session, attempt, only)
        attempt.pending = [test for test in only if test not in attempt.tests]
        return attempt

    def _choose(self, session: Session, attempt: Attempt) -> list[str]:
        job, (shard, shards) = self._job, self._job.shard
        if not (outcome := session.run(self.steps()[0])).ok:
            attempt.faults["exit"] = f"asked for its tests, {job.suite.runner} {ending(outcome)}"
            return []
        everything = self._handles
        for name, handle in self._listed(session.output()):
            everything.setdefault(ctest_id(name), []).append(handle)
        wanted, skips = Patterns(job.tests), Patterns(job.skips)
        parts = partition((t for t in everything if not job.tests or wanted.selecting(t)), shards, job.timings)
        mine = set(parts[shard - 1])
        attempt.partition, attempt.idle = digest(parts), not mine and any(parts)
        attempt.others = [test for test in everything if test not in mine]
        attempt.tests = {test: Result("skip") for test in mine if skips.selecting(test)}
        return [test for test in everything if test in mine and test not in attempt.tests]

    def _select(self, text: str) -> None:
        path = self._job.reports / _SELECTION
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() + b"\n")


class Gtest(_ListingRunner):
    def steps(self) -> list[Step]:
        argv = [*self._job.suite.command, *self._job.suite.args]
        own = (f"--gtest_flagfile=${{reports}}/{_SELECTION}", f"--gtest_output=xml:{_JUNIT}", "--gtest_color=no")
        return [self._job.step([*argv, "--gtest_list_tests"]), self._job.step([*argv, *own, "--gtest_brief=0"])]

    def _listed(self, output: Iterable[str]) -> list[tuple[str, str]]:
        names, group = [], None
        for line in output:
            if match := re.fullmatch(r"(\S+)\.(?:  # .*)?", line):
                group = match[1]
            elif group and (match := re.fullmatch(r"  (\S+)(?:  # .*)?", line)):
                names.append(f"{group}.{match[1]}")
        return [(name, name) for name in names]

    def _run(self, session: Session, attempt: Attempt, tests: Sequence[str]) -> None:
        """gtest cannot limit a test's time, so the process gets that limit, and the next one takes up the rest."""
        limit = self._job.suite.test_timeout
        self._select("--gtest_filter=" + ":".join(name for test in tests for name in self._handles[test]))
        outcome = session.run(self.steps()[1], within=limit)
        ended, running, output = _gtest_progress(session.output())
        attempt.tests |= ended
        if outcome.timed_out and ended and session.seconds_left:
            if ended.keys() >= set(tests):
                attempt.faults["exit"] = "gtest hung after its last test"
            return
        if running:
            hung = outcome.timed_out and session.seconds_left
            reason = f"it hung: no result in {limit:g} s" if hung else f"its process {ending(outcome)}"
            attempt.tests[running] = Result("fail", reason, limit if hung else 0, output)
            return
        attempt.tests |= session.read_reports(attempt, [_JUNIT])
        if outcome.exit_code > (1 if attempt.failed else 0):
            attempt.faults["exit"] = f"gtest {ending(outcome)} outside any test"


def _gtest_progress(lines: Iterable[str]) -> tuple[Tests, str | None, str]:
    """A crash leaves no report, but the log has the tests that ended, the one that was running, and its output."""
    ended: Tests = {}
    running = None
    output: list[str] = []
    for line in lines:
        if not (match := _GTEST_LINE.search(line)):
            output = [*output[-30:], line]
        elif match[1] == "RUN":
            running, output = ctest_id(match[2]), []
        elif running == ctest_id(match[2]):
            state = {"OK": "pass", "FAILED": "fail", "SKIPPED": "skip"}[match[1]]
            reason = "" if state == "pass" else " ".join(output[1:])[:300].strip()
            ended[running], running = Result(state, reason, int(match[3] or 0) / 1000), None
    return ended, running, tail("\n".join(output))


class Ctest(_ListingRunner):
    """ctest gives each test a process and a time limit itself."""

    def steps(self) -> list[Step]:
        suite = self._job.suite
        argv = [*(suite.command or ["ctest"]), *suite.args]
        own = ("--timeout", str(suite.test_timeout), "--output-on-failure", "--output-junit", _JUNIT)
        return [self._job.step([*argv, "-N"]), self._job.step([*argv, *own, "-I", f"${{reports}}/{_SELECTION}"])]

    def _listed(self, output: Iterable[str]) -> list[tuple[str, str]]:
        matches = (re.fullmatch(r" *Test +#(\d+): (.*?)(?: \(Disabled\))?", line) for line in output)
        return [(match[2], match[1]) for match in matches if match]

    def _run(self, session: Session, attempt: Attempt, tests: Sequence[str]) -> None:
        by_number = {number: test for test in tests for number in self._handles[test]}
        self._select(",".join(["0,0,0", *by_number]))
        outcome = session.run(self.steps()[1])
        progress = [match for line in session.output() if (match := _CTEST_LINE.fullmatch(line))]
        ended = {by_number[m[1]]: (m[2], float(m[3])) for m in progress if m[1] in by_number}
        if outcome.timed_out:  # it writes its report last
            for test, (word, seconds) in ended.items():
                state = {"Passed": "pass", "Skipped": "skip", "Not Run (Disabled)": "skip"}.get(word, "fail")
                attempt.tests[test] = Result(state, "" if state == "pass" else word, seconds)
            return
        attempt.tests |= session.read_reports(attempt, [_JUNIT])
        for test, result in attempt.tests.items():
            if result.state == "fail" and test in ended and result.reason in ("", "Failed"):
                attempt.tests[test] = replace(result, reason=ended[test][0])
        if outcome.exit_code and not attempt.failed:
            attempt.faults["exit"] = f"ctest {ending(outcome)} outside any test"
