"""A build's audit reads the real libraries of its toolchain and its environment."""

import json

import pytest

from pipeline.config.load import load_matrix
from pipeline.executors.docker import DockerExecutor
from pipeline.executors.engine import connect
from pipeline.executors.host import HostExecutor
from pipeline.plan.expand import plan_cells
from pipeline.recipes.job import Job
from pipeline.record.folder import AUDIT
from pipeline.runtime.libraries import BuildLibraries
from pipeline.stages.audit import audit_folder
from pipeline.store.entries import Store
from tests.binaries.tools import shared, wheel
from tests.preflight.projects import Project
from tests.support.images import python_image

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(tiny C)
add_library(ops SHARED ops.c)
target_link_libraries(ops PRIVATE ${ODD})
install(TARGETS ops)
"""
CALLS = "int {0}(void);\nint odd(void);\nint use(void) {{\n  return odd() + {0}();\n}}\n"


@pytest.fixture
def project(cli, tmp_path):
    """It links a library that no pattern knows, which links another."""
    below = shared(tmp_path / "sdk" / "libbelow.so", 'extern "C" int below() { return 1; }')
    odd = shared(below.with_name("libodd.so"), 'extern "C" int odd() { return 1; }', below, "-Wl,-rpath,$ORIGIN")
    files = {"CMakeLists.txt": CMAKE, "ops.c": CALLS.format("below")}
    return Project(cli, tmp_path / "with space", files=files, options={"ODD": str(odd)})


def audited(project):
    return json.loads(next((project.root / "run").glob(f"cells/*/tiny/{AUDIT}")).read_text())[0]


def rules(result):
    return sorted(finding["rule"] for finding in result.json["findings"])


def test_nothing_is_guessed_and_preflight_agrees(project):
    assert project.build().status == 0
    file = audited(project)
    assert (file["external"], file["missing_libraries"], file["unprovided_libraries"]) == ([], [], ["libodd.so"])
    name = "pthread_nowhere"  # by its name, glibc or the unknown library could define it
    project.files["ops.c"] = CALLS.format(name)
    for result in (project.build(out="real"), project.preflight()):
        assert (result.status, [finding["symbols"] for finding in result.json["findings"]]) == (1, [[name]])


def test_expect_makes_failures_of_what_is_listed(project, tmp_path):
    project.options["CMAKE_INSTALL_RPATH"] = str(tmp_path / "sdk")
    project.files["ops.c"] += "#include <sys/random.h>\nlong seed(void* p) { return getrandom(p, 1, 0); }\n"
    assert project.build().status == 0
    project.settings["expect"] = {"libraries": True, "run_paths": True, "platform_tag": "manylinux2014"}
    expected = ["audit-platform-tag", "audit-run-path", "audit-unprovided-library"]
    assert rules(project.build(out="real")) == rules(project.preflight()) == expected
    project.settings["expect"] = {"platform_tag": "linux_x86_64"}
    assert (result := project.build()).status == 2 and "manylinux_2_28" in result.err


def job_in(project, root):
    [cell] = plan_cells(load_matrix(project.write()))
    job = Job(cell=cell, name="tiny", root=root)
    job.make_folders()
    return job


def test_the_python_environment_and_what_it_preloads(project, tmp_path):
    job = job_in(project, tmp_path / "job")
    installed = job.root / "build/venv/lib/python3/site-packages/_rocm_sdk/lib"
    shared(installed / "libMIOpen.so.1", 'extern "C" int miopenCreate() { return 1; }')
    odd = shared(installed / "libodd.so", 'extern "C" int odd() { return 1; }')
    source = (
        'extern "C" int odd(), miopenCreate(), miopenGone(); int f() { return odd() + miopenCreate() + miopenGone(); }'
    )
    members = {"w/_ops.so": shared(tmp_path / "_ops.so", source, f"-L{odd.parent}", "-lodd")}
    members["w/_rocm_init.py"] = "rocm_sdk.initialize_process(preload_shortnames=['miopen'])"
    wheel(job.root / "out" / "w-1-py3-none-linux_x86_64.whl", members)
    [file], _ = audit_folder(Store(tmp_path / "store"), HostExecutor(), job, job.root / "out")
    assert (file.unresolved, file.external, file.unprovided_libraries) == (["miopenGone"], [], [])


@pytest.mark.parametrize(
    ("library", "call", "rules", "unprovided", "undecided"),
    [
        ("libMIOpen.so.99", "miopenCreate", ["audit-library"], [], ["miopenCreate"]),
        ("libcudart.so.99", "cudaMalloc", ["audit-library"], [], ["cudaMalloc"]),
        ("libcuda.so.99", "cuInit", [], [], []),
        ("libcuda.so.99", "cudaMalloc", ["audit-unresolved"], [], []),
        ("libzstd.so.99", "ZSTD_compress", [], ["libzstd.so.99"], ["ZSTD_compress"]),
        ("libpreloaded.so", "hipMalloc", ["audit-unresolved"], [], []),
    ],
)
def test_a_library_that_the_build_lacks(project, tmp_path, library, call, rules, unprovided, undecided):
    job = job_in(project, tmp_path / "job")
    links = [] if "preloaded" in library else [f"-L{shared(tmp_path / 'gone' / library, '').parent}", f"-l:{library}"]
    members = {
        "w/_ops.so": shared(tmp_path / "_ops.so", f'extern "C" int {call}(); int f() {{ return {call}(); }}', *links)
    }
    members["w/_rocm_init.py"] = "rocm_sdk.initialize_process(preload_shortnames=['hipfile'])"
    members["w-1.dist-info/METADATA"] = "Name: w\nRequires-Dist: zstd\n"
    wheel(job.root / "out" / "w-1-py3-none-linux_x86_64.whl", members)
    [file], found = audit_folder(Store(tmp_path / "store"), HostExecutor(), job, job.root / "out")
    assert ([finding.rule for finding in found], file.unprovided_libraries) == (rules, unprovided)
    assert [symbol for each in file.undecided for symbol in each.symbols] == undecided


def test_a_build_warns_of_what_it_could_not_check(project):
    gone = shared(
        project.root.parent / "gone" / "libodd.so", 'extern "C" int odd() { return 1; }', "-Wl,-soname,libodd.so.9"
    )
    project.options["ODD"] = str(gone)
    result = project.build()
    assert result.status == 0 and "could not check 2 symbols" in result.out + result.err


@pytest.mark.docker
def test_an_image_is_read_once(project, tmp_path, monkeypatch):
    store, executor = Store(tmp_path / "store"), DockerExecutor(connect(), python_image().id)

    def find(root):
        return BuildLibraries(store, executor, job_in(project, tmp_path / root)).find(["libz.so.1", "libno.so"], [])

    first = find("first")
    assert list(first) == ["libz.so.1"] and "deflate" in first["libz.so.1"].symbols.defined
    monkeypatch.setattr(executor, "run", None)
    assert find("second")["libz.so.1"].symbols == first["libz.so.1"].symbols
