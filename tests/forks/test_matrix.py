"""The shipped matrix of the forks, as far as it goes with no network."""

import re
import socket
import time

import pytest
import yaml

from pipeline.config.load import find_matrix, load_matrix
from pipeline.plan.expand import plan_cells
from tests.support.forks import write_wheel

CELLS = [
    *("linux-gfx90a", "linux-gfx94X-dcgpu", "linux-gfx950-dcgpu", "linux-gfx110X-all", "linux-gfx1151"),
    *("linux-gfx120X-all", "windows-gfx110X-all", "windows-gfx1151", "windows-gfx120X-all"),
]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Every request goes to a port of our own that refuses it."""
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            for spelling in (name, name.upper()):
                monkeypatch.setenv(spelling, f"http://127.0.0.1:{dead.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture
def actions(cli):
    def of(*words):
        result = cli("build", *words, "--dry-run", "--json")
        assert result.status == 0, result.out
        return {cell["id"]: cell["actions"] for cell in result.json["cells"]}

    return of


@pytest.fixture
def variant(tmp_path):
    """The forks' matrix, after `change(document)`."""

    def write(change):
        shipped = find_matrix("forks").resolve()
        text = re.sub(r"(?<=[ \[])(?=\.\./|suites/\w+\.yaml)", f"{shipped.parent.as_posix()}/", shipped.read_text())
        change(document := yaml.safe_load(text))
        (tmp_path / "variant.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        return tmp_path / "variant.yaml"

    return write


def only_gpu(gpu, **axes):
    def change(document):
        document["matrix"] = {"system": "linux", "gpu": gpu, "python": "3.12", **axes}

    return change


def step(actions, component, word):
    return next(action for action in actions if action["component"] == component and word in action["argv"])


def test_plan_lists_the_nine_cells(cli):
    cells = cli("plan", "forks", "--json").json["cells"]
    assert [cell["id"] for cell in cells] == CELLS
    assert cells[3]["targets"] == ["gfx1100", "gfx1101", "gfx1102", "gfx1103"]


def test_a_dry_run_has_every_cells_commands(actions, cli):
    cells = actions("forks")
    assert list(cells) == CELLS
    for cell in cells.values():
        assert step(cell, "torch", "tools/amd_build/build_amd.py")
        assert step(cell, "torch", "--rocm=rocm[libraries,devel]==7.14.0")
        assert step(cell, "torch", "--cmake-only")["env"]["PYTORCH_BUILD_VERSION"] == "<version>+git98563b80.rocm7.14.0"
        assert step(cell, "audio", "--wheel")["env"]["USE_ROCM"] == "1"
        assert "${" not in str(cell)
    assert "PYTORCH_ROCM_ARCH='gfx1200;gfx1201'" in cli("build", "forks", "--dry-run").out


def test_what_differs_by_system(actions):
    cells = actions("forks")
    linux, windows = (step(cells[f"{system}-gfx1151"], "torch", "--wheel")["env"] for system in ("linux", "windows"))
    assert (linux["USE_ROCM_CK_GEMM"], windows["USE_ROCM_CK_GEMM"]) == ("ON", "OFF")
    assert linux["USE_FLASH_ATTENTION"] == windows["USE_FLASH_ATTENTION"] == "ON"
    assert linux["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"] == "rocm[libraries]==7.14.0|triton==<wheel:triton>"
    assert windows["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"] == "rocm[libraries]==7.14.0"
    assert (linux["HIP_CLANG_LAUNCHER"], windows["CMAKE_CXX_COMPILER_LAUNCHER"]) == ("ccache", "sccache")
    assert windows["CXX"].endswith("/clang-cl.exe") and "CXX" not in linux and "CXXFLAGS" not in windows
    assert step(cells["windows-gfx1151"], "torch", "--without=ninja")


def test_only_installing_has_the_network_unless_the_matrix_gives_it(actions):
    audio = [action for action in actions("forks")["linux-gfx90a"] if action["component"] == "audio" and action["argv"]]
    assert {action["stage"] for action in audio if "network" in action["note"]} == {"environment", "install"}


def test_a_gpu_without_aotriton_or_composable_kernel(actions, variant):
    env = step(actions(variant(only_gpu("gfx103X-all")))["linux-gfx103X-all"], "torch", "--wheel")["env"]
    assert (env["USE_FLASH_ATTENTION"], env["USE_ROCM_CK_GEMM"]) == ("OFF", "OFF")


def test_linux_has_no_flash_attention_without_triton(actions, variant):
    def change(document):
        del document["components"]["triton"], document["components"]["torch"]["needs"]

    assert step(actions(variant(change))["linux-gfx90a"], "torch", "--wheel")["env"]["USE_FLASH_ATTENTION"] == "OFF"


def test_cuda_and_cpu_cells(actions, variant):
    cells = actions(variant(only_gpu("sm_90", backend=["cuda", "cpu"])))
    cuda, cpu = (step(cells[f"linux-sm_90-{backend}"], "torch", "--wheel")["env"] for backend in ("cuda", "cpu"))
    assert (cuda["USE_CUDA"], cuda["USE_ROCM"], cuda["TORCH_CUDA_ARCH_LIST"]) == ("ON", "OFF", "9.0")
    assert (cpu["USE_CUDA"], cpu["USE_ROCM"], cpu["PYTORCH_BUILD_VERSION"]) == (
        "OFF",
        "OFF",
        "<version>+git98563b80.cpu",
    )
    words = [word for cell in cells.values() for action in cell for word in action["argv"]]
    assert not [word for word in words if word.startswith("--rocm") or "build_amd" in word]


def test_an_installed_rocm(actions, variant):
    def change(document):
        document["toolchains"]["manylinux"]["rocm"] = {"path": "/opt/rocm"}

    env = step(actions(variant(change))["linux-gfx90a"], "torch", "--wheel")["env"]
    assert env["ROCM_PATH"] == "/opt/rocm" and env["PYTORCH_BUILD_VERSION"].endswith(".rocm<rocm-version>")
    assert "<rocm-root>" not in str(env)


def test_python_and_rocm_can_be_axes(actions, variant):
    def change(document):
        only_gpu("gfx90a", python=["3.11", "3.13"], sdk=["7.14.0", "7.15.0.dev0+abc123"])(document)
        document["toolchains"]["manylinux"]["rocm"]["version"] = "${sdk}"

    cell = actions(variant(change))["linux-gfx90a-python3.13-sdk7.15.0.dev0+abc123"]
    assert step(cell, "torch", "--python=3.13")["argv"][0] == "/opt/python/cp313-cp313/bin/python"
    assert step(cell, "audio", "--local-version=git80d6ed4a.devrocm7.15.0.dev0.abc123")


def test_torchvision_takes_only_yaml(actions, variant):
    def change(document):
        source = document["components"]["audio"]["source"] | {"repository": "https://github.com/pytorch/vision"}
        vision = {"recipe": "torch-extension", "source": source, "needs": "torch", "local_version": "rocm7.14.0"}
        document["components"]["vision"] = vision | {"options": {"TORCHVISION_USE_NVJPEG": 0}}

    env = step(actions(variant(change))["linux-gfx90a"], "vision", "--wheel")["env"]
    assert (env["BUILD_VERSION"], env["FORCE_CUDA"], env["TORCHVISION_USE_NVJPEG"]) == (
        "<version>+rocm7.14.0",
        "1",
        "0",
    )


def test_existing_wheels_are_installed_and_not_built(actions, tmp_path):
    torch, triton = (f"--source={name}={write_wheel(tmp_path, name, '1.0')}" for name in ("torch", "triton"))
    for sources, wanted in [([torch], set()), ([torch, triton], {"triton"}), ([triton, torch], {"triton"})]:
        cell = actions("forks", "--component=audio", *sources)["linux-gfx90a"]
        others = [action for action in cell if action["component"] != "audio"]
        assert {action["component"] for action in others} == {"torch"} | wanted
        assert {action["stage"] for action in others} == {"fetch", "install", "check"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"local_version": "a+b"}, "is not a local version"),
        ({"recipe": "wheel"}, "needs a .whl file"),
        ({"source": {"url": "https://example.invalid/torch-1-py3-none-any.whl", "sha256": "0" * 64}}, "takes 'wheel'"),
    ],
)
def test_a_component_that_cannot_make_a_wheel_is_refused(cli, variant, changes, message):
    result = cli("plan", variant(lambda document: document["components"]["torch"].update(changes)))
    assert result.status == 2 and message in result.err


def test_a_wheel_cannot_take_a_pick(cli, tmp_path):
    wheel = write_wheel(tmp_path, "torch", "1.0")
    result = cli("build", "forks", "--dry-run", f"--source=torch={wheel}", "--pick=torch=161700")
    assert result.status == 2 and "cannot be patched" in result.err


@pytest.mark.docker
def test_with_no_network_a_build_soon_says_what_it_could_not_reach(cli, tmp_path):
    began = time.monotonic()
    result = cli("build", "forks", "--out", tmp_path / "run")
    assert result.status == 3
    assert all(f"https://github.com/ROCm/{name}" in result.err for name in ("pytorch", "audio", "triton"))
    assert time.monotonic() - began < 30


def test_vision_and_apex_are_built_only_when_asked_for(actions):
    def components(*words):
        return {name: {action["component"] for action in cell} for name, cell in actions("forks", *words).items()}

    assert components()["linux-gfx90a"] == {"triton", "torch", "audio"}
    asked = components("--component=vision", "--component=apex")
    assert asked["linux-gfx90a"] == {"triton", "torch", "vision", "apex"}
    assert asked["windows-gfx1151"] == {"torch", "vision"}
    apex = actions("forks", "--component=apex")["linux-gfx90a"]
    assert step(apex, "apex", "--cuda_ext")["stage"] == "configure"
    assert step(apex, "apex", "-C--build-option=--cuda_ext")["env"]["APEX_BUILD_CUDA_OPS"] == "1"
    assert step(apex, "apex", "tests/L0/run_optimizers")


def test_audio_expects_its_kernels_and_their_suites_only_where_it_has_them(variant):
    cells = {cell.id: cell for cell in plan_cells(load_matrix(find_matrix("forks")))}
    linux, windows = cells["linux-gfx1151"], cells["windows-gfx1151"]
    (cpu,) = plan_cells(load_matrix(variant(only_gpu("gfx90a", backend="cpu"))))
    assert [len(cell.components["audio"].expect.kernels) for cell in (linux, windows, cpu)] == [4, 0, 0]
    required = [[n for n, s in c.suites.items() if s.component == "audio" and s.required] for c in (linux, windows)]
    assert (len(required[0]), required[1]) == (11, ["audio-lfilter-batch"])


def test_a_version_replaces_that_of_version_txt(actions, variant):
    cell = actions(variant(lambda document: document["components"]["audio"].update(version="2.11.0")))["linux-gfx90a"]
    assert step(cell, "audio", "--wheel")["env"]["BUILD_VERSION"] == "2.11.0+git80d6ed4a.rocm7.14.0"
