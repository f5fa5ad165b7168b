"""A stage is reused when its inputs are the same, and never when one differs."""

import os
import random
import shutil

import pytest

from tests.support.project import ADD_CLIP
from tests.support.runs import artifacts, outcome, stages

INPUTS = {
    "a source file": lambda p, n: p.write("second/offset.h", f"#define OFFSET {n}\n"),
    "a new file": lambda p, n: p.write(f"notes-{n}.txt", "new"),
    "an option": lambda p, n: p.component["options"].update(GAIN=str(n + 2)),
    "a variable": lambda p, n: p.component.update(env={"CFLAGS": f"-DUNUSED={n}"}),
    "a patch": lambda p, n: p.add_patch(f"add-{n}", f"--- /dev/null\n+++ b/added-{n}\n@@ -0,0 +1 @@\n+new\n"),
    "the toolchain": lambda p, n: p.toolchain.update(versions={"compiler": ["echo", str(n)]}),
    "a need's artifacts": lambda p, n: p.matrix["components"]["base"].update(options={"GAIN": str(n + 2)}),
    "the targets": lambda p, n: p.matrix.update(families={"mine": ["gfx942", f"gfx11{n:02}"]}),
}
OTHERS = {
    "a file's time": lambda p, n: os.utime(p.source / "level.c", (n, n)),
    "a time limit": lambda p, n: p.component.update(timeout=str(600 + n)),
    "the memory per job": lambda p, n: p.component.update(memory_per_job=f"{n}M"),
    "a need's source alone": lambda p, n: (p.root / f"base/notes-{n}.txt").write_text("new"),
    "a label": lambda p, n: p.matrix.update(cells=[{"label": f"try {n}"}]),
    "the matrix's name": lambda p, n: p.matrix.update(name=f"name-{n}"),
    "a suite": lambda p, n: p.suite.update(args=["-q"] * n),
    "where the source is": lambda p, n: move_source(p, f"moved-{n}"),
}


def move_source(project, name):
    project.source = project.source.rename(project.root / name)
    project.component["source"] = {"path": name}


def test_any_input_and_nothing_else_makes_the_build_run_again(build, project):
    project.matrix |= {"families": {"mine": ["gfx942"]}, "matrix": {"gpu": ["mine"]}}
    shutil.copytree(project.source, project.root / "base")
    base = {"recipe": "cmake", "source": {"path": "base"}, "expect": {"targets": False}}
    project.matrix["components"] = {"base": base, "meter": project.component}
    project.component |= {"needs": ["base"], "expect": {"targets": False}}
    build("--no-test")
    changes = [*INPUTS.items(), *OTHERS.items()]
    random.Random(7).shuffle(changes)
    for number, (what, change) in enumerate(changes, 1):
        change(project, number)
        built = stages(build("--no-test")[1])["build"]
        assert (what, built["status"], built["reused"]) == (what, "passed", what in OTHERS)
    project.component["expect"]["kernels"] = ["absent"]
    assert stages(build("--no-test")[1])["audit"]["status"] == "failed"


def test_a_suite_runs_again_only_when_it_or_its_artifacts_change(build, project):
    def reused():
        return build()[1]["cells"][0]["suites"][0]["reused"]

    assert [reused(), reused()] == [False, True]
    project.write("README", "no effect on the library")
    assert reused()
    project.suite["env"] = {"VERBOSE": "1"}
    assert not reused()
    project.component["options"]["GAIN"] = "3"
    assert not reused()


def test_failures_are_never_reused(build, project):
    project.component["options"]["GAIN"] = "-1"
    assert [build()[1]["cells"][0]["suites"][0]["reused"] for _ in range(2)] == [False, False]
    project.component["options"]["WITH_PEAK"] = "OFF"
    assert [stages(build()[1])["build"]["reused"] for _ in range(2)] == [False, False]


WANDERINGS = {
    "an option is removed": lambda p: p.component["options"].pop("GAIN"),
    "a default changes": lambda p: p.edit("CMakeLists.txt", 'peak()" ON', 'peak()" OFF'),
    "a header shadows another": lambda p: p.write("first/offset.h", "#define OFFSET 5\n"),
    "a patch is added": lambda p: p.add_patch("clip", ADD_CLIP),
}


@pytest.mark.parametrize("what", WANDERINGS)
def test_an_incremental_build_equals_a_clean_one(build, project, cache, what):
    project.toolchain["compiler_cache"] = {"tool": "ccache"}
    project.component["options"]["GAIN"] = "7"
    for file in project.source.rglob("*"):
        os.utime(file, (1e9, 1e9))
    first = outcome(build("--no-test")[1])
    WANDERINGS[what](project)
    incremental = outcome(build("--no-test")[1])
    shutil.rmtree(cache)
    assert incremental == outcome(build("--no-test")[1]) != first


def test_an_incremental_build_sees_a_comment_that_silenced_an_error(build, project):
    project.toolchain["compiler_cache"] = {"tool": "ccache"}
    project.component["options"]["CMAKE_C_FLAGS"] = "-Wimplicit-fallthrough -Werror"
    project.write("peak.c", "int peak(int s){ switch (s){ case 1: s++;\n/* fall through */\ncase 2: s++; } return s; }")
    assert build("--no-test")[1]["findings"] == []
    project.edit("peak.c", "fall through", "then")
    assert build("--no-test")[0] == 1


def test_going_back_gives_what_the_first_build_gave(build, project, cache):
    first = artifacts(build("--no-test")[1])
    project.edit("peak.c", "-sample", "-2 * sample")
    project.component["options"]["GAIN"] = "7"
    assert artifacts(build("--no-test")[1]) != first
    project.edit("peak.c", "-2 * sample", "-sample")
    del project.component["options"]["GAIN"]
    shutil.rmtree(cache / "entries")
    assert artifacts(build("--no-test")[1]) == first


def test_an_edit_compiles_only_its_file(build, project, tmp_path):
    build("--no-test")
    project.edit("peak.c", "-sample", "0 - sample")
    build("--no-test")
    log = (tmp_path / "run-1/cells/linux-cpu/meter/logs/build.log").read_text()
    assert ("peak.c.o" in log, "level.c.o" in log) == (True, False)


def test_a_damaged_entry_is_made_again(build, cache):
    first = outcome(build()[1])
    for file in cache.glob("entries/*/files/**/*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:-1] + b"?")
    record = build()[1]
    assert (outcome(record), stages(record)["build"]["reused"]) == (first, False)
