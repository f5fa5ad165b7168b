"""The scripts that the recipes' steps run, on this machine's own Python."""

import base64
import csv
import hashlib
import json
import os
import subprocess
import sys
import zipfile

import pytest

from pipeline.recipes.job import SCRIPTS
from tests.support.forks import write_wheel
from tests.support.repos import write_files


@pytest.fixture
def script(tmp_path):
    def run(name, *words, cwd=tmp_path, **env):
        argv = [sys.executable, SCRIPTS / f"{name}.py", *words]
        return subprocess.run(argv, cwd=cwd, env=os.environ | env, capture_output=True, text=True)

    return run


def test_a_wheel_gets_its_local_version_and_missing_files(script, tmp_path):
    write_wheel(tmp_path / "out", "demo", "1.0+own", {"demo/__init__.py": "", "demo-1.0+own.data/scripts/run": "x"})
    write_files(tmp_path, {"demo/lib/uv.dll": "binary"})

    assert script("finish_wheel", "out", "--local-version=rocm7.2", "--include=demo/lib/*.dll").returncode == 0

    (wheel,) = (tmp_path / "out").iterdir()
    assert wheel.name == "demo-1.0+rocm7.2-py3-none-any.whl"
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert {"demo/lib/uv.dll", "demo-1.0+rocm7.2.data/scripts/run"} <= files.keys()
    assert b"\nVersion: 1.0+rocm7.2\n" in files["demo-1.0+rocm7.2.dist-info/METADATA"]
    rows = list(csv.reader(files.pop("demo-1.0+rocm7.2.dist-info/RECORD").decode().splitlines()))[:-1]
    assert {path: base64.urlsafe_b64decode(checksum[7:] + "=") for path, checksum, _ in rows} == {
        path: hashlib.sha256(content).digest() for path, content in files.items()
    }


def test_torch_names_its_commit_and_an_extension_its_torch(script, tmp_path):
    module = "__all__ = ['git_version']\r\ngit_version = '{}'\r\nhip = None\r\n"
    wheel = write_wheel(tmp_path / "out", "demo", "1.0", {"torch/version.py": module.format("Unknown")}, ["", "Text"])
    assert script("finish_wheel", "out", f"--torch-commit={'a' * 40}", "--require-torch=2.11.0+cpu").returncode == 0
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("torch/version.py").decode() == module.format("a" * 40)
        assert archive.read("demo-1.0.dist-info/METADATA").endswith(b"\nRequires-Dist: torch==2.11.0+cpu\n\nText\n")


def test_a_wheel_that_is_right_is_left_alone(script, tmp_path):
    before = (wheel := write_wheel(tmp_path / "out", "demo", "1.0+cpu")).read_bytes()
    assert script("finish_wheel", "out", "--local-version=cpu").returncode == 0
    assert wheel.read_bytes() == before


SHOW = ("--", sys.executable, "-c", "import os; print('got', os.environ.get('WANTED'))")


@pytest.mark.parametrize("saved", [b"2.11.0\n", b"\xef\xbb\xbf 2.11.0 \r\n\r\n", b"2.11.0+own"])
def test_the_launcher_fills_in_versions(script, tmp_path, saved):
    write_files(tmp_path, {"version.txt": saved, "rocm/.info/version": "7.2.4-93\n"})
    done = script("launch", *SHOW, WANTED="<version>+rocm<rocm-version>", ROCM_PATH="rocm")
    assert "got 2.11.0+rocm7.2.4\n" in done.stdout


def test_without_version_txt_the_project_keeps_its_own_version(script):
    assert "got None\n" in script("launch", *SHOW, WANTED="<version>+cpu").stdout


def test_an_unknown_rocm_version_is_an_error(script):
    done = script("launch", *SHOW, WANTED="<rocm-version>", ROCM_PATH="nowhere")
    assert done.returncode == 1 and "rocm.version" in done.stderr


def test_a_command_for_another_backend_is_skipped(script, tmp_path):
    write_files(tmp_path, {"pyproject.toml": '[build-system]\nbuild-backend = "scikit_build_core.build"\n'})
    assert script("launch", "--if-backend=setuptools", *SHOW).stdout == ""
    assert "got" in script("launch", "--if-backend=scikit-build-core", *SHOW).stdout


@pytest.mark.parametrize(
    ("hip", "cuda", "flags", "words", "fault"),
    [
        ("7", None, "gfx942:xnack- gfx950", ["rocm", "gfx942", "gfx950"], None),
        ("7", None, "gfx1100", ["rocm", "gfx1100", "gfx1101"], "lacks the target gfx1101"),
        ("7", None, None, ["rocm", "gfx942"], "it has none"),
        (None, "12", "sm_90", ["rocm", "gfx942"], "is built for cuda"),
        (None, "12", "sm_80 sm_90", ["cuda", "sm_86"], None),
        (None, "12", "sm_86", ["cuda", "sm_90"], "lacks the target sm_90"),
        (None, None, None, ["cpu"], None),
    ],
)
def test_the_check_of_torch(script, tmp_path, hip, cuda, flags, words, fault):
    torch = f"__version__ = '2'\nclass version: hip, cuda = {hip!r}, {cuda!r}\n"
    write_files(tmp_path, {"torch.py": torch + f"class _C: _cuda_getArchFlags = lambda: {flags!r}\n"})
    done = script("check_wheel", "--torch", words[0], "--targets", *words[1:], PYTHONPATH=str(tmp_path))
    assert done.returncode == bool(fault) and (fault or "") in done.stderr


def test_the_check_fails_a_module_that_does_not_import(script, tmp_path):
    wheel = write_wheel(tmp_path, "demo", "1.0", {"demo/__init__.py": "raise OSError('undefined symbol: f')"})
    done = script("check_wheel", "--wheels=.", PYTHONPATH=str(wheel))
    assert done.returncode == 1 and "undefined symbol: f" in done.stderr


def test_the_wrong_python_is_refused(script):
    done = script("make_venv", "venv", "--python=3.1")
    assert done.returncode == 1 and "the cell is for Python 3.1, but" in done.stderr


def test_windows_gets_its_runtime_libraries(script, tmp_path):
    write_files(tmp_path, {"redist/x64/omp/libomp140.x86_64.dll": "omp", "libuv/bin/uv.dll": "uv"})
    code = "import pytorch_tree; pytorch_tree.copy_windows_libraries()"
    env = {"PYTHONPATH": str(SCRIPTS), "VCTOOLSREDISTDIR": "redist", "LIBUV_ROOT": "libuv"}
    subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, env=os.environ | env, check=True)
    assert sorted(path.name for path in (tmp_path / "torch/lib").iterdir()) == ["libomp140.x86_64.dll", "uv.dll"]


@pytest.mark.parametrize(("folder", "fault"), [("a b", "has a space"), ("a" * 40, "too long a path")])
def test_windows_refuses_a_path_that_would_break_the_build(script, tmp_path, folder, fault):
    (tmp_path / folder).mkdir()
    done = script("pytorch_tree", "prepare", "--windows", cwd=tmp_path / folder)
    assert done.returncode == 1 and fault in done.stderr and "ROCM_PIPELINE_WORK" in done.stderr


def test_an_extensions_graph_is_written_without_compiling(script, tmp_path):
    setup = """\
import subprocess
subprocess.check_call(["no-such-cc", "-c", "a.cpp", "-o", "build/temp/a.o", "-DA"])
subprocess.check_call(["no-such-cc", "-shared", "build/temp/a.o", "-o", "build/lib/a.so"])
"""
    write_files(tmp_path, {"setup.py": setup})
    assert script("extension_graph").stdout == "1 objects, 1 libraries\n"
    (entry,) = json.loads((tmp_path / "build/compile_commands.json").read_text())
    assert entry["file"] == str(tmp_path / "a.cpp") and entry["command"].endswith("-DA")
    assert f"a.so: link {tmp_path}/build/temp/a.o\n" in (tmp_path / "build/build.ninja").read_text()
