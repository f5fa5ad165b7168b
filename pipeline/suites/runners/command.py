"""Any command that writes JUnit or benchmarks. Nothing is known of its options, so it always runs whole."""

from collections.abc import Sequence

from pipeline.executors.base import Step
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.runners.job import Attempt, Runner, Session, ending

_ANY_REPORT = "${reports}/**/*.xml"
_SIGNALLED = 128


class CommandRunner(Runner):
    def steps(self) -> list[Step]:
        return [self._job.step([*self._job.suite.command, *self._job.suite.args])]

    def attempt(self, session: Session, only: Sequence[str] | None) -> Attempt:
        job, attempt = self._job, Attempt()
        junit = job.suite.junit or ([] if job.suite.benchmarks else [_ANY_REPORT])
        session.clear([*junit, *job.suite.benchmarks])
        outcome = session.run(self.steps()[0])
        attempt.tests = session.read_reports(attempt, junit)
        if outcome.exit_code and not (attempt.failed and outcome.exit_code < _SIGNALLED):
            attempt.faults["exit"] = f"the command {ending(outcome)}"
        if job.tests:
            wanted = Patterns(job.tests)
            attempt.others = [test for test in attempt.tests if not wanted.selecting(test)]
            attempt.tests = {test: result for test, result in attempt.tests.items() if wanted.selecting(test)}
        return attempt
