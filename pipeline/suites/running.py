"""Runs one shard of a suite to its end, even if tests crash or hang."""

import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import structs

from pipeline.config.suites import Skip, Suite
from pipeline.errors import BadInput
from pipeline.executors.base import Folder, Step
from pipeline.executors.gpus import Gpu
from pipeline.plan.cells import Cell
from pipeline.record.suites import Result, Results, SuiteRecord
from pipeline.suites.environment import SuiteEnvironment
from pipeline.suites.gates import gpus_taken, usable_gpus
from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.results import add_results, tried_again, write_results
from pipeline.suites.runners.command import CommandRunner
from pipeline.suites.runners.job import HARNESS, Attempt, Runner, Session, ShardJob
from pipeline.suites.runners.native import Ctest, Gtest
from pipeline.suites.runners.pytest import Pytest
from pipeline.suites.runners.run_test import RunTest
from pipeline.suites.skips import skip_list
from pipeline.suites.verdicts import judge

RESULTS = "results.json.zst"
_RUNNERS: dict[str, type[Runner]] = {
    "pytest": Pytest,
    "run_test": RunTest,
    "gtest": Gtest,
    "ctest": Ctest,
    "command": CommandRunner,
}


def planned_steps(
    folders: Mapping[str, Folder],
    env: Mapping[str, str],
    python: str,
    cell: Cell,
    name: str,
    suite: Suite,
    *,
    path: Sequence[str] = (),
    shard: tuple[int, int] = (1, 1),
    cell_folder: Path = Path(),
    launcher: Sequence[str] = (),
) -> list[Step]:
    """The steps of a run in which nothing fails, on a machine with the cell's GPU. Touches no file."""
    gpus = [Gpu("nvidia" if cell.backend == "cuda" else "amd", target, 2**60, "") for target in cell.targets]
    gpus = [gpus[index] for index in usable_gpus(cell, suite, gpus)]
    job = ShardJob(cell, name, suite, cell_folder, folders, env, path, python, shard=shard, launcher=launcher)
    job = replace(job, gpus=gpus, given=range(len(gpus)))
    return _RUNNERS[suite.runner](job).steps()


def run_suite(
    environment: SuiteEnvironment,
    cell: Cell,
    name: str,
    suite: Suite,
    *,
    cell_folder: Path,
    shard: tuple[int, int] = (1, 1),
    gpus: Sequence[Gpu] = (),
    tests: Sequence[str] = (),
    probe_skips: bool = False,
    timings: Mapping[str, float] = {},
    given: Sequence[int] | None = None,
    pinned_skips: Sequence[Skip] = (),
) -> SuiteRecord:
    """`gpus` are all of the machine's, and `given` are the indices of those that are reserved for this shard.

    A cell's verdict needs `judge_shards` too, since counts are of the whole suite.
    """
    if shard[1] > 1 and not suite.can_shard:
        raise BadInput(f"suite {name} cannot be sharded: its command does not use ${{shard}}")
    began = time.monotonic()
    skips = skip_list(cell, name, suite, environment.folders["src"].path, pinned_skips)
    if given is None:
        usable = usable_gpus(cell, suite, gpus)
        given = usable[: gpus_taken(suite.gate, len(usable))]
    job = ShardJob(
        cell, name, suite, cell_folder, environment.folders, environment.env, environment.path, environment.python
    )
    job = replace(job, shard=shard, gpus=gpus, tests=tests, skips={} if probe_skips else skips, timings=timings)
    job = replace(job, given=given, launcher=environment.launcher)
    session = Session(job, environment.executor)
    found = _run(session, known_failures=Patterns([*skips, *(w.test for w in suite.waivers if cell.matches(w.when))]))
    record = SuiteRecord(
        name=name,
        component=suite.component,
        status="failed",
        shard=shard[0],
        shards=shard[1],
        required=suite.required,
        results=(job.folder / RESULTS).relative_to(cell_folder).as_posix(),
        log=job.log.relative_to(cell_folder).as_posix(),
        commands=session.commands,
        gpus=[gpus[index].target for index in given],
        narrowed=list(tests),
        probed=probe_skips,
    )
    judge(record, found, cell, suite, skips, datetime.now(UTC).date())
    results = Results(tests=found.tests, timings=found.timings, max_slowdown_percent=suite.max_slowdown_percent)
    write_results(job.folder / RESULTS, results)
    record.seconds = round(time.monotonic() - began, 3)
    return record


def _run(session: Session, known_failures: Patterns) -> Attempt:
    job = session.job
    for earlier in (job.reports, *job.folder.glob("step-*")):
        shutil.rmtree(earlier, ignore_errors=True)
    (job.reports / HARNESS).mkdir(parents=True, exist_ok=True)
    job.log.write_bytes(b"")
    runner = _RUNNERS[job.suite.runner](job)
    try:
        found = _run_with_restarts(runner, session, None)
        for _ in range(0 if runner.retries_itself else job.suite.retries):
            failed = [test for test, result in found.tests.items() if result.state == "fail"]
            # Only ctest and plain commands have tests without `::`; elsewhere that is a file that did not load.
            failed = [test for test in failed if "::" in test or job.suite.runner in ("ctest", "command")]
            if not (failed := [t for t in failed if not known_failures.selecting(t)]) or not session.may_go_on:
                break
            companions = [other for test in failed for other in found.retry_with.get(test, ())]
            again = _run_with_restarts(runner, session, list(dict.fromkeys([*companions, *failed])))
            if again.pending:  # a pass proves nothing while a test that shared the fixture has not run
                again.tests = {test: result for test, result in again.tests.items() if test not in found.retry_with}
            add_results(found.tests, again.tests, tried_again)
            found.retry_with |= again.retry_with
            found.faults = again.faults | found.faults
            found.timings = again.timings | found.timings
    finally:
        shutil.rmtree(job.reports / HARNESS, ignore_errors=True)
    why = "the runner ended before it" if session.seconds_left else "the suite met its time limit"
    found.tests |= dict.fromkeys(found.pending, Result("not-run", why))
    for test, result in found.tests.items():
        if result.location:
            found.tests[test] = structs.replace(result, location=session.in_source(result.location))
    if not (session.seconds_left or found.complete) and (found.pending or found.failed or found.faults):
        found.faults = {kind: text for kind, text in found.faults.items() if kind not in ("exit", "report", "empty")}
        found.faults["timeout"] = f"it met its time limit of {job.suite.timeout:g} s"
    return found


def _run_with_restarts(runner: Runner, session: Session, only: Sequence[str] | None) -> Attempt:
    """After a crash or a hang, a new process takes the tests that are left."""
    whole = runner.attempt(session, only)
    while whole.pending and not runner.retries_itself and session.may_go_on:
        rest = runner.attempt(session, whole.pending)
        whole.tests = rest.tests | whole.tests
        whole.faults |= rest.faults
        whole.retry_with |= rest.retry_with
        whole.timings |= rest.timings
        left = [test for test in whole.pending if test not in whole.tests]
        if len(left) == len(whole.pending):
            break
        whole.pending = left
    return whole
