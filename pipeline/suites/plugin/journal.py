"""The pytest plugin: selects, shards and skips tests, limits their time, and writes each result as it happens.

Every process appends lines of JSON to a file of its own, so a crash loses nothing and leaves the test's name last.
"""

from __future__ import annotations

import faulthandler
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from .exiting import limit_exit
from .ids import Patterns, from_node_id
from .shards import digest, partition

PLAN_VARIABLE = "ROCM_PIPELINE_TEST_PLAN"
_IMPORT_SECONDS = 600  # the least that a file gets, since PyTorch's take minutes to generate their tests


def pytest_configure(config: pytest.Config) -> None:
    if plan := os.environ.get(PLAN_VARIABLE):
        config.pluginmanager.register(Journal(Path(plan)))


class Journal:
    def __init__(self, plan: Path) -> None:
        self._plan = json.loads(plan.read_bytes())
        stem = plan.parent / f"{time.time_ns()}-{os.getpid()}"
        self._file = stem.with_suffix(".jsonl").open("ab", buffering=0)
        # Never closed, so that it can take the stack of a process that hangs as it exits.
        self._stacks = os.open(stem.with_suffix(".stack"), os.O_WRONLY | os.O_CREAT)
        self._reports: list[Any] = []
        self._exit_status = 1
        self._started: list[str] = []
        self._first_user: dict[object, int] = {}  # by wide-scoped fixture, an index into `_started`
        self._torn_down: list[int] = []  # the same, for the fixtures that the current phase has torn down

    def _write(self, event: str, **facts: object) -> None:
        self._file.write(json.dumps({"event": event, **facts}).encode() + b"\n")

    def _limit(self, seconds: float = 0) -> None:
        """faulthandler's watchdog needs neither the interpreter's lock nor signals, so it ends a stuck GPU call too."""
        faulthandler.dump_traceback_later(max(seconds, self._plan["test_timeout"]), exit=True, file=self._stacks)

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over_crashed_files(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if isinstance(collector, pytest.Module) and from_node_id(collector.nodeid) in self._plan["crashed_files"]:
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        name = from_node_id(collector.nodeid)
        if is_file := isinstance(collector, pytest.Module):
            self._write("import", test=name)
            self._limit(_IMPORT_SECONDS)
        outcome: Any = yield
        if is_file:
            faulthandler.cancel_dump_traceback_later()
            self._write("imported")
        if not outcome.excinfo and not (report := outcome.get_result()).passed:
            self._write("uncollected", test=name.replace("::", "."), **_verdict([report]))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> Iterator[None]:
        defined = [from_node_id(item.nodeid) for item in items] if self._plan["under_run_test"] else []
        yield
        if config.option.collectonly:
            return
        named = [(from_node_id(item.nodeid), item) for item in items]
        everything = [test for test, _ in named]
        chosen, split = self._choose(everything)
        config.hook.pytest_deselected(items=[item for test, item in named if test not in chosen])
        items[:] = [item for test, item in named if test in chosen]
        skips = Patterns(self._plan["skips"])
        for test, item in named:
            if test in chosen and (entries := skips.selecting(test)):
                item.add_marker(pytest.mark.skip(reason=self._plan["skips"][entries[0]]))
        others = [test for test in everything if test not in chosen]
        self._write("deselected", tests=list(set(defined).difference(everything)))
        self._write("collected", tests=[test for test in everything if test in chosen], others=others, partition=split)

    def _choose(self, tests: list[str]) -> tuple[set[str], str | None]:
        if self._plan["only"] is not None:
            return set(self._plan["only"]), None
        if self._plan["tests"]:
            wanted = Patterns(self._plan["tests"])
            tests = [test for test in tests if wanted.selecting(test)]
        shard, shards = self._plan["shard"]
        if shards == 1:
            return set(tests), None
        parts = partition(tests, shards, self._plan["timings"])
        return set(parts[shard - 1]), digest(parts)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        test, began, self._reports = from_node_id(item.nodeid), time.monotonic(), []
        self._write("start", test=test)
        self._started.append(test)
        plan = os.environ.pop(PLAN_VARIABLE, "")  # a pytest that the test starts is no part of the suite
        outcome: Any = yield
        os.environ[PLAN_VARIABLE] = plan
        faulthandler.cancel_dump_traceback_later()
        verdict = _verdict(self._reports)
        if outcome.excinfo and not any(report.failed for report in self._reports):
            verdict = {"state": "fail", "reason": f"it stopped pytest: {outcome.excinfo[1]!r}"}
        if firsts := [report.first_user for report in self._reports if hasattr(report, "first_user")]:
            verdict = verdict | {"state": "fail", "retry_with": self._started[min(firsts) : -1]}
        self._write("end", test=test, seconds=round(time.monotonic() - began, 3), **verdict)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        if fixturedef.scope != "function":
            self._first_user[fixturedef] = len(self._started) - 1

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef in self._first_user:
            self._torn_down.append(self._first_user.pop(fixturedef))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Iterator[None]:
        """pytest blames a shared fixture's teardown on whichever test ran last, which may not even use it."""
        outcome: Any = yield
        firsts, self._torn_down = self._torn_down, []
        if firsts and min(firsts) < len(self._started) - 1 and (report := outcome.get_result()).failed:
            report.first_user = min(firsts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._limit()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._limit()  # pytest cancels the watchdog when a test fails

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._exit_status = int(session.exitstatus)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self, config: pytest.Config) -> None:
        reports = (getattr(config.option, name, None) for name in ("xmlpath", "xmlpath_reruns"))  # PyTorch's is second
        self._write("finished", wrote_junit=any(path and Path(path).is_file() for path in reports))
        self._file.close()
        if not config.option.collectonly:
            self._limit()
            limit_exit(lambda given: self._exit_status if given is None else given)


def _verdict(reports: list[Any]) -> dict[str, Any]:
    """A failed subtest fails its test. A skipped one skips it only if no other passed."""
    if failed := [report for report in reports if report.failed]:
        return {"state": "fail", **_failure(failed[0])}
    subtests = [report for report in reports if hasattr(report, "context")]
    own = [report for report in reports if not hasattr(report, "context")]
    skipped = [report for report in own if report.skipped]
    if not skipped and all(report.skipped for report in subtests):
        skipped = subtests
    if skipped and hasattr(skipped[0], "wasxfail"):
        return {"state": "xfail", "reason": skipped[0].wasxfail.removeprefix("reason: ")}
    if skipped:
        why = skipped[0].longrepr
        reason = str(why[2] if isinstance(why, tuple) else why).removeprefix(
            f"{skipped[0].nodeid}: "
        )  # PyTorch adds it
        return {"state": "skip", "reason": reason.removeprefix("Skipped: ")}
    if not any(report.when == "call" and report.passed for report in own):
        return {"state": "fail", "reason": "pytest did not call it"}
    if reruns := [report for report in reports if report.outcome == "rerun"]:
        return {"state": "flaky", **_failure(reruns[0])}
    return {"state": "pass"}


def _failure(report: Any) -> dict[str, str]:
    text = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    reason = crash.message if crash else text.rstrip().rpartition("\n")[2].removeprefix("E ")
    return {"reason": reason.strip()[:2000], "detail": text[-32000:]}
