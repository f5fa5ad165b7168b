"""What a build or a suite reads besides its source tree, and what an earlier attempt leaves behind."""

import pytest

from pipeline.zstd import zstd
from tests.support.runs import stages

# Each gives CMake lines and the links of the source. OUT is a folder outside the source.
OUTSIDE = {
    "a link to a folder": ("target_include_directories(meter BEFORE PRIVATE vendor)", {"vendor": ""}),
    "a link that configuring reads": ("file(READ gain.txt TEXT)", {"gain.txt": "offset.h"}),
    "file(READ)": ('file(STRINGS "${OUT}/offset.h" TEXT)', {}),
    "install(FILES)": ("install(FILES ${OUT}/offset.h DESTINATION include)", {}),
    "install(DIRECTORY)": ("install(DIRECTORY ${OUT}/ DESTINATION include)", {}),
}
COMMAND = {"runner": "command", "command": ["sh", "tests/run.sh", "${reports}"]}
REPORT = '<testsuite><testcase classname="a" name="b"><failure/></testcase><testcase name="c"/></testsuite>'


@pytest.mark.parametrize("how", OUTSIDE)
def test_a_file_outside_the_source_counts_however_it_is_read(build, project, tmp_path, how):
    (outside := tmp_path / "outside").mkdir()
    (outside / "offset.h").write_text("#define OFFSET 1\n")
    lines, links = OUTSIDE[how]
    project.edit("CMakeLists.txt", "install(TARGETS", f"{lines}\ninstall(TARGETS")
    project.component["options"]["OUT"] = str(outside)
    del project.matrix["suites"]
    for name, target in links.items():
        (project.source / name).symlink_to(outside / target)
    assert build()[0] == 0
    (outside / "offset.h").write_text("#define OFFSET 2\n")
    assert not stages(build()[1])["build"]["reused"]


@pytest.mark.parametrize(
    ("lines", "new"),
    [
        ("install(DIRECTORY ${OUT}/ DESTINATION share)", "empty/new.txt"),
        ("install(DIRECTORY vendor/empty DESTINATION .)\ninstall(FILES vendor/old.txt DESTINATION .)", "empty/new.txt"),
        ('file(GLOB DATA "${OUT}/*.txt")\ninstall(FILES ${DATA} DESTINATION share)', "new.txt"),
        ("file(GLOB DATA vendor/*.txt)\ninstall(FILES ${DATA} DESTINATION share)", "new.txt"),
        ("file(GLOB_RECURSE DATA ${OUT}/*.txt)\ninstall(FILES ${DATA} DESTINATION share)", "empty/new.txt"),
    ],
    ids=["a folder", "a linked folder", "a glob", "a linked glob", "a recursive glob"],
)
def test_a_new_file_outside_the_source_is_installed(build, project, tmp_path, lines, new):
    (tmp_path / "outside/empty").mkdir(parents=True)
    (tmp_path / "outside/old.txt").touch()
    project.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.20)\nproject(data NONE)\n{lines}\n")
    project.component["options"]["OUT"] = str(tmp_path / "outside")
    del project.matrix["suites"]
    if "vendor" in lines:
        (project.source / "vendor").symlink_to(tmp_path / "outside")
    assert [stages(build()[1])["install"]["reused"] for _ in range(2)] == [False, True]
    (tmp_path / "outside" / new).touch()
    assert len(build()[1]["cells"][0]["components"][0]["artifacts"]) == 2


def test_a_second_attempt_gains_nothing_from_what_a_custom_command_left(build, project):
    command = 'sh -c "test -e left || { touch left; false; }"'
    project.edit(
        "CMakeLists.txt", "install(TARGETS", f"add_custom_target(t ALL COMMAND {command} VERBATIM)\ninstall(TARGETS"
    )
    assert [build()[0] for _ in range(2)] == [1, 1]


def test_a_suite_runs_again_when_a_selector_stops_matching(build, project):
    project.write("tests/run.sh", f"echo '{REPORT}' > $1/a.xml")
    skip = {"test": "a::b", "reason": "the old compiler", "when": {"toolchain": "tools"}}
    project.matrix["suites"]["unit"] = {"component": "meter", "skips": [skip], **COMMAND}
    assert build()[0] == 0
    project.matrix["toolchains"]["newer"] = dict(project.toolchain)
    project.matrix["cells"] = [{"toolchain": "newer"}]
    assert build()[0] == 1


def test_a_secret_reaches_no_record_by_way_of_the_artifacts(build, project, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", secret := "s3cretValue4711")
    lines = """\
set_target_properties(meter PROPERTIES INSTALL_RPATH /opt/$ENV{TOKEN})
file(WRITE ${CMAKE_BINARY_DIR}/seed.h "// $ENV{TOKEN}")
add_custom_command(OUTPUT made.h COMMAND cp seed.h made.h)
target_sources(meter PRIVATE made.h)
target_compile_options(meter PRIVATE -include ${CMAKE_BINARY_DIR}/made.h)
install(TARGETS"""
    project.edit("CMakeLists.txt", "install(TARGETS", lines)
    project.component |= {"pass_env": ["TOKEN"], "expect": {"run_paths": False}}
    del project.matrix["suites"]
    assert build()[0] == 0
    files = [file for file in (tmp_path / "run-0").rglob("*") if file.is_file()]
    contents = {f.name: zstd.decompress(f.read_bytes()) if f.suffix == ".zst" else f.read_bytes() for f in files}
    assert [name for name, content in contents.items() if secret.encode() in content] == ["libmeter.so"]
