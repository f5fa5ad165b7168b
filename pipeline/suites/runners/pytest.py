"""pytest, whose results come from the plugin's journal, since pytest writes its JUnit only if it reaches its end."""

from collections.abc import Sequence

from pipeline.executors.base import Outcome, Step
from pipeline.suites.runners.harness import PLUGIN, Journals, plugin_environment, read_journals, write_plan
from pipeline.suites.runners.job import Attempt, Runner, Session, ShardJob, ending

_JUNIT = "${reports}/pytest.xml"
_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5


class Pytest(Runner):
    def __init__(self, job: ShardJob) -> None:
        super().__init__(job)
        self._crashed_files: list[str] = []

    def steps(self) -> list[Step]:
        job, suite = self._job, self._job.suite
        own = ("-p", PLUGIN, "--rootdir=${src}", "--continue-on-collection-errors", f"--junitxml={_JUNIT}")
        argv = [*(suite.command or (job.python, "-m", "pytest")), *own, *suite.args, *suite.tests]
        return [job.step(argv, plugin_environment(job))]

    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        job = self._job
        write_plan(job, job.shard, only, self._crashed_files)
        session.clear(job.suite.benchmarks)
        outcome = session.run(self.steps()[0])
        # Under xdist, a worker's crash shows only as the status of failed tests.
        journals = read_journals(job, "crashed" if outcome.exit_code == _TESTS_FAILED else ending(outcome))
        session.keep(_JUNIT)
        attempt = Attempt(journals.tests, journals.pending, journals.others, partition=journals.partition)
        attempt.retry_with = journals.retry_with
        if journals.crashed_files and session.may_go_on:
            self._crashed_files += journals.crashed_files
            rest = self.attempt(session, only)
            rest.tests |= attempt.tests
            return rest
        if fault := _fault(journals, outcome, attempt.failed):
            attempt.faults["exit"] = fault
        if job.suite.benchmarks and journals.finished and journals.chosen:
            session.read_reports(attempt, ())
            if only is not None:  # there may be no benchmark among these few
                attempt.faults.pop("report", None)
        if job.shard[0] > 1:  # every shard meets a file that is skipped whole, and the first reports it
            attempt.tests = {t: r for t, r in attempt.tests.items() if r.state != "skip" or t in journals.chosen}
        attempt.idle = bool(journals.others) and not journals.chosen and job.shard[1] > 1
        return attempt


def _fault(journals: Journals, outcome: Outcome, failed: bool) -> str | None:
    if journals.interrupted:
        return None
    if journals.hung_at_exit:
        return "pytest hung after its last test"
    usual = outcome.exit_code in (0, _NO_TESTS) or (failed and outcome.exit_code <= _INTERRUPTED)
    return None if usual and journals.finished else f"pytest {ending(outcome)} outside any test"
