"""PyTorch's `test/run_test.py`. It starts pytest for each file, and restarts it after a failure or a crash."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pipeline.executors.base import Step
from pipeline.record.suites import Result
from pipeline.suites.plugin.exiting import LIMIT_VARIABLE
from pipeline.suites.plugin.ids import dotted, from_node_id, module_of
from pipeline.suites.plugin.shards import digest, partition
from pipeline.suites.results import Tests
from pipeline.suites.runners.harness import PLUGIN, Journals, plugin_environment, read_journals, write_plan
from pipeline.suites.runners.job import Attempt, Runner, Session, ShardJob, ending
from pipeline.text import listed

_JUNIT = "test/test-reports/**/*.xml"
_CONSISTENT = re.compile(r"FAILED CONSISTENTLY: (\S.*)")
_FAILED_FILE = re.compile(r"([\w/.]+)(?: \d+/\d+)? failed!.*")
_BATCH_ENDED = re.compile(r"Running test batch '.*' cost [\d.]+ seconds")
_UNRECOGNIZED = re.compile(r"error: unrecognized arguments: (.*)")
_FAILS_ON_PURPOSE = "test_ci_sanity_check_fail"
_EXIT_SECONDS = 60


class RunTest(Runner):
    retries_itself = True

    def __init__(self, job: ShardJob) -> None:
        super().__init__(job)
        self._files, self._partition = self._share()
        self._excluded = list(job.suite.exclude)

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
        if self._excluded:
            argv += ["--exclude", *self._excluded]
        # Without CI it writes no JUnit. With CI it tries to upload results, and would wait for AWS credentials.
        env = {name: suite.env.get(name, value) for name, value in (("CI", "1"), ("AWS_EC2_METADATA_DISABLED", "true"))}
        env[LIMIT_VARIABLE] = str(max(1, min(_EXIT_SECONDS, int(suite.test_timeout / 2))))
        env |= {"PYTEST_PLUGINS": PLUGIN, **plugin_environment(job)}
        return [job.step([*argv, *suite.args], env)]

    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        job, attempt = self._job, Attempt(partition=self._partition)
        # run_test.py refuses to exclude a module that its branch does not have.
        self._excluded = [name for name in self._excluded if (job.folders["src"].path / f"test/{name}.py").is_file()]
        if not (steps := self.steps()):
            attempt.idle = True
            return attempt
        write_plan(job, (1, 1))
        session.clear([_JUNIT, *job.suite.benchmarks])
        outcome = session.run(steps[0])
        journals = read_journals(job, ending(outcome) if outcome.timed_out else "crashed")
        if not journals.tests and (flags := _unknown_flags(session.output(), steps[0].argv)):
            attempt.faults["exit"] = (
                f"this branch's run_test.py does not know {listed(flags)}; change the suite's 'args'"
            )
            return attempt
        # C++ tests and those that unittest runs reach only the reports.
        reports = session.read_reports(attempt, [_JUNIT], optional=bool(journals.tests))
        attempt.tests = reports | journals.tests
        failed_files = {dotted(m[1]) for line in session.output() if (m := _FAILED_FILE.fullmatch(line.strip()))}
        attempt.tests |= _failures_in_log(session.output(), attempt.tests, failed_files)
        # It deletes the reports of a file that failed as it expected, and does not list that file as failed.
        expected = ({_FAILS_ON_PURPOSE} | journals.reported.difference(map(module_of, reports))) - failed_files
        for test in (test for test, result in attempt.tests.items() if result.state == "fail"):
            if module_of(test) in expected:
                attempt.tests[test] = Result("xfail", "run_test.py expects this file to fail")
        attempt.pending = [test for test in journals.pending if test not in attempt.tests]
        attempt.others = journals.others
        if outcome.timed_out:
            attempt.complete = self._has_all_results(session, journals, attempt)
        explained = outcome.exit_code == 1 and attempt.failed and _ends_in_failures(session.output())
        if not (outcome.ok or explained or attempt.complete):
            attempt.faults["exit"] = f"run_test.py {ending(outcome)}"
        seen = {module_of(test) for test in attempt.tests}
        silent = [file for file in self._files if dotted(file) not in seen]
        if silent and not job.tests and not any(word.startswith(("-k", "--pytest-k")) for word in job.suite.args):
            attempt.faults["empty"] = f"it collected no test from {listed(silent)}"
        return attempt

    def _has_all_results(self, session: Session, journals: Journals, attempt: Attempt) -> bool:
        """Whether run_test.py had nothing left to run when it met the time limit."""
        if any(_BATCH_ENDED.fullmatch(line.strip()) for line in session.output()):
            return True
        if attempt.pending or journals.unfinished or not journals.deselected <= attempt.tests.keys():
            return False
        return bool(self._files) and set(map(dotted, self._files)) <= set(map(module_of, attempt.tests))


def _unknown_flags(lines: Iterable[str], argv: Sequence[str]) -> list[str]:
    """run_test.py passes the flags that it does not know on to each test file, where pytest refuses them."""
    refused = {word for line in lines if (match := _UNRECOGNIZED.search(line)) for word in match[1].split()}
    return [word for word in argv if word.startswith("-") and word in refused]


def _ends_in_failures(lines: Iterable[str]) -> bool:
    """run_test.py also exits with 1 when it crashes. Only a normal end has the list of failed files last."""
    listed_last = False
    for line in lines:
        if _FAILED_FILE.fullmatch(line.strip()):
            listed_last = True
        elif line.startswith("Traceback (most recent call last)"):
            listed_last = False
    return listed_last


def _failures_in_log(lines: Iterable[str], tests: Tests, failed_files: set[str]) -> Tests:
    """Finds the failures that no result shows, such as a file that crashed before pytest began."""
    found: Tests = {}
    for line in lines:
        if match := _CONSISTENT.fullmatch(line.strip()):
            result = tests.get(test := from_node_id(match[1]))
            if result and result.state in ("fail", "flaky"):  # it may have passed with another distributed backend
                found[test] = replace(result, state="fail")
            else:
                found[test] = Result("fail", "run_test.py reports that it failed consistently")
    explained = {module_of(test) for test, result in (tests | found).items() if result.state == "fail"}
    outside = Result("fail", "run_test.py reports that the file failed, outside any test")
    return found | dict.fromkeys(sorted(failed_files - explained), outside)
