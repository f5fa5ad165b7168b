"""Small matrices, real suites run on the host, and runs made of given results."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import yaml

from pipeline.config.load import load_matrix
from pipeline.executors.base import Folder
from pipeline.executors.gpus import Gpu
from pipeline.executors.host import HostExecutor
from pipeline.plan.expand import plan_cells
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.record.suites import Result, Results, SuiteRecord
from pipeline.suites.environment import SuiteEnvironment
from pipeline.suites.results import read_results, write_results
from pipeline.suites.running import run_suite

CASES = Path(__file__).parents[1] / "suites" / "junit"
MI300 = Gpu("amd", "gfx942", 192 * 2**30, "MI300X")
H100 = Gpu("nvidia", "sm_90", 80 * 2**30, "H100")


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text), encoding="utf-8")
    return folder


def small_matrix(folder, suites, *, axes=None, component=None, **more):
    """Its component is `lib`."""
    document = {
        "toolchains": {"here": {"executor": "host"}},
        "matrix": axes or {"gpu": ["gfx942"]},
        "components": {"lib": {"recipe": "cmake", "source": {"path": "."}, **(component or {})}},
        "suites": {name: {"component": "lib", **suite} for name, suite in suites.items()},
        **more,
    }
    write_files(folder, {"matrix.yaml": yaml.safe_dump(document, sort_keys=False)})
    matrix = load_matrix(folder / "matrix.yaml")
    return matrix, plan_cells(matrix)


@dataclass
class Ran:
    record: SuiteRecord
    results: Results
    cell_folder: Path

    @property
    def tests(self):
        return self.results.tests

    @property
    def states(self):
        return {test.rpartition("::")[2]: result.state for test, result in self.tests.items()}

    @property
    def log(self):
        return (self.cell_folder / self.record.log).read_text()


def run_on(folder, cell, name, suite, executor=None, python=sys.executable, **options):
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    bed = SuiteEnvironment(executor or HostExecutor(), {"src": Folder(folder / "src", writable=True)}, env, (), python)
    record = run_suite(bed, cell, name, suite, cell_folder=folder / "cell", **options)
    return Ran(record, read_results(folder / "cell" / record.results), folder / "cell")


def run_tests(folder, files, suite=None, **options):
    (folder / "src").mkdir(exist_ok=True)
    write_files(folder / "src", files)
    _, [cell] = small_matrix(folder, {"unit": suite or {}})
    return run_on(folder, cell, "unit", cell.suites["unit"], **options)


def shard(tests=None, name="unit", **fields):
    """A record and its results, which are `{test: "state"}` or `{test: "state: reason"}`. None: it did not run."""
    if tests is None:
        return SuiteRecord(name=name, component="lib", status="not-run", **{"reason": "needs gfx942", **fields}), None
    results = {t: r if isinstance(r, Result) else Result(*r.split(": ", 1)) for t, r in tests.items()}
    counts = dict(Counter(result.state for result in results.values()))
    status = "failed" if "fail" in counts else "passed"
    return SuiteRecord(name=name, component="lib", status=status, counts=counts, **fields), Results(tests=results)


def write_run(path, cells, *, unbuilt=()):
    """`cells` maps a GPU to its shards."""
    folder, run = RunFolder(path), Run(matrix="m", inputs="x", started="2026-01-01T00:00:00Z")
    for gpu, shards in cells.items():
        component = ComponentRecord(name="lib", recipe="cmake", status="failed" if gpu in unbuilt else "passed")
        axes = {"system": "linux", "gpu": gpu}
        cell = CellRecord(id=f"linux-{gpu}", axes=axes, targets=[gpu], components=[component])
        folder.cell(cell.id).mkdir(parents=True)
        for record, results in shards:
            if results:
                record.results = f"{record.name}-{record.shard}.json.zst"
                write_results(folder.file(cell.id, record.results), results)
            cell.suites.append(record)
        run.cells.append(cell)
    folder.write(run)
    return folder, run
