"""Steps that fail as they do with no memory or disk, which says nothing about the source."""

import sys

import pytest

from tests.support.runs import stages, verdicts

KILLED = "-wrapper;sh,-c,kill -9 $$"  # as the kernel's killer ends the compiler proper
FULL = "-wrapper;sh,-c,date >/dev/full"


def compile_with(project, file, options):
    properties = f'set_source_files_properties({file} PROPERTIES COMPILE_OPTIONS "{options}")'
    project.edit("CMakeLists.txt", "install(", f"if(NOT SPARED)\n{properties}\nendif()\ninstall(")


@pytest.fixture
def build(rig, cli):
    return lambda *words: cli("build", rig.project.file, "--out", rig.out, "--json", *words)


@pytest.mark.parametrize(
    ("options", "cause", "logged"),
    [(KILLED, "out of memory", "Killed"), (FULL, "the disk is full", "No space left")],
    ids=["memory", "disk"],
)
def test_the_cell_is_incomplete_and_the_next_goes_on(rig, build, options, cause, logged):
    compile_with(rig.project, "peak.c", options)
    rig.project.matrix["matrix"]["flavour"] = ["first", "second"]
    rig.project.matrix["cells"] = [{"when": {"flavour": "second"}, "options": {"SPARED": "ON"}}]
    result = build("--jobs", "1")
    record, cell = result.json, result.json["cells"][0]
    assert (result.status, list(verdicts(record).values()), record["findings"]) == (3, ["incomplete", "passed"], [])
    assert [cause in entry["reason"] for entry in cell["not_run"]] == [True, True]
    log = rig.out / "cells" / cell["id"] / stages(record)["build"]["log"]
    assert logged in log.read_text() and str(log) in result.err
    assert str(rig.out) not in cell["not_run"][0]["reason"]


def test_an_error_in_the_source_beside_it_still_fails(rig, build):
    compile_with(rig.project, "peak.c", "-wrapper;sh,-c,sleep 0.5 && kill -9 $$")
    rig.project.edit("level.c", "GAIN * sample", "GAIN * smaple")
    result = build("--jobs", "2")
    assert (result.status, result.json["findings"][0]["kind"]) == (1, "compile")


@pytest.mark.parametrize(
    "line",
    [
        'int f(void) { return complain("out of memory", undeclared); }',
        'int f(void) { return complain("No space left on device", undeclared); }',
        '_Static_assert(0, "not enough memory for a tile");',
        "#error the disk is full",
        'void bad(void) __attribute__((error("not enough memory for a tile")));\nvoid f(void) { bad(); }',
    ],
)
def test_a_source_that_only_speaks_of_it_fails(rig, build, line):
    rig.project.write("peak.c", f"int complain(const char *, int);\n{line}\n")
    result = build()
    assert (result.status, [finding["kind"] for finding in result.json["findings"]]) == (1, ["compile"])


def test_in_doubt_an_optional_cell_fails(rig, build):
    rig.project.edit("CMakeLists.txt", "install(", 'message(FATAL_ERROR "not enough memory in LDS")\ninstall(')
    rig.project.matrix["cells"] = [{"required": False}]
    result = build()
    assert (result.status, result.json["verdict"], len(result.json["findings"])) == (1, "failed", 1)


def test_a_patch_may_cure_it(rig, build):
    compile_with(rig.project, "peak.c", KILLED)
    rig.project.edit("CMakeLists.txt", "if(NOT SPARED)", "if(NOT EXISTS ${CMAKE_SOURCE_DIR}/spared)")
    rig.project.add_patch("spare", "--- /dev/null\n+++ b/spared\n@@ -0,0 +1 @@\n+yes\n")
    result = build("--baseline", "unpatched")
    assert (result.status, result.json["verdict"]) == (0, "passed")
    assert "The unpatched baseline of linux-cpu did not finish: out of memory" in result.json["notes"][0]


def test_in_hipify(rig, build):
    rig.add_hipify("bytes(1 << 60)")
    result = build()
    assert (result.status, result.json["verdict"], result.json["findings"]) == (3, "incomplete", [])
    log = rig.out / "cells" / result.json["cells"][0]["id"] / stages(result.json)["hipify"]["log"]
    assert "MemoryError" in log.read_text()


def test_in_the_setup_of_a_suite(rig, build, cli):
    python = rig.root / "python"
    python.write_text(f'#!/bin/sh\n[ "$2" != venv ] || set -- -c "bytes(1 << 60)"\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    rig.project.toolchain["python"] = str(python)
    rig.project.suite["requirements"] = ["pytest"]
    for result in build(), cli("test", rig.out, "--json"):
        [entry] = result.json["cells"][0]["not_run"]
        assert (result.status, entry["what"], "out of memory" in entry["reason"]) == (3, "suite unit", True)
