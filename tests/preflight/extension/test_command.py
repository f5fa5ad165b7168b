"""The real wheel, builder, hipify and compilers, on a project of torchaudio's shape."""

import difflib
import hashlib
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.extension import Tones

pytestmark = pytest.mark.docker
KERNEL, LIBRARIES = "src/tones/gain_cuda.cu", "tools/libraries.py"
SOURCES = '["utils.cpp", *kernels]'


def by_file(result):
    return {finding["location"]["file"]: finding for finding in result.json["findings"]}


def reasons(result):
    return "\n".join(reason for cell in result.json["cells"] for reason in cell["reasons"])


def with_sources(tones, sources):
    """They take the place of the project's own."""
    for name, text in sources.items():
        tones.write(f"src/tones/{name}", text)
    compiled = [name for name in sources if name.endswith((".cpp", ".cu"))]
    tones.edit(LIBRARIES, 'library("_info", ["utils.cpp"], "-DINFO"), ', "")
    tones.edit(LIBRARIES, SOURCES, repr(compiled))


def test_a_sound_project_passes_and_is_not_written_to(preflight, tones, monkeypatch):
    before = tones.contents()
    monkeypatch.chdir(tones.folder)

    result = preflight("--extension", ".", "--target", "GFX94X-dcgpu", "gfx1100")

    assert (result.status, result.json["verdict"], result.json["findings"]) == (0, "passed", [])
    cells = {cell["id"]: (cell["verdict"], cell["checked"]["compiled"]) for cell in result.json["cells"]}
    assert cells == {"linux-gfx94X-dcgpu": ("no-fault-found", 3), "linux-gfx1100": ("no-fault-found", 3)}
    runs = sorted(log.name.rpartition("-")[0] for log in Path(result.json["folder"]).rglob("*_hip-*.log"))
    assert runs == ["gain_hip-gfx1100", "gain_hip-gfx942", "gain_hip-host", "utils_hip-host", "utils_hip-host"]
    assert "torch 2.11.0" in result.json["notes"][0]
    assert tones.contents() == before


def test_the_faults_of_the_audio_port_are_found_at_their_cuda_lines(preflight, tones):
    tones.edit(LIBRARIES, ', f"-DTORCH_HIP_VERSION={major * 100 + minor}"', "")
    macro = tones.edit(KERNEL, "CHECKED(threadIdx.x, count)", "CHECKED(threadIdx.x)")
    # hipify does not take a file of this suffix for a header.
    tones.write("src/tones/stream.inl", "// streams\n#include <cuda_runtime_api.h>\n")
    tones.write("src/tones/stream.cpp", "#include <tones/stream.inl>\n")
    tones.write("src/tones/guard.inl", "#include <c10/cuda/CUDAMacros.h>\n")
    tones.write("src/tones/guard.cpp", "#include <tones/guard.inl>\n")
    tones.edit(LIBRARIES, SOURCES, '["utils.cpp", "stream.cpp", "guard.cpp", *kernels]')

    result = preflight("--extension", tones.folder, "--target", "gfx942,gfx1100")

    assert (result.status, result.json["verdict"], len(result.json["findings"])) == (1, "failed", 4)
    found = by_file(result)
    assert {file: finding["location"]["line"] for file, finding in found.items()} == {
        KERNEL: macro["line"],
        "src/tones/utils.cpp": 5,
        "src/tones/stream.inl": 2,
        "src/tones/guard.inl": 1,
    }
    assert "too few arguments" in found[KERNEL]["message"]
    assert "gain_hip.hip:6" in found[KERNEL]["explanation"][0]
    assert "TORCH_HIP_VERSION" in found["src/tones/utils.cpp"]["message"]
    assert "hipify left this include of cuda_runtime_api.h" in found["src/tones/stream.inl"]["explanation"][0]
    assert all(finding["cells"] == ["linux-gfx942", "linux-gfx1100"] for finding in found.values())
    log = Path(result.json["folder"], found[KERNEL]["input"]).read_text().split("\n")
    assert "too few arguments" in log[found[KERNEL]["line"] - 1]
    assert found[KERNEL]["reproduce"][2:] == ["--extension", str(tones.folder), "--target", "gfx942"]


def test_a_fault_that_only_one_target_s_back_end_meets(preflight, tones):
    place = tones.edit(KERNEL, "samples[threadIdx.x] *= 2;", 'asm volatile("v_accvgpr_write_b32 a0, 0");')

    result = preflight("--extension", tones.folder, "--target", "gfx942", "--target", "gfx1100")

    assert [cell["verdict"] for cell in result.json["cells"]] == ["no-fault-found", "will-fail"]
    [finding] = result.json["findings"]
    assert (finding["location"], finding["cells"]) == (place, ["linux-gfx1100"])


def test_what_the_set_up_lacks_is_never_the_project_s_fault(preflight, tones):
    sources = {
        "library.cpp": "#include <sndfile.h>\n",
        "rocm.cpp": "#include <cufft.h>\n",
        "torch.cpp": "#include <c10/util/BFloat16-math-of-a-fork.h>\n",
        "header.cpp": "#include <ATen/cuda/detail/UnpackRaw.cuh>\n",  # which needs others before it
    }
    with_sources(tones, sources)

    result = preflight("--extension", tones.folder, "--target", "gfx942")

    assert (result.status, result.json["verdict"], result.json["findings"]) == (4, "incomplete", [])
    assert "library.cpp is not judged: sndfile.h is in neither" in reasons(result)
    assert "rocm.cpp is not judged: hipfft/hipfft.h is in neither" in reasons(result)
    assert "torch.cpp is not judged: c10/util/BFloat16-math-of-a-fork.h" in reasons(result)
    assert "header.cpp is not judged: a file with none of the project's code fails too" in reasons(result)


def test_an_error_in_an_outside_header_is_the_project_s_if_its_code_causes_it(preflight, tones):
    text = "#include <utility>\nvoid exchange(int& one) {\n  std::exchange(one, nullptr);\n}\n"
    with_sources(tones, {"host.cpp": text, "device.cu": text})

    result = preflight("--extension", tones.folder, "--target", "gfx942")

    assert {file: finding["location"]["line"] for file, finding in by_file(result).items()} == {
        "src/tones/host.cpp": 3,
        "src/tones/device.cu": 3,
    }


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("import torch\n", "import torch, numpy\n", "No module named 'numpy'"),
        ("import torch\n", "import torch\nFAST = hasattr(torch, 'float8_e4m3fn')\n", "asks for torch.float8_e4m3fn"),
        ("libraries.all()", "[]", "compiles nothing"),
    ],
)
def test_a_set_up_that_cannot_be_followed_is_incomplete(preflight, tones, old, new, reason):
    tones.edit("setup.py", old, new)

    result = preflight("--extension", tones.folder, "--target", "gfx942")

    assert (result.status, result.json["findings"]) == (4, [])
    assert reason in reasons(result)


@pytest.fixture
def forks(tones, tmp_path):
    """Its toolchain and its torch are out of reach, and it carries a patch that mends the project."""
    good = (tones.folder / KERNEL).read_text()
    tones.edit(KERNEL, "CHECKED(threadIdx.x, count)", "CHECKED(threadIdx.x)")
    bad = (tones.folder / KERNEL).read_text()
    patch = "".join(difflib.unified_diff(bad.splitlines(True), good.splitlines(True), f"a/{KERNEL}", f"b/{KERNEL}"))
    (tmp_path / "macro.patch").write_bytes(patch.encode())
    entry = {"name": "macro", "file": "macro.patch", "sha256": hashlib.sha256(patch.encode()).hexdigest()}
    matrix = {
        "toolchains": {"amd": {"image": "absent.invalid/builder"}},
        "matrix": {"system": ["linux", "windows"], "gpu": ["gfx942"]},
        "components": {
            "torch": {"recipe": "pytorch", "source": {"repository": "./absent", "commit": "0" * 40}},
            "audio": {"recipe": "torch-extension", "source": {"path": "tones"}, "needs": ["torch"], "patches": [entry]},
        },
    }
    (tmp_path / "forks.yaml").write_text(yaml.safe_dump(matrix))
    return tmp_path / "forks.yaml"


def test_a_component_is_checked_with_its_patches_and_without_its_torch(preflight, forks):
    result = preflight(forks, "--component", "audio")

    assert [cell["verdict"] for cell in result.json["cells"]] == ["no-fault-found", "incomplete"]
    assert (result.status, reasons(result)) == (
        4,
        "audio: without --inventory, an extension can be checked only for ROCm on Linux",
    )

    result = preflight(forks, "--component", "audio", "--cell", "linux-*", "--without-patch", "macro")

    [finding] = result.json["findings"]
    assert (result.status, finding["component"], finding["location"]) == (1, "audio", {"file": KERNEL, "line": 5})


def test_an_expected_kernel_must_be_in_the_objects(preflight, forks):
    document = yaml.safe_load(forks.read_text())
    document["components"]["audio"]["expect"] = {"kernels": ["gain", "iir_*"]}
    forks.write_text(yaml.safe_dump(document))

    result = preflight(forks, "--component", "audio", "--cell", "linux-*")

    assert result.status == 1
    assert [finding["message"] for finding in result.json["findings"]] == ["no kernel matches 'iir_*' for gfx942"]


def test_kernels_that_a_tried_source_leaves_out_are_not_a_pass(preflight, forks, tmp_path):
    other = Tones(tmp_path / "other")
    other.edit(LIBRARIES, '"USE_ROCM"', '"USE_CUDA"')

    result = preflight(
        forks,
        "--component",
        "audio",
        "--cell",
        "linux-*",
        "--source",
        f"audio={other.folder}",
        "--without-patch",
        "macro",
    )

    assert result.status == 4
    assert reasons(result).split("\n") == [
        "audio: setup.py compiles no GPU source for gfx942; look at what it makes its kernels depend on",
    ]


def test_another_torch_takes_the_pinned_wheel_s_place(preflight, tones, shared_cache, tmp_path):
    tones.edit("setup.py", "import torch\n", "import torch\nraise SystemExit(f'saw {torch.__version__}')\n")
    assert "saw 2.11.0+rocm" in reasons(preflight("--extension", tones.folder, "--target", "gfx942"))
    pinned, installed = next(shared_cache.glob("trees/*/src/torch/version.py")).parent, tmp_path / "site" / "torch"
    shutil.copytree(pinned, installed, ignore=shutil.ignore_patterns("include"))
    shutil.copytree(pinned / "include/c10/cuda", installed / "include/c10/cuda")
    (installed / "version.py").write_text("__version__ = '2.12.0'\n")

    assert "saw 2.12.0+rocm" in reasons(preflight("--extension", "tones", "--target", "gfx942", "--torch", installed))

    (installed / "utils/cpp_extension.py").unlink()
    refused = preflight("--extension", "tones", "--target", "gfx942", "--torch", installed.parent)
    assert (refused.status, "is not a torch wheel" in refused.json["error"]["message"]) == (2, True)
