import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.torch_wheel import unpack_torch

REPOSITORY = Path(__file__).parents[2]


def hipify(*words):
    script = REPOSITORY / "pipeline" / "recipes" / "scripts" / "hipify.py"
    return subprocess.run([sys.executable, script, *words], capture_output=True, text=True)


def contents(top):
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in top.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def torch(tmp_path_factory):
    wanted = ("torch/include/c10/", "torch/include/ATen/cuda/", "torch/include/torch/", "torch/utils/hipify/")
    return unpack_torch(tmp_path_factory.mktemp("torch"), wanted)


@pytest.mark.parametrize(("words", "missing"), [(["headers"], "include"), (["project", "."], "hipify")])
def test_a_root_that_is_no_wheel_is_named(tmp_path, words, missing):
    result = hipify(words[0], tmp_path, *words[1:])
    assert result.returncode == 1
    assert result.stderr.endswith(f"{missing} is not a folder\n")


@pytest.mark.slow
def test_headers_come_out_the_same_in_any_folder(torch, tmp_path):
    first, second = (shutil.copytree(torch, tmp_path / name) for name in ("first", "cuda [second]"))
    assert [hipify("headers", root).returncode for root in (first, second)] == [0, 0]
    files = contents(first)
    assert files == contents(second)
    assert b"<ATen/hip/detail/IntegerDivider.cuh>" in files["torch/include/ATen/hip/detail/OffsetCalculator.cuh"]
    assert b"hipError_t" in files["torch/include/torch/csrc/stable/macros.h"]
    assert "torch/include/c10/hip/impl/hip_cmake_macros.h" in files


@pytest.mark.slow
def test_a_project_keeps_its_originals_and_the_wheel_is_only_read(torch, tmp_path):
    source = shutil.copytree(REPOSITORY / "kernels", tmp_path / "kernels")
    wheel, before = contents(torch), contents(source)
    assert "src/iir_cuda.cu -> src/iir_hip.hip" in hipify("project", torch, source).stdout
    after = contents(source)
    assert before.items() < after.items()
    assert b"hipLaunchKernelGGL" in after["src/iir_hip.hip"]
    assert hipify("project", torch, source).returncode == 0
    assert (contents(torch), contents(source)) == (wheel, after)


@pytest.mark.slow
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"], ids=["crlf", "bom"])
def test_includes_are_followed_through_an_include_dir(torch, tmp_path, start):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "stream.h").write_bytes(start + b"extern cudaStream_t stream;\r\n")
    (tmp_path / "main.cu").write_bytes(start + b"#include <stream.h>\r\n__global__ void kernel() {}\r\n")
    assert hipify("project", torch, tmp_path, "--include-dir", "include").returncode == 0
    assert "\n#include <stream_hip.h>\n" in (tmp_path / "main.hip").read_text(encoding="utf-8")
    assert "\nextern hipStream_t stream;" in (tmp_path / "include" / "stream_hip.h").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_file_that_is_not_utf8_is_named(torch, tmp_path):
    (tmp_path / "old.cu").write_bytes("// café\n".encode("latin-1"))
    result = hipify("project", torch, tmp_path)
    assert (result.returncode, "old.cu is not UTF-8" in result.stderr) == (1, True)
