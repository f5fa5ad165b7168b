"""A history of 90 nightly runs of 9 cells and 50,000 tests in each, of which 0.1% change state each night.

Times are CPU seconds; the page's are those of Chromium's renderer process.
"""

import random
import resource
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.measure import PRODUCT, Cost, Row, timed
from pipeline.history.adding import add
from pipeline.history.entries import RunEntry, entries_of
from pipeline.record.suites import Result
from tests.support.browser import chromium
from tests.support.nights import night

NIGHTS, CELLS, TESTS = 90, 9, 50_000
CHANGING = 0.001


def _name(n: int) -> str:
    return f"test_ops_{n // 2000}.TestCommon{n // 500 % 4}CUDA::test_reference_numerics_op{n}_cuda_float32"


def write_nights(root: Path, nights: int, tests: int) -> Iterator[Path]:
    """One test in ten starts skipped. Each night, every time varies by up to a fifth, and the pin moves."""
    rng, names = random.Random(0), list(map(_name, range(tests)))
    usual = [rng.lognormvariate(-3, 2) for _ in names]
    states = {f"linux-gfx{900 + c}": ["pass" if n % 10 else "skip" for n in range(tests)] for c in range(CELLS)}
    reasons = {"pass": "", "skip": "test doesn't currently work on the ROCm stack", "fail": "Tensors are not close"}
    for number in range(nights):
        cells = {}
        for cell, now in states.items():
            for n in rng.sample(range(tests), round(tests * CHANGING)):
                now[n] = "fail" if now[n] == "pass" else "pass"
            cells[cell] = {
                name: Result(state, reasons[state], round(seconds * (0.8 + 0.4 * rng.random()), 3))
                for name, state, seconds in zip(names, now, usual, strict=True)
            }
        yield night(root, number, cells, pin=number)


def _cpu(*words: str | Path) -> Cost:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = timed([*PRODUCT, "history", *words])
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return replace(cost, seconds=after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _opening(page: Path) -> Cost:
    with chromium() as browser:
        tab = browser.new_page()
        session = tab.context.new_cdp_session(tab)
        session.send("Performance.enable")
        tab.goto(page.as_uri(), timeout=0)
        tab.locator("#tests tbody tr").first.wait_for(timeout=0)
        metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
        return Cost(metrics["ProcessTime"], page.stat().st_size / 1e6)


def measure(scale: float = 1, nights: int = NIGHTS, keep: Path | None = None) -> list[Row]:
    tests, factor = max(1000, round(TESTS * scale)), max(1, scale)
    with tempfile.TemporaryDirectory() as scratch:
        db, page = (keep or Path(scratch)) / "main.db", (keep or Path(scratch)) / "history.html"
        runs = write_nights(Path(scratch), nights, tests)

        def all_but_the_last() -> Iterator[RunEntry]:
            for _, run in zip(range(nights - 1), runs, strict=False):
                yield from entries_of([run], None, None, None)
                shutil.rmtree(run)

        add(db, all_but_the_last())
        adding = _cpu("add", db, next(runs))
        questions = {
            "about one test": ["--test", _name(10)],
            "about one cell": ["--cell", "linux-gfx900"],
            "about everything": [],
            "about everything, as JSON": ["--json"],
        }
        costs = [("add a run", adding, 5)]
        costs += [
            (f"ask {what}", min(_cpu("show", db, *words) for _ in range(3)), 1) for what, words in questions.items()
        ]
        _cpu("show", db, "--html", page)
        costs.append(("open the page (with its size)", _opening(page), 2))
        size = db.stat().st_size / 1e6
    work = f"history of {nights} nights, {CELLS} cells and {tests:,} tests"
    rows = [Row(f"{work}: {w}", cost, f"{most * factor:g} s", cost.seconds <= most * factor) for w, cost, most in costs]
    return [
        *rows,
        Row(f"{work}: the file", replace(adding, megabytes=size), f"{100 * factor:g} MB", size <= 100 * factor),
    ]
