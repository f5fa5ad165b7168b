"""The check that follows configure, and the first two objects, on this machine's own CMake, Ninja and clang."""

import pytest

from tests.support.project import Project
from tests.support.runs import stages

KERNEL = "kernel void fill_kernel(global float* values) { values[0] = 1; }\n"
# The kernel is OpenCL C, which any clang compiles for AMD GPUs.
# As with FindHIP, its compile is a custom command, which CMake orders after every library that its target uses.
DEVICE = """
option(USE_ROCM "Build the kernels" ON)
add_custom_command(OUTPUT scale.h COMMAND ${CMAKE_COMMAND} -E touch scale.h)
target_sources(meter PRIVATE scale.h)
file(WRITE ${CMAKE_BINARY_DIR}/flags -mcpu=gfx906)
# here
if(USE_ROCM)
  list(TRANSFORM GPU_TARGETS PREPEND -mcpu= OUTPUT_VARIABLE offload)
  add_custom_command(OUTPUT fill.o DEPENDS fill.hip
    COMMAND clang -x cl --target=amdgcn-amd-amdhsa -nogpulib ${offload} ${hidden} -include scale.h
      -c ${CMAKE_SOURCE_DIR}/fill.hip -o fill.o)
  add_library(kernels STATIC peak.c)
  add_dependencies(kernels meter)
  add_custom_target(device ALL DEPENDS fill.o)
  add_dependencies(device kernels)
  install(FILES ${CMAKE_BINARY_DIR}/fill.o DESTINATION lib)
endif()
"""


class Rocm(Project):
    def __init__(self, root, cli):
        super().__init__(root)
        self.cli, self.out = cli, root / "run"
        self.matrix |= {"matrix": {"gpu": ["gfx90a"]}, "suites": {}}
        self.write("CMakeLists.txt", (self.source / "CMakeLists.txt").read_text() + DEVICE)
        self.write("fill.hip", KERNEL)

    def build(self, *words, status):
        result = self.cli("build", self.file, "--out", self.out, "--json", *words)
        assert result.status == status, result.out + result.err
        return result.json

    def log(self, stage):
        return next(self.out.glob(f"cells/*/meter/logs/{stage}.log")).read_text()


@pytest.fixture
def project(tmp_path, cli):
    return Rocm(tmp_path, cli)


def test_two_objects_come_first_and_are_not_compiled_again(project):
    record = project.build(status=0)

    assert list(stages(record))[1:] == ["configure", "first-objects", "build", "install", "audit"]
    first, rest = project.log("first-objects"), project.log("build")
    assert "Generating fill.o" in first and first.count("Building C object") == 1 and "Linking" not in first
    assert "Generating" not in rest and rest.count("Building C object") == 2


def test_a_broken_device_compiler_shows_before_any_link(project):
    project.edit("CMakeLists.txt", "-nogpulib", "-nogpulib -fno-such-flag")
    for _ in ("in a new tree", "in the kept one"):
        record = project.build(status=1)
        assert list(stages(record))[-1] == "first-objects" and "-fno-such-flag" in record["findings"][0]["message"]


@pytest.mark.parametrize(
    ("line", "options", "rule", "words"),
    [
        ('set(USE_ROCM OFF CACHE BOOL "" FORCE)', {}, "rocm-off", "USE_ROCM is off"),
        ("set(USE_ROCM OFF)", {"USE_ROCM": "ON"}, "rocm-off", "USE_ROCM is off"),
        ("return()", {}, "rocm-off", "no GPU source"),
        ("set(GPU_TARGETS gfx908)", {}, "target-lost", "lacks the target gfx90a; it has gfx908"),
        ('set(GPU_TARGETS "")\nset(hidden @flags)', {}, "target-lost", "lacks the target gfx90a; it has gfx906"),
        ("set(GAIN 3)", {"GAIN": "4"}, "option-changed", "set GAIN to '3' in meter, but the matrix says '4'"),
        ('set(GAIN 3 CACHE STRING "" FORCE)', {"GAIN:STRING": "13"}, "option-changed", "set GAIN to '3'"),
        (
            'include(CMakeDependentOption)\ncmake_dependent_option(USE_CK "" ON WIN32 OFF)',
            {"USE_CK": "1"},
            "option-changed",
            "set USE_CK to 'OFF'",
        ),
    ],
)
def test_a_configuration_that_is_not_the_cells_fails_there(project, line, options, rule, words):
    project.edit("CMakeLists.txt", "# here", line)
    project.component["options"] = options
    record = project.build(status=1)

    (finding,) = record["findings"]
    assert (finding["kind"], finding["rule"]) == ("configure", rule) and words in finding["message"]
    assert "build" not in stages(record) and list(stages(record).values())[-1]["status"] == "failed"


def test_respelt_and_unread_options_do_not_fail(project):
    respelling = "set(WITH_PEAK TRUE)\nlist(APPEND EXTRAS more)\nset(DATA first CACHE PATH doc)\ninclude(CTest)"
    project.edit("CMakeLists.txt", "# here", respelling)
    project.component["options"] = {"WITH_PEAK": "1", "EXTRAS": "a;b", "DATA": "${src}/second/", "BUILD_TESTING": "OFF"}
    project.component["options"] |= {"CMAKE_C_COMPILER": "gcc", "WITH_PEEK": "ON"}
    assert project.build("--until", "configure", status=4)["notes"] == ["meter never reads the option WITH_PEEK."]


def test_a_cell_without_rocm_only_notes_a_changed_option(project):
    project.matrix["matrix"] = {"backend": ["cpu"]}
    project.edit("CMakeLists.txt", "# here", "set(USE_ROCM OFF)")
    project.component["options"] = {"USE_ROCM": "ON"}
    assert "set USE_ROCM to 'OFF'" in project.build(status=0)["notes"][0]


def test_what_is_meant_to_have_no_device_code_is_exempt(project):
    project.component |= {"options": {"USE_ROCM": "OFF"}, "expect": {"targets": False}}
    assert "first-objects" not in stages(project.build(status=0))


def test_until_configure_stops_after_the_check(project):
    project.matrix |= {"suites": {"unit": project.suite}, "baseline": "unpatched"}
    project.matrix["components"]["user"] = project.component | {"needs": ["meter"]}

    record = project.build("--until", "configure", status=4)

    meter, user = record["cells"][0]["components"]
    assert [stage["name"] for stage in meter["stages"]][1:] == ["configure", "first-objects"]
    assert (meter["status"], meter["reason"], meter["artifacts"]) == ("not-run", "--until configure", [])
    assert user["reason"] == "needs meter, which --until configure does not build"
    assert (record["verdict"], record["baseline"]) == ("incomplete", None)

    project.build("--component", "meter", "--baseline", "none", "--no-test", status=4)
    meter, user = project.build("--until", "configure", status=4)["cells"][0]["components"]
    assert (meter["status"], user["stages"][-1]["name"]) == ("passed", "first-objects")


def test_a_download_with_no_network_names_the_key(project):
    download = "file(DOWNLOAD http://127.0.0.1:1/six.tar.gz six EXPECTED_HASH MD5=" + "0" * 32 + ")"
    project.edit("CMakeLists.txt", "# here", download)
    message = project.build(status=1)["findings"][0]["message"]
    assert "'configure' has no network" in message and "'network: true'" in message

    project.component["network"] = True
    assert "network: true" not in project.build(status=1)["findings"][0]["message"]


def test_a_component_on_request_is_built_tested_and_released_only_when_named(project, cli, tmp_path):
    project.matrix["matrix"] = {"backend": ["cpu"]}
    project.component["options"] = {"USE_ROCM": "OFF"}
    project.matrix["components"]["extra"] = project.component | {"on_request": True}
    project.matrix["suites"] = {"unit": project.suite, "more": project.suite | {"component": "extra"}}

    def names(record):
        return [part["name"] for key in ("components", "suites") for part in record["cells"][0][key]]

    record = project.build(status=0)
    assert (names(record), record["unselected"]) == (["meter", "unit"], [])
    assert cli("report", project.out, "--gate").status == 0
    project.out = tmp_path / "extra"
    assert names(project.build("--component", "extra", "--no-test", status=4)) == ["extra", "more"]
    assert cli("test", project.out, "--suite", "more").status == 0
    merged = cli("report", tmp_path / "run", project.out, "--out", tmp_path / "both", "--gate", "--json")
    assert (merged.status, names(merged.json)) == (0, ["meter", "extra", "unit", "more"])
    planned = cli("build", project.file, "--dry-run", "--json", "--source", f"extra={project.source}").json
    assert {action["component"] for action in planned["cells"][0]["actions"]} == {"meter", "extra"}


def test_gpu_suites_are_not_required_where_the_cell_lacks_the_kernels(project):
    project.component["overrides"] = [{"when": {"gpu": "gfx90a"}, "options": {"USE_ROCM": "OFF"}}]
    project.component["overrides"][0]["expect"] = {"targets": False}
    project.matrix["suites"] = {"gpu": project.suite | {"gate": {"gpus": 1}}}
    (missing,) = project.build(status=0)["cells"][0]["not_run"]
    assert (missing["required"], missing["reason"]) == (False, "needs GPU kernels, which meter lacks in this cell")


@pytest.mark.parametrize(
    ("keys", "words", "message"),
    [
        ({}, ["--until", "link"], "choose from"),
        ({}, ["--until", "configure", "--baseline", "unpatched"], "takes no --baseline"),
        ({"on_request": "perhaps"}, [], "on_request"),
        ({"on_request": True}, [], "give --component meter"),
        ({"version": "2.11.0"}, [], "'cmake' builds none"),
        ({"recipe": "pytorch", "version": "latest"}, [], "is not a version such as"),
        ({"recipe": "pytorch", "version": "2.11.0+rocm7"}, [], "goes in 'local_version'"),
        ({"setup_args": ["--cpp_ext"]}, [], "is for the recipe 'torch-extension'"),
        ({"recipe": "torch-extension", "setup_args": [""]}, [], "is empty"),
    ],
)
def test_a_wrong_value_is_refused_before_any_work(project, cli, keys, words, message):
    project.component |= keys
    result = cli("build", project.file, "--out", project.out, *words)
    assert result.status == 2 and message in result.err and not project.out.exists()
