"""`report --gate` on the jobs of 256 cells with 1,000,000 results, and as many in the baseline, against a quarter."""

import hashlib
import tempfile
from collections import Counter
from pathlib import Path

from msgspec.structs import replace

from bench.measure import PRODUCT, Cost, Row, timed
from pipeline.config.load import load_matrix
from pipeline.plan.expand import plan_cells
from pipeline.record.folder import RunFolder, read_json, write_json
from pipeline.record.run import Artifact, CellRecord, Run
from pipeline.record.suites import Result, Results, SuiteRecord
from pipeline.stages.planned import planned_cell
from pipeline.store.digests import digest
from pipeline.suites.results import write_results

CELLS = 256
RESULTS = 1_000_000
SHARDS = 2
MOST_MEGABYTES = 1024
_WHEEL = b"stands for a wheel"


def write_jobs(root: Path, cells: int, results: int, shards: int, enabled: int = 100) -> list[RunFolder]:
    """Made-up runs, as the workflow's jobs send them: for each cell its build, and then each shard.

    One test in `enabled` was skipped on the baseline.
    """
    document = {
        "name": "many",
        "toolchains": {"tools": {"executor": "host"}},
        "matrix": {"backend": ["cpu"], "n": [str(n) for n in range(cells)]},
        "components": {
            "meter": {"recipe": "cmake", "source": {"url": "https://example.com/m.tar", "sha256": "0" * 64}}
        },
        "suites": {"unit": {"component": "meter", "shards": shards}},
    }
    write_json(root / "matrix.yaml", document)
    matrix, folders = load_matrix(root / "matrix.yaml"), []
    planned = plan_cells(matrix)
    blank = Run(matrix="many", inputs=digest(read_json(root / "matrix.yaml", object)), started="2026-01-01T00:00:00Z")
    tests = [
        f"test_ops_{n // 500}.TestCommonCUDA::test_numerics_op{n}_cuda_float32" for n in range(-(-results // cells))
    ]
    passing = {test: Result("pass", seconds=n % 997 / 1000) for n, test in enumerate(tests)}
    earlier = passing | dict.fromkeys(tests[::enabled], Result("skip", "does not work on the ROCm stack"))
    for cell in planned:
        built = planned_cell(matrix, cell, "--no-test")
        wheel = Artifact(path="meter/artifacts/m.whl", sha256=hashlib.sha256(_WHEEL).hexdigest(), size=len(_WHEEL))
        built.components = [replace(built.components[0], status="passed", reason="", artifacts=[wheel])]
        for shard in range(shards + 1):
            folders.append(folder := RunFolder(root / f"{cell.id}.{shard}"))
            write_json(folder.matrix, document)
            others = [other.id for other in planned if other is not cell]
            now, before = _tested(folder, built, passing, {shard}), _tested(folder.baseline, built, earlier, None)
            folder.write(replace(blank, cells=[now], unselected=others, baseline="last-good"))
            folder.baseline.write(replace(blank, cells=[before]))
            if not shard:
                folder.file(cell.id, wheel.path).parent.mkdir(parents=True)
                folder.file(cell.id, wheel.path).write_bytes(_WHEEL)
    return folders


def _tested(folder: RunFolder, cell: CellRecord, tests: dict[str, Result], only: set[int] | None) -> CellRecord:
    def ran(suite: SuiteRecord) -> SuiteRecord:
        share, path = dict(list(tests.items())[suite.shard - 1 :: suite.shards]), f"{suite.folder}/results.json.zst"
        folder.file(cell.id, suite.folder).mkdir(parents=True)
        write_results(folder.file(cell.id, path), Results(tests=share))
        counts = Counter(result.state for result in share.values())
        return replace(suite, status="passed", reason="", counts=dict(counts), results=path)

    return replace(cell, suites=[ran(suite) if only is None or suite.shard in only else suite for suite in cell.suites])


def _merge(cells: int, results: int, enabled: int) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        write_jobs(Path(scratch, "jobs"), cells, results, SHARDS, enabled)
        return timed([*PRODUCT, "report", Path(scratch, "jobs"), "--out", Path(scratch, "run"), "--gate"])


def measure(scale: float = 1) -> list[Row]:
    cells, results, rows = max(4, round(CELLS * scale)), max(400, round(RESULTS * scale)), []
    for enabled, changed in ((100, "1%"), (1, "all")):
        quarter, whole = _merge(cells // 4, results // 4, enabled), _merge(cells, results, enabled)
        met = whole.seconds <= 5 * quarter.seconds and whole.megabytes <= MOST_MEGABYTES * max(1, scale)
        work = f"merge {cells} cells and {results:,} results, {changed} changed"
        rows.append(
            Row(work, whole, f"at most {max(1, scale):g} GB, and 5 times the time of a quarter as many", met, quarter)
        )
    return rows
