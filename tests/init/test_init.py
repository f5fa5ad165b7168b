import re
import tarfile

import pytest
import yaml

from pipeline.config.load import load_matrix
from pipeline.init.cmake_project import read_project
from pipeline.paths import shipped
from pipeline.plan.expand import plan_cells
from pipeline.sources.downloads import download
from pipeline.store.entries import Store
from tests.support.repos import read_files, write_files

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(adder C)
enable_testing()
add_library(${PROJECT_NAME} SHARED add.c)
add_subdirectory(tests)
"""
TESTS = """\
foreach(unused a b)
endforeach()
add_executable(check check.c)
add_executable(private check.c)
target_link_libraries(check adder)
target_link_libraries(private adder)
add_test(NAME sums COMMAND check --quick)
add_test(inner private)
add_test(NAME fails COMMAND check a b)
set_tests_properties(fails PROPERTIES WILL_FAIL ON)
"""
SOURCES = {
    "add.c": "int add(int a, int b) { return a + b; }\n",
    "tests/check.c": "int add(int, int);\nint main(int count, char **words) { return add(count, 1) > 3; }\n",
}
SETUP = "from torch.utils.cpp_extension import BuildExtension, CppExtension\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    (folder := tmp_path / "My Adder-1.2").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.docker
@pytest.mark.parametrize(
    ("install", "passes", "left_out"),
    [
        ("install(TARGETS adder check)\n", 1, "inner, fails"),
        ("", 2, "fails"),
        ("set_target_properties(check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)\n", 2, "fails"),
    ],
)
def test_a_cmake_project_builds_and_is_tested_with_no_edit(cli, root, install, passes, left_out):
    write_files(root, SOURCES | {"CMakeLists.txt": CMAKE, "tests/CMakeLists.txt": TESTS + install})
    assert cli("init", "--json").json["recipe"] == "cmake"
    assert f"as they are: {left_out}\n" in (root / "matrices/default.yaml").read_text()
    result = cli("build", "--json")
    assert (result.status, result.json["cells"][0]["suites"][0]["counts"]) == (0, {"pass": passes}), result.err


ADDED = "add_executable(t t.c)\nadd_test(NAME t COMMAND t)\n"


@pytest.mark.parametrize(
    ("text", "command"),
    [
        (ADDED.replace("COMMAND t", "COMMAND t WORKING_DIRECTORY data"), None),
        (f"if(BUILD_TESTING)\n{ADDED}endif()", None),
        (f'option(BUILD_TESTING "" OFF)\ninclude(CTest)\nif(BUILD_TESTING)\n{ADDED}endif()', None),
        (f"include(CTest)\nif(CMAKE_PROJECT_NAME STREQUAL PROJECT_NAME AND BUILD_TESTING)\n{ADDED}endif()", ["bin/t"]),
        (f'option(P_TESTS "" ON)\nif(P_TESTS)\n{ADDED}endif()', ["bin/t"]),
        ("include(${PROJECT_SOURCE_DIR}/cmake/tests.cmake)", ["bin/t"]),
        ("add_executable(t t.c)\ncatch_discover_tests(t)", ["bin/t"]),
        (f"{ADDED}install(TARGETS t X DESTINATION libexec)", ["libexec/t"]),
        (f"{ADDED}install(TARGETS t LIBRARY DESTINATION lib RUNTIME COMPONENT c DESTINATION sbin)", ["sbin/t"]),
        (f"{ADDED}install(TARGETS t LIBRARY DESTINATION lib)", ["bin/t"]),
    ],
)
def test_a_test_joins_the_suite_only_if_it_is_built_and_can_run_from_the_artifacts(root, text, command):
    write_files(root, {"CMakeLists.txt": text, "cmake/tests.cmake": ADDED})
    project = read_project(root)
    assert (project.tests, project.other_tests) == (({"t": command}, []) if command else ({}, ["t"]))


def test_a_hip_project_gets_one_gpu_cell(cli, root):
    text = 'project(p CXX)\noption(P_USE_HIP "" OFF)\nif(P_USE_HIP)\n  enable_language(HIP)\nendif()\ninstall(A)\n'
    text += 'option(P_DISABLE_HIP "" OFF)\n'
    write_files(root, {"CMakeLists.txt": "\ufeff" + text.replace("\n", "\r\n")})
    assert cli("init").status == 0
    [cell] = plan_cells(load_matrix(root / "matrices/default.yaml"))
    assert (cell.targets, cell.components["my-adder"].options) == (("gfx942",), {"P_USE_HIP": "ON"})
    assert cell.toolchain.dockerfile == shipped("docker") / "hip.Dockerfile"


def test_an_extension_gets_a_cpu_cell_and_a_rocm_cell_to_uncomment(cli, root):
    write_files(root, {"setup.py": SETUP, "CMakeLists.txt": CMAKE, "test/test_sum.py": ""})
    assert cli("init", root).status == 0
    matrix = root / "matrices/default.yaml"
    assert [(cell.backend, list(cell.suites)) for cell in plan_cells(load_matrix(matrix))] == [("cpu", ["unit"])]
    matrix.write_text(re.sub(r"(?m)^#> ", "", matrix.read_text()))
    assert [(cell.backend, list(cell.suites)) for cell in plan_cells(load_matrix(matrix))] == [
        ("cpu", ["unit"]),
        ("rocm", ["unit-rocm"]),
    ]
    assert cli("build", "--dry-run").status == 0
    call = yaml.safe_load((root / ".github/workflows/rocm.yml").read_text())["jobs"]["rocm"]
    assert call["with"] == {"matrix": "matrices/default.yaml"}


def test_nothing_is_overwritten(cli, root):
    assert (cli("init").status, read_files(root)) == (2, {})
    write_files(root, {"setup.py": SETUP, ".github/workflows/rocm.yml": "mine"})
    assert cli("init", "--json").json["written"] == ["matrices/default.yaml"]
    before = read_files(root)
    again = cli("init")
    assert (again.status, "replaces nothing" in again.err, read_files(root)) == (2, True, before)
    assert before[".github/workflows/rocm.yml"] == b"mine"


@pytest.mark.parametrize(
    ("name", "said"),
    [("shipped:matrices/suites/audio.yaml", None), ("shipped:matrices/suites/audoi.yaml", "audio.yaml")]
    + [(name, "starts with docker/") for name in ("shipped:audio.yaml", "shipped:docker/../README.md")],
)
def test_a_matrix_names_shipped_suites(cli, root, name, said):
    audio = {"recipe": "torch-extension", "source": {"path": "."}}
    matrix = {"include": [name], "toolchains": {"t": {"executor": "host"}}, "matrix": {"gpu": ["gfx942"]}}
    write_files(root, {"m.yaml": yaml.safe_dump(matrix | {"components": {"audio": audio}})})
    result = cli("plan", "m.yaml", "--json")
    assert (result.status, said in result.err) == (2, True) if said else result.json["cells"][0]["suites"]


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.timeout(3600)
def test_torch_scatter_builds_from_its_sdist_with_no_edit(cli, cache, tmp_path, monkeypatch):
    source = load_matrix(shipped("matrices") / "torch-scatter.yaml").components["scatter"].source
    with tarfile.open(download(source, store=Store(cache))) as sdist:
        sdist.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "torch_scatter-2.1.2")
    assert [cli(command).status for command in ("init", "build")] == [0, 0]
