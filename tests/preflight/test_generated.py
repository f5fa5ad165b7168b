"""Generated files and tools are reused when their inputs are the same, and only then."""

import pytest

from pipeline.record.folder import INVENTORY, KEPT_FILES
from pipeline.zstd import zstd
from tests.preflight.projects import Project

CMAKE = "CMakeLists.txt"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs") / "runs"


@pytest.fixture
def project(cli, tmp_path, runs):
    """An undeclared file counts for every generator that ran at about its time, so the two are kept apart."""
    project = Project(cli, tmp_path, settings={"env": {"RUNS": str(runs)}}).with_generators()
    project.files[CMAKE] = project.files[CMAKE].replace(" COMMAND ", " USES_TERMINAL COMMAND ")  # one at a time
    project.replace("gen/make.py", 'Path("side.h")', 'import time; time.sleep(0.5)\nPath("side.h")')
    project.append("gen/make.py", "time.sleep(0.5)")
    return project


@pytest.fixture
def built(project, shared_run):
    return shared_run(project)


def outcome(project, runs):
    """The verdict, the number of objects compiled, and the generators that ran."""
    runs.write_text("")
    cell = project.preflight().json["cells"][0]
    return cell["verdict"], cell["checked"]["compiled"], sorted(set(runs.read_text().split()))


def test_an_edit_elsewhere_runs_no_generator_and_builds_no_tool(built, runs):
    built.append("src/table.cpp", "// it includes a header that no command declares")
    built.files |= {"README.md": "new", "tests/test_it.py": ""}
    assert outcome(built, runs) == ("no-fault-found", 1, [])
    assert not list((built.root / "preflight").rglob("generate.log"))


def test_a_changed_input_runs_the_kept_tool_and_stales_what_its_output_reaches(built, runs):
    built.files["tables/size.num"] = "2\n"
    assert outcome(built, runs) == ("no-fault-found", 1, ["tool"])
    assert "Building" not in next((built.root / "preflight").rglob("generate.log")).read_text()


@pytest.mark.parametrize(
    ("file", "text", "compiled", "generator"),
    [
        ("settings/level.cfg", "3", 1, "script"),
        ("gen/bodies.py", "def body(): return '{ return ops::nowhere(x); }'", 1, "script"),
        ("tool/offset.cpp", "int offset() { return 2; }", 2, "tool"),
    ],
)
def test_inputs_that_the_command_does_not_declare_count(built, runs, file, text, compiled, generator):
    built.files[file] = text
    assert outcome(built, runs) == ("will-fail", compiled, [generator])


def test_a_file_that_a_generator_has_stopped_writing_does_not_come_back(built, runs):
    built.replace("gen/make.py", '"side.h"', '"other.h"')
    assert outcome(built, runs)[0] == "will-fail"


def test_without_the_archive_everything_is_generated_and_a_damaged_one_is_refused(built, runs):
    built.append("src/util.cpp", "// note")
    archive = next((built.root / "run").rglob(KEPT_FILES))
    archive.write_bytes(archive.read_bytes()[:-1])
    result = built.preflight()
    assert (result.status, result.json["error"]["file"]) == (2, str(archive))
    archive.unlink()
    assert outcome(built, runs) == ("no-fault-found", 1, ["script", "tool"])


SMALL = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(app main.c)\ninstall(TARGETS app)\n"


def small(cli, root, script, **files):
    """`script` prints the header that main.c includes."""
    generating = (
        "add_custom_command(OUTPUT v.h COMMAND sh ${CMAKE_SOURCE_DIR}/bin/v.sh ${CMAKE_SOURCE_DIR}/x > v.h)\n"
        "target_sources(app PRIVATE v.h)\ninclude_directories(${CMAKE_BINARY_DIR})\n"
    )
    main = "#include <v.h>\nint main(void) { return 0; }\n"
    return Project(cli, root, files={CMAKE: SMALL + generating, "main.c": main, "bin/v.sh": script, **files})


@pytest.mark.parametrize("script", ['cat "${1%x}"parts/*.h', 'find "${1%x}parts" -type f -exec cat {} +'])
def test_a_generator_that_lists_a_folder_sees_a_new_file(cli, tmp_path, script):
    project = small(cli, tmp_path, script, **{"parts/a.h": ""})
    assert project.build().status == 0
    project.files["parts/b.h"] = "#error new\n"
    assert project.preflight().status == 1


def test_a_generator_that_computes_a_sources_name_or_cannot_be_run_is_not_reused(cli, tmp_path):
    project = small(
        cli, tmp_path, '#!/bin/sh\nfor name in first; do cat "${1%x}lib/$name.h"; done', **{"lib/first.h": ""}
    )
    project.replace(CMAKE, "COMMAND sh ", "COMMAND ")
    matrix, script = project.write(), tmp_path / "source/bin/v.sh"
    script.chmod(0o755)
    assert cli("build", matrix, "--out", tmp_path / "run").status == 0
    words = ("preflight", matrix, "--inventory", tmp_path / "run", "--out", tmp_path / "preflight")
    (tmp_path / "source/lib/first.h").write_text("#error edited\n")
    assert cli(*words).status == 1
    (tmp_path / "source/lib/first.h").write_text("")
    script.chmod(0o644)
    assert "Permission denied" in cli(*words).out


@pytest.mark.parametrize(
    ("script", "runs"),
    [
        ('cat "${1%x}template.h"', False),
        ('cc -E -P "${1%x}template.h"', True),
        ("""cd "${1%x}"; cat $(sed -n 's/#include "\\(.*\\)"/\\1/p' template.h)""", True),
    ],
)
def test_a_templates_includes_count_only_for_a_generator_that_reads_them(cli, tmp_path, script, runs):
    project = small(cli, tmp_path, script, **{"template.h": '#include "common.h"\n', "common.h": ""})
    project.append(CMAKE, "include_directories(.)")
    assert project.build().status == 0
    project.files["common.h"] = "#error edited\n"
    assert project.preflight().status == 1
    assert bool(list((tmp_path / "preflight").rglob("generate.log"))) == runs


def test_a_passed_variable_counts_and_is_not_stored(cli, tmp_path, monkeypatch):
    for name, text in (("old-headers", ""), ("new-headers", "#error too new\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "outside.h").write_text(text)
    project = small(cli, tmp_path, 'echo "#include <outside.h> // $CPATH"')
    project.settings = {"pass_env": ["CPATH"]}
    monkeypatch.setenv("CPATH", str(tmp_path / "old-headers"))
    assert project.build().status == 0
    for name in (INVENTORY, KEPT_FILES):
        assert b"old-headers" not in zstd.decompress(next((tmp_path / "run").rglob(name)).read_bytes())
    (tmp_path / "old-headers/outside.h").write_text("#error edited, with the same key\n")
    assert project.preflight().status == 1
    (tmp_path / "old-headers/outside.h").write_text("")
    assert project.preflight().status == 0
    monkeypatch.setenv("CPATH", str(tmp_path / "new-headers"))
    assert "too new" in project.preflight().json["findings"][0]["message"]
