"""Hands the pytest plugin its plan, and reads its journals back."""

import json
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.record.suites import Result
from pipeline.suites import plugin
from pipeline.suites.plugin.ids import module_of
from pipeline.suites.results import Tests, add_results, brief, retried, tail, worse
from pipeline.suites.runners.job import HARNESS, ShardJob
from pipeline.suites.tracebacks import failure

PLUGIN = "rocm_pipeline_plugin.journal"
_SITECUSTOMIZE = """import sys
if sys.argv[0].endswith("run_test.py"):
    from rocm_pipeline_plugin.exiting import limit_exit_of_run_test
    limit_exit_of_run_test()
"""


def plugin_environment(job: ShardJob) -> dict[str, str]:
    inherited = {**job.env, **job.suite.env}.get("PYTHONPATH")
    separator = ";" if job.cell.system == "windows" else ":"
    return {
        "PYTHONPATH": separator.join(filter(None, (inherited, f"${{reports}}/{HARNESS}"))),
        "ROCM_PIPELINE_TEST_PLAN": f"${{reports}}/{HARNESS}/journals/plan.json",
    }


def write_plan(
    job: ShardJob, shard: tuple[int, int], only: Sequence[str] | None = None, crashed_files: Collection[str] = ()
) -> None:
    harness = job.reports / HARNESS
    shutil.rmtree(harness, ignore_errors=True)
    package = harness / PLUGIN.partition(".")[0]
    package.mkdir(parents=True)
    for module in Path(plugin.__file__).parent.glob("*.py"):
        shutil.copyfile(module, package / module.name)  # without its mode: the installation may be read-only
    if under_run_test := job.suite.runner == "run_test":
        (harness / "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
    plan = {
        "under_run_test": under_run_test,
        "shard": shard,
        "only": only,
        "tests": list(job.tests),
        "skips": dict(job.skips),
        "timings": dict(job.timings) if only is None and shard[1] > 1 else {},
        "test_timeout": job.suite.test_timeout,
        "crashed_files": list(crashed_files),
    }
    (harness / "journals").mkdir()
    (harness / "journals" / "plan.json").write_text(json.dumps(plan), encoding="utf-8")


@dataclass
class Journals:
    """What the pytest processes of one step did."""

    tests: Tests = field(default_factory=dict)
    chosen: dict[str, None] = field(default_factory=dict)
    others: list[str] = field(default_factory=list)
    retry_with: dict[str, list[str]] = field(default_factory=dict)  # by failed test, those that shared its fixture
    deselected: set[str] = field(default_factory=set)  # under run_test.py, which may give them to a later process
    reported: set[str] = field(default_factory=set)  # the modules whose failures pytest wrote into a JUnit file
    partition: str | None = None
    crashed_files: list[str] = field(default_factory=list)
    interrupted: bool = False  # a test or an import ended its process
    finished: bool = False
    unfinished: bool = False  # the last process did not reach its end
    hung_at_exit: bool = False

    @property
    def pending(self) -> list[str]:
        return [test for test in self.chosen if test not in self.tests]


def read_journals(job: ShardJob, ending: str) -> Journals:
    """`ending` says how the step ended, for the test that was running then."""
    journals = Journals()
    for path in sorted((job.reports / HARNESS / "journals").glob("*.jsonl")):
        lines = path.read_bytes().split(b"\n")[:-1]  # the last is empty, or was cut short
        events = [json.loads(line) for line in lines]
        for event in events:
            _apply(journals, event)
        stack = path.with_suffix(".stack").read_text(errors="replace")
        last = events[-1] if events else {"event": ""}
        journals.unfinished = last["event"] != "finished"
        if last.get("wrote_junit"):
            journals.reported |= {module_of(event["test"]) for event in events if event.get("state") == "fail"}
        if last["event"] in ("start", "import"):
            add_results(journals.tests, {last["test"]: _interruption(job, last["event"], stack, ending)})
            journals.interrupted = True
            journals.crashed_files += [last["test"]] if last["event"] == "import" else []
        elif stack:
            journals.hung_at_exit = True
    return journals


def _apply(journals: Journals, event: Mapping[str, Any]) -> None:
    if event["event"] in ("end", "uncollected"):
        state, reason, seconds = event["state"], event.get("reason", ""), event.get("seconds", 0)
        detail = event.get("detail")
        result = failure(state, reason, detail, seconds) if detail else Result(state, brief(reason), seconds)
        test = event["test"]
        if companions := event.get("retry_with"):
            journals.retry_with[test] = companions
        # run_test.py retries a test alone, which does not repeat the failure of a fixture that it shared.
        add_results(journals.tests, {test: result}, worse if test in journals.retry_with else retried)
    elif event["event"] == "collected":
        journals.chosen |= dict.fromkeys(event["tests"])
        journals.others += event["others"]
        journals.partition = event["partition"]
    elif event["event"] == "deselected":
        journals.deselected.update(event["tests"])
    elif event["event"] == "finished":
        journals.finished = True


def _interruption(job: ShardJob, event: str, stack: str, ending: str) -> Result:
    during = " while being imported" if event == "import" else ""
    if not stack:
        return Result("fail", f"its process {ending}{during}")
    limit = job.suite.test_timeout
    own_frames = [line for line in stack.splitlines() if "_pytest" not in line and "pluggy" not in line]
    reason = f"it hung{during}" if during else f"it hung: no result in {limit:g} s"
    return Result("fail", reason, limit, tail("\n".join(own_frames)))
