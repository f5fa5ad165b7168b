"""Made-up nightly runs and JUnit reports, to fill a history with."""

import hashlib
from collections import Counter
from datetime import date, timedelta
from xml.sax.saxutils import quoteattr

from pipeline.record.folder import RunFolder
from pipeline.record.sources import SourceRecord
from pipeline.record.suites import Result, Results
from pipeline.suites.results import write_results
from tests.support import records

REPOSITORY = "https://example.com/kernels.git"
STATES = {"p": "pass", "f": "fail", "s": "skip", "x": "xfail", "k": "flaky"}


def day(number):
    return str(date(2026, 1, 1) + timedelta(number))


def made_up_commit(pin):
    return hashlib.sha1(str(pin).encode()).hexdigest()


def tested_cell(folder, name, tests, pin=0, **fields):
    """`tests` maps names to results or states. With None, the cell failed to build."""
    source = SourceRecord(kind="git", location=REPOSITORY, tree="0" * 40, commit=made_up_commit(pin))
    part = records.component(status="failed" if tests is None else "passed", source=source, **fields)
    if tests is None:
        return records.cell(name, "failed", components=[part], suites=[records.suite(status="not-run", counts={})])
    results = {test: r if isinstance(r, Result) else Result(r, f"why {r}" * (r != "pass")) for test, r in tests.items()}
    counts = dict(Counter(result.state for result in results.values()))
    verdict = "failed" if "fail" in counts else "passed"
    folder.cell(name).mkdir(parents=True, exist_ok=True)
    write_results(folder.file(name, "results.json.zst"), Results(tests=results))
    suite = records.suite(status=verdict, counts=counts, results="results.json.zst")
    return records.cell(name, verdict, components=[part], suites=[suite])


def night(root, number, cells, pin=0, findings=(), name=None, **fields):
    folder = RunFolder(root / (name or f"night-{number}"))
    built = [tested_cell(folder, cell, tests, pin, **fields) for cell, tests in cells.items()]
    verdict = min(cell.verdict for cell in built)
    started = f"{day(number)}T02:00:00+00:00"
    folder.write(records.run(built, verdict, started=started, findings=list(findings), arguments=["rocm.yaml"]))
    return folder.path


def nights(root, series, pins=None, cell=records.LINUX[0]):
    """`series` has a letter for each night of each test. A dot leaves the test out, and ! fails the build."""
    folders = []
    for number, letters in enumerate(zip(*series.values(), strict=True)):
        tests = {test: STATES[letter] for test, letter in zip(series, letters, strict=True) if letter in STATES}
        folders.append(night(root, number, {cell: None if "!" in letters else tests}, pins[number] if pins else 0))
    return folders


def junit(path, tests):
    """`tests` maps `class::name` to a state."""
    inner = {"pass": "", "fail": '<failure message="why fail"/>', "skip": '<skipped message="why skip"/>'}
    cases = "".join(
        f"<testcase classname={quoteattr(group)} name={quoteattr(name)}>{inner[state]}</testcase>"
        for test, state in tests.items()
        for group, _, name in [test.partition("::")]
    )
    path.write_text(f"<testsuite>{cases}</testsuite>", encoding="utf-8")
    return path
