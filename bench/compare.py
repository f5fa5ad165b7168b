"""`compare` on two runs of 500,000 tests, against junitparser only reading the same two files."""

import sys
import tempfile
from pathlib import Path

from bench.measure import PRODUCT, Row, best

TESTS = 500_000
_LOAD = "import sys; from junitparser import JUnitXml\nfor path in sys.argv[1:]: JUnitXml.fromfile(path)"
_VISIT = """
import sys
from junitparser import JUnitXml

for path in sys.argv[1:]:
    for suite in JUnitXml.fromfile(path):
        for case in suite:
            case.classname, case.name, case.result
"""
_BASELINES = {"only to load the files": _LOAD, "to load them and visit each result": _VISIT}


def write_report(path: Path, tests: int, *, after: bool) -> None:
    """In pytest's shape. One test in ten is skipped; afterwards one in 200 newly passes and one in 5,000 fails."""
    with path.open("w", encoding="utf-8") as file:
        file.write(f'<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" tests="{tests}">')
        for n in range(tests):
            file.write(
                f'<testcase classname="test.test_ops_{n // 2000}.TestCommon{n // 500 % 4}CUDA" '
                f'name="test_reference_numerics_nn_functional_op{n}_cuda_float32" time="{n % 997 / 1000:.3f}"'
            )
            if after and n % 5000 == 1:
                file.write(
                    '><failure message="AssertionError: not close">' + "a frame\n" * 40 + "</failure></testcase>"
                )
            elif n % 10 == 0 and not (after and n % 200 == 0):
                reason = f"test doesn't currently work on the ROCm stack ({n % 70})"
                file.write(
                    f'><skipped type="pytest.skip" message="{reason}">test.py:{n}: {reason}</skipped></testcase>'
                )
            else:
                file.write(" />")
        file.write("</testsuite></testsuites>")


def measure(scale: float = 1) -> list[Row]:
    tests = max(2, round(TESTS * scale))
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "before.xml"), Path(folder, "after.xml")
        write_report(before, tests, after=False)
        write_report(after, tests, after=True)
        product = best([*PRODUCT, "compare", before, after, "--json"], status=1)
        baselines = {work: best([sys.executable, "-c", code, before, after]) for work, code in _BASELINES.items()}
    return [
        Row(
            f"compare two runs of {tests:,} tests",
            product,
            f"0.75 of the time and half the memory that junitparser needs {work}",
            product.seconds <= baseline.seconds * 0.75 and product.megabytes <= baseline.megabytes / 2,
            baseline,
        )
        for work, baseline in baselines.items()
    ]
