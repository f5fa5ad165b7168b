import subprocess
import zipfile

import pytest


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(7200)
def test_torch_scatter_builds_against_a_real_cpu_torch(cli, tmp_path):
    result = cli("build", "torch-scatter", "--out", tmp_path / "run", "--json")

    assert result.status == 0, result.out
    (cell,) = result.json["cells"]
    assert [(suite["name"], suite["status"]) for suite in cell["suites"]] == [("sums", "passed")]
    (wheel,) = (tmp_path / "run").rglob("torch_scatter-2.1.2+cpu-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "torch_scatter/_segment_csr_cpu.so" in archive.namelist()
    assert "imported torch_scatter from /build/check/" in next(wheel.parents[1].rglob("check.log")).read_text()
    compilers = ["sh", "-c", "command -v cc || command -v c++ || command -v gcc || command -v clang || echo none"]
    argv = ["docker", "run", "--rm", "--network=none", cell["suites"][0]["image"], *compilers]
    assert subprocess.check_output(argv, text=True) == "none\n"
