"""PyTorch's `test/run_test.py`. It starts pytest for each file, and restarts it after a failure or a crash."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pipeline.executors.base import Step
from pipeline.record.suites import Result
from pipeline.suites.plugin.ids import dotted, from_node_id, module_of
from pipeline.suites.plugin.shards import digest, partition
from pipeline.suites.results import Tests
from pipeline.suites.runners.harness import PLUGIN, plugin_environment, read_journals, write_plan
from pipeline.suites.runners.job import Attempt, Session, ShardJob, ending
from pipeline.text import listed

_JUNIT = "test/test-reports/**/*.xml"
_CONSISTENT = re.compile(r"FAILED CONSISTENTLY: (\S.*)")
_FAILED_FILE = re.compile(r"([\w/.]+)(?: \d+/\d+)? failed!.*")


class RunTest:
    retries_itself = True

    def __init__(self, job: ShardJob) -> None:
        self._job = job
        self._files, self._partition = self._share()

    def _share(self) -> tuple[list[str], str | None]:
        """The files of this shard, where the suite names its files."""
        job, (shard, shards) = self._job, self._job.shard
        files = [str(file) for file in job.suite.tests]
        named = [file for file in files if any(module_of(from_node_id(test)) == dotted(file) for test in job.tests)]
        if all(module_of(from_node_id(test)) in map(dotted, named) for test in job.tests):
            files = named or files
        if not files or shards == 1:
            return files, None
        seconds: Counter[str] = Counter()
        for test, time in job.timings.items():
            seconds[module_of(test)] += round(time * 1000)
        parts = partition(files, shards, {f: seconds[dotted(f)] / 1000 for f in files if dotted(f) in seconds})
        return parts[shard - 1], digest(parts)

    def steps(self) -> list[Step]:
        job, suite = self._job, self._job.suite
        if suite.tests and not self._files:
            return []
        argv = [*(suite.command or (job.python, "test/run_test.py")), "--keep-going", "--verbose"]
        if self._files:
            argv += ["--include", *self._files]
        elif job.shard[1] > 1:
            argv += ["--shard", *map(str, job.shard)]
        # Without CI it writes no JUnit.
        env = {"CI": suite.env.get("CI", "1"), "PYTEST_PLUGINS": PLUGIN, **plugin_environment(job)}
        return [job.step([*argv, *suite.args], env)]

    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        job, attempt = self._job, Attempt(partition=self._partition)
        if not (steps := self.steps()):
            attempt.idle = True
            return attempt
        write_plan(job, (1, 1))
        session.clear([_JUNIT, *job.suite.benchmarks])
        outcome = session.run(steps[0])
        journals = read_journals(job, ending(outcome) if outcome.timed_out else "crashed")
        # C++ tests and those that unittest runs reach only the reports.
        attempt.tests = session.read_reports(attempt, [_JUNIT], optional=bool(journals.tests)) | journals.tests
        attempt.tests |= _failures_in_log(session.output(), attempt.tests)
        attempt.pending = [test for test in journals.pending if test not in attempt.tests]
        attempt.others = journals.others
        explained = outcome.exit_code == 1 and attempt.failed and _ends_in_failures(session.output())
        if outcome.timed_out or (outcome.exit_code and not explained):
            attempt.faults["exit"] = f"run_test.py {ending(outcome)}"
        seen = {module_of(test) for test in attempt.tests}
        silent = [file for file in self._files if dotted(file) not in seen]
        if silent and not job.tests and not any(word.startswith(("-k", "--pytest-k")) for word in job.suite.args):
            attempt.faults["empty"] = f"it collected no test from {listed(silent)}"
        return attempt


def _ends_in_failures(lines: Iterable[str]) -> bool:
    """It lists the failed files last. Its own death has the same status, which a waived failure must not excuse."""
    listed_last = False
    for line in lines:
        if _FAILED_FILE.fullmatch(line.strip()):
            listed_last = True
        elif line.startswith("Traceback (most recent call last)"):
            listed_last = False
    return listed_last


def _failures_in_log(lines: Iterable[str], tests: Tests) -> Tests:
    """Those that left no result, such as a file that crashed before pytest began."""
    found: Tests = {}
    files = []
    for line in lines:
        if match := _CONSISTENT.fullmatch(line.strip()):
            test = from_node_id(match[1])
            if test not in tests or tests[test].state != "fail":
                found[test] = Result("fail", "run_test.py reports that it failed consistently")
        elif match := _FAILED_FILE.fullmatch(line.strip()):
            files.append(dotted(match[1]))
    explained = {module_of(test) for test, result in (tests | found).items() if result.state == "fail"}
    outside = Result("fail", "run_test.py reports that the file failed, outside any test")
    return found | {file: outside for file in files if file not in explained}
