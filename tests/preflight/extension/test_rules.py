"""What needs no container: refusals, the cutting of commands into passes, and blame."""

import subprocess
from dataclasses import replace

import pytest

from pipeline.diagnose.logs import diagnose_log
from pipeline.preflight.extension.blame import Blamed, Project, TorchSource, blame, outside_includes
from pipeline.preflight.extension.capture import Command
from pipeline.preflight.extension.passes import passes_of
from pipeline.record.findings import Location


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--extension absent --target gfx942", "does not exist"),
        ("--extension . --target gfx942", "has no setup.py"),
        ("--extension tones", "needs --target"),
        ("--extension tones --target sm_90", "AMD targets"),
        ("--extension tones --target gfx9420", "did you mean 'gfx942'"),
        ("--extension tones --target gfx942 --torch absent.whl", "--torch: 'absent.whl'"),
        ("forks --extension tones --target gfx942", "takes the place of a matrix"),
        ("forks --target gfx942", "goes with --extension"),
    ],
)
def test_bad_arguments_are_refused(preflight, tones, words, message):
    result = preflight(*words.split())
    assert (result.status, message in result.json["error"]["message"]) == (2, True)


def passes(flags, targets=("gfx942", "gfx1100")):
    command = Command("/src", f"hipcc -MMD -MF k.d -I. -c -c csrc/k.hip -o k.o {flags}", "/src/csrc/k.hip")
    return passes_of(command, targets, "gfx90a")


@pytest.mark.parametrize(
    ("flags", "arches"),
    [
        ("--offload-arch=native", ["gfx942", "gfx1100"]),
        ("--offload-arch=gfx942 --offload-arch=gfx1100", ["gfx942", "gfx1100"]),
        ("--offload-arch=gfx950,gfx942:xnack-", ["gfx942:xnack-"]),
        ("--amdgpu-target=gfx950", []),
    ],
)
def test_a_source_is_compiled_only_for_the_targets_that_its_command_names(flags, arches):
    assert [run.flags[-1] for run in passes(flags)[1:]] == [f"--offload-arch={arch}" for arch in arches]


def test_targets_share_the_host_s_pass_which_keeps_the_flags():
    one, other = (passes(f"""'-DNAME="a b"' -O3 --offload-arch={gfx}""", [gfx])[0] for gfx in ("gfx942", "gfx1100"))
    assert one == other
    assert one.flags[:4] == ("hipcc", "-I.", '-DNAME="a b"', "-O3")


@pytest.fixture
def judge(tmp_path):
    """Compiles `text` with the machine's g++, beside a stand-in for torch's include folder."""
    source, include = tmp_path / "src", tmp_path / "torch" / "include"
    headers = {
        include / "c10/cuda/CUDAStream.h": "#include <c10/Inner.h>\n",
        include / "c10/hip/HIPStream.h": "#include <c10/Inner.h>\n",
        include / "c10/Inner.h": "#include <cuda_runtime_api_of_nobody.h>\n",
        source / "elsewhere/own.h": "",
    }
    for path, text in headers.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    project = Project(
        str(source), str(source), ["main.cpp", "elsewhere/own.h", "src/tones/a.h", "src/hip/a.h"], ["src"]
    )

    def run(text, *flags, control=True, other_rocm=None, torch=None):
        (source / "main.cpp").write_text(text)
        argv = ["g++", "-fsyntax-only", f"-I{include}", *flags, source / "main.cpp"]
        (tmp_path / "log").write_bytes(subprocess.run(argv, capture_output=True).stderr)
        error = diagnose_log(tmp_path / "log", failed=True)[0]
        return blame(
            error,
            (tmp_path / "log").read_text().split("\n"),
            replace(project, torch=torch),
            lambda: control,
            other_rocm,
        )

    return run


def test_a_header_that_torch_s_header_lacks_is_the_project_s_fault_only_if_hipify_missed_the_include(judge):
    assert judge("\n#include <c10/cuda/CUDAStream.h>\n").place == Location("main.cpp", 2)
    assert "is in neither" in judge("#include <c10/hip/HIPStream.h>\n")


def test_a_header_of_the_project_s_that_no_include_folder_leads_to(judge):
    assert "no include folder leads to it" in judge('#include "own.h"\n').why


def test_a_header_that_is_missing_under_the_project_s_own_include_folder(judge):
    assert "would be under src/tones" in judge("#include <tones/absent.h>\n").why
    assert "is in neither" in judge("#include <hip/absent.h>\n")
    assert "is in neither" in judge("#include <codecs/absent.h>\n")


def test_an_error_in_a_changed_torch_s_header_is_certain_only_with_the_build_s_own_compilers(judge, tmp_path):
    (tmp_path / "torch/include/c10/Broken.h").write_text("Absent value;\n")
    text = "\n#include <c10/Broken.h>\n"
    assert "fails too" in judge(text, control=False, torch=TorchSource([]))
    assert judge(text, control=False, torch=TorchSource([], is_exact=True)).place == Location("main.cpp", 2)


def test_a_flag_is_the_project_s_fault_only_if_it_is_nvcc_s(judge):
    assert isinstance(judge("", "--use_fast_math", control=False), Blamed)
    assert "fails too" in judge("", "-fparallel-jobs-of-amd", control=False)


def test_a_name_that_another_rocm_may_have_is_not_judged(judge):
    assert "ROCm 7.14.0" in judge("int a = hipNewCall();\n", other_rocm="7.14.0")
    assert judge("int a = hipNewCall();\n").place == Location("main.cpp", 1)
    assert judge("int a = TORCH_HIP_VERSION;\n", other_rocm="7.14.0").place == Location("main.cpp", 1)


def test_the_control_includes_what_the_project_s_own_headers_do(tmp_path):
    (tmp_path / "own.h").write_text("#include <cstdint>\n#if 0\n#include <absent.h>\n#endif\n")
    (tmp_path / "main.cpp").write_text('#include "own.h"\n#include <cstddef>\n')
    text = subprocess.check_output(["g++", "-E", "-dI", "main.cpp"], cwd=tmp_path, text=True)
    project = Project(str(tmp_path), str(tmp_path), ["own.h", "main.cpp"])
    assert outside_includes(text.split("\n"), project) == ["#include <cstdint>", "#include <cstddef>"]
