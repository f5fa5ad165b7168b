"""The recipes, end to end in Docker, on repositories of the forks' shape."""

import json
import re
import zipfile

import pytest

from pipeline.record.folder import RunFolder
from tests.support.fork_sources import AUDIO, SCIKIT_BUILD
from tests.support.forks import ROCM

pytestmark = pytest.mark.docker


@pytest.fixture
def build(cli, tmp_path):
    def run(matrix, *words, status=0):
        out = tmp_path / f"run-{len(list(tmp_path.glob('run-*')))}"
        result = cli("build", matrix, "--out", out, "--json", *words)
        assert result.status == status, (result.err, json.dumps(result.json.get("findings"), indent=1), result.out)
        return Built(RunFolder(out), result.json)

    return run


class Built:
    def __init__(self, folder, record):
        self.findings, (self.cell,) = record["findings"], record["cells"]
        self.folder = folder.cell(self.cell["id"])
        self.components = {component["name"]: component for component in self.cell["components"]}

    def wheel(self, name):
        (artifact,) = self.components[name]["artifacts"]
        return self.folder / artifact["path"]

    def version(self, name):
        return self.wheel(name).name.split("-")[1]

    def files(self, name):
        with zipfile.ZipFile(self.wheel(name)) as archive:
            return {path.rpartition(".dist-info/")[2]: archive.read(path) for path in archive.namelist()}

    def stages(self, name):
        return [stage["name"] for stage in self.components[name]["stages"]]

    def log(self, name, stage):
        return (self.folder / name / "logs" / f"{stage}.log").read_text()


def test_torch_and_then_audio_against_that_wheel(forks, build):
    built = build(forks.matrix())

    tree = built.components["torch"]["tree"]
    assert built.version("torch") == f"2.11.0+git{forks.pin[:8]}.patched{tree[:8]}.rocm{ROCM}"
    assert f"git_version = '{forks.pin}'" in built.files("torch")["torch/version.py"].decode()
    assert built.version("audio") == f"2.11.0a0+git{forks.audio.head[:8]}.rocm{ROCM}"
    metadata = built.files("torch")["METADATA"].decode()
    assert f"Requires-Dist: rocm[libraries]=={ROCM}\n" in metadata
    assert f"Requires-Dist: triton=={built.version('triton')}\n" in metadata
    assert "imported torchaudio from /build/check/" in built.log("audio", "check")
    assert "2 objects, 1 libraries" in built.log("audio", "configure")
    first, rest = built.log("torch", "first-objects"), built.log("torch", "build")
    assert "Generating Operators.h" in first and "Building HIPCC object" in first and "libtorch_cpu.so" not in first
    assert "Negate.cpp" in first and not re.search("Negate.cpp|HIPCC|opgen|Re-running CMake", rest)
    assert "iir_cuda.o" in built.log("audio", "first-objects") and "hipcc" not in built.log("audio", "build")
    assert "FAILED: " in built.log("torch", "configure") and not built.findings
    (suite,) = built.cell["suites"]
    assert (suite["status"], suite["counts"]) == ("passed", {"pass": 3})

    again = build(forks.matrix())
    assert all(stage["reused"] for part in again.components.values() for stage in part["stages"] if stage["log"])


def test_a_pin_moved_past_the_patch_keeps_the_environment_and_no_old_file(forks, build):
    before = build(forks.matrix(), "--component", "torch")
    assert {"torch/legacy.py", "torch/include/Legacy.h"} <= before.files("torch").keys()
    landed = forks.edit(forks.SCALE, "* 2", "* 3") | forks.edit("CMakeLists.txt", " aten/src/ATen/Legacy.h", "")
    pin = forks.moved(landed | {"torch/legacy.py": None, "aten/src/ATen/Legacy.h": None}, "Squash some changes")

    built = build(forks.matrix(pin), "--component", "torch")

    assert [patch["state"] for patch in built.components["torch"]["patches"]] == ["already-there"]
    assert built.version("torch") == f"2.11.0+git{pin[:8]}.rocm{ROCM}"
    assert "is up to date" in built.log("torch", "environment")
    assert not {"torch/legacy.py", "torch/include/Legacy.h"} & built.files("torch").keys()


def test_a_pin_moved_into_a_conflict_fails_before_any_compiler(forks, build):
    built = build(forks.matrix(forks.moved(forks.edit(forks.SCALE, "* 2", "<< 1"))), status=1)

    assert [(finding["kind"], finding["location"]["file"]) for finding in built.findings] == [("patch", forks.SCALE)]
    assert {stage for name in built.components for stage in built.stages(name)} == {"fetch", "patch"}


def test_audio_builds_alone_against_an_existing_wheel(forks, build):
    wheel = build(forks.matrix(), "--component", "torch").wheel("torch")
    document = forks.document()
    document["components"]["audio"] |= {"version": "2.11.0.2", "local_version": "ROCm-7.14_release"}
    document["components"]["audio"]["require_torch"] = True
    matrix = forks.matrix(document=document)

    built = build(matrix, "--component", "audio", "--source", f"torch={wheel}", "--no-test", status=4)

    assert {name: part["recipe"] for name, part in built.components.items()} == {
        "torch": "wheel",
        "audio": "torch-extension",
    }
    assert built.wheel("torch").read_bytes() == wheel.read_bytes()
    assert built.version("audio") == "2.11.0.2+rocm.7.14.release"
    assert f"Requires-Dist: torch=={built.version('torch')}\n" in built.files("audio")["METADATA"].decode()


@pytest.mark.parametrize(
    ("file", "old", "new", "fault"),
    [
        ("cmake/FindRocm.cmake", "lib/cmake/hip", "nowhere", "is CPU-only, but the cell is for rocm"),
        ("CMakeLists.txt", "$ENV{PYTORCH_ROCM_ARCH}", "gfx90a", "lacks the target gfx942; it has gfx90a"),
    ],
    ids=["cpu-only", "another-target"],
)
def test_a_torch_that_is_not_for_the_cell_fails_as_it_is_configured(forks, build, file, old, new, fault):
    built = build(forks.matrix(forks.moved(forks.edit(file, old, new))), status=1)

    assert built.findings[0]["kind"] == "configure" and built.findings[0]["message"].endswith(fault)
    assert built.stages("torch")[-1] == "configure"
    assert built.components["audio"]["status"] == "not-run"


def test_a_wheel_that_fails_its_check_stays_for_inspection_only(forks, build, cli, tmp_path):
    document = forks.document()
    document["components"]["audio"] |= {"imports": ["torchaudio.absent"], "setup_args": ["--without-kernels"]}
    document["components"]["audio"]["expect"] = {"targets": False}

    built = build(forks.matrix(document=document), status=1)

    assert (built.components["audio"]["status"], built.stages("audio")[-1]) == ("failed", "check")
    (library,) = json.loads((built.folder / "audio" / "audit.json").read_text())
    assert library["path"].startswith(built.wheel("audio").name) and library["targets"] == []
    run = built.folder.parents[1]
    assert cli("test", run, "--json").json["cells"][0]["suites"][0]["status"] == "not-run"
    assert cli("release", run, "--out", tmp_path / "release").status == 1 and not (tmp_path / "release").exists()


def test_scikit_build_core_and_run_test(forks, build):
    document = forks.document(forks.moved(SCIKIT_BUILD))
    document["components"] = {"torch": document["components"]["torch"] | {"needs": []}}
    document["suites"] = {"all": {"component": "torch", "runner": "run_test", "files": ["test/**"], "timeout": "5m"}}

    built = build(forks.matrix(document=document))

    assert {"torch/_rocm_init.py", "torch/lib/libtorch_hip.so"} <= built.files("torch").keys()
    logs = [built.log("torch", stage) for stage in ("first-objects", "build", "package")]
    assert [log.count("Building HIPCC object") for log in logs[:2]] == [1, 0] and "Building CXX" not in logs[2]
    (suite,) = built.cell["suites"]
    assert (suite["status"], suite["counts"]) == ("passed", {"pass": 1, "skip": 2, "xfail": 1})


def test_until_configure_needs_no_triton_and_builds_no_wheel(forks, build):
    document = forks.document()
    document["components"]["triton"]["version"] = "3.7.2"  # so that no other test has built it

    built = build(forks.matrix(document=document), "--until", "configure", status=4)

    last = {name: built.stages(name)[-1] for name in built.components}
    assert last == {"triton": "fetch", "torch": "first-objects", "audio": "fetch"}
    assert not list(built.folder.rglob("*.whl"))


def test_preflight_of_both_recipes(forks, build, cli, tmp_path):
    inventory = build(forks.matrix()).folder.parents[1]

    def preflight(torch=None):
        where = ("--inventory", inventory, "--out", tmp_path / "preflight", "--budget", "10m")
        return cli("preflight", forks.matrix(torch), *where, "--json")

    blas = "aten/src/ATen/native/cuda/GroupedBlas.cpp"
    result = preflight(forks.moved(forks.edit(blas, "(int groups); }", "(long groups); }")))
    (finding,) = result.json["findings"]
    assert (result.status, finding["symbols"]) == (1, ["at::hip::detail::group_gemm_ck(long)"])
    assert finding["origin"] == {"file": blas, "line": 7}
    torch = result.json["cells"][0]["components"][1]
    assert (torch["verdict"], torch["checked"]["compiled"]) == ("will-fail", 1)

    pinned = forks.audio.head
    try:
        forks.audio.commit({"csrc/gain.cpp": AUDIO["csrc/gain.cpp"].replace("+ 1", "+ 2")}, "Louder")
        result = preflight()
        assert result.status == 0, result.err
        forks.audio.commit({"csrc/gain.cpp": AUDIO["csrc/gain.cpp"] + 'extern "C" void audio_iir() {}\n'}, "Twice")
        assert preflight().json["findings"][0]["rule"] == "duplicate-symbol"
    finally:
        forks.audio.git("reset", "--hard", pinned)


def test_one_triton_serves_every_gpu(forks, build):
    first = build(forks.matrix(), "--component", "triton")
    matrix = forks.matrix(document=forks.document() | {"matrix": {"gpu": ["gfx1151"]}})

    other = build(matrix, "--component", "triton")

    assert all(stage["reused"] for stage in other.components["triton"]["stages"] if stage["log"])
    assert other.wheel("triton").read_bytes() == first.wheel("triton").read_bytes()
