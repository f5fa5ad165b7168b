"""A header that every object reads: the order of compiling, the account of what was checked, and shards."""

import re

import pytest

from pipeline.preflight import examine
from pipeline.record.folder import INVENTORY
from pipeline.record.inventory import read_inventory, write_inventory
from tests.preflight.projects import Project

COUNT = 8
FILES = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_WORKS ON)
set(CMAKE_C_ABI_COMPILED ON)
project(p C)
file(GLOB parts *.c)
add_executable(app ${parts})
install(TARGETS app)
""",
    "all.h": "#define LEVEL 1\nint shared(int x);\nstatic inline int scale(int x) {\n  return x;\n}\n",
    "wrap.h": "#define SCALED(x) \\\n  scale(x)\n",
    **{f"p{n}.c": f'#include "all.h"\n#include "wrap.h"\nint p{n}(int x) {{ return x; }}\n' for n in range(COUNT)},
}
FILES["p0.c"] += "int main(void) { return 0; }\n#if LEVEL == 3\nint needs(void) { return shared(1); }\n#endif\n"
FILES["p1.c"] += "#if LEVEL != 3\nint shared(int x) { return x; }\n#endif\n"
FILES["p2.c"] += "#if LEVEL == 4\n#error four\n#endif\n"
FILES["p4.c"] += '#if LEVEL == 2\nint puts(const char*);\n#define SAY puts("two")\n#else\n#define SAY 0\n#endif\n'
FILES["p4.c"] += "int says(void) { return SAY; }\n"
FILES["p5.c"] = FILES["p4.c"].replace("p4", "p5").replace("says", "tells")
FILES["p7.c"] += "int last(int y) { return SCALED(y); }\n"


@pytest.fixture
def project(cli, tmp_path, shared_run):
    """The objects took 100 s, 101 s and so on, so two shards get the even and the odd ones."""
    project = shared_run(Project(cli, tmp_path, files=dict(FILES)))
    inventory = read_inventory(file := next((tmp_path / "run").rglob(INVENTORY)))
    for name, entry in inventory.objects.items():
        entry.seconds = 100 + int(re.search(r"p(\d)\.c", name)[1])
    write_inventory(file, inventory)
    return project


def at_level(project, level, *shards):
    project.replace("all.h", "LEVEL 1", f"LEVEL {level}")
    return [project.preflight("--shard", f"{n}/2", "--out", project.root / "shards" / str(n)) for n in shards]


def report(project, *paths):
    return project.cli("report", *(paths or [project.root / "shards"]), "--out", project.root / "merged", "--json")


def test_the_user_of_a_touched_name_is_compiled_first_though_a_macro_hides_the_name(project, monkeypatch):
    monkeypatch.setattr(examine, "_FEW", 0)
    project.replace("all.h", "scale(int x)", "scale(int x, int factor)")
    result = project.preflight("--jobs", "1")
    assert (result.status, result.json["cells"][0]["checked"]) == (1, {"objects": COUNT, "stale": COUNT, "compiled": 0})
    assert "p7.c" in next((project.root / "preflight").rglob("compile.log")).read_text()


def test_a_shard_is_incomplete_and_says_what_it_checked(project):
    project.append("p0.c", "// note")
    (result,) = at_level(project, 5, 1)
    cell = result.json["cells"][0]
    assert (result.status, cell["checked"]["compiled"]) == (4, 5)
    assert cell["reasons"][-1].startswith("tiny: checked the edited file, all links, 4 of 7 objects behind all.h; ")
    assert cell["components"][0]["remaining"] == {"objects": 3, "seconds": 102 + 104 + 106}
    alone = report(project)
    assert (alone.status, alone.json["cells"][0]["reasons"][0]) == (4, "tiny: no result came from shard 2/2")


def test_shards_whose_changes_cannot_bear_on_each_other_merge_to_a_pass(project):
    assert [result.status for result in at_level(project, 2, 1, 2)] == [4, 4]
    merged = report(project, project.root / "shards/2", project.root / "shards/1")
    assert (merged.status, merged.json["cells"][0]["checked"]["compiled"]) == (0, COUNT), merged.err
    assert report(project).json["cells"] == merged.json["cells"]
    assert project.cli("report", project.root / "shards", "--gate").status == 2
    assert project.cli("report", project.root / "shards", project.root / "run").status == 2

    project.replace("all.h", "LEVEL 2", "LEVEL 1")
    assert [result.status for result in at_level(project, 4, 2)] == [1]
    assert "different inputs" in report(project).json["error"]["message"]
    failed = report(project, project.root / "shards/2")
    assert failed.status == 1
    assert "#error four" in (project.root / "merged" / failed.json["findings"][0]["input"]).read_text()


def test_a_pass_does_not_cover_an_unchecked_preflight_of_another_source(project):
    folder = project.root / "shards"
    assert project.preflight("--out", folder / "sound").status == 0
    project.replace("all.h", "LEVEL 1", "LEVEL 4")
    next((project.root / "run").rglob(INVENTORY)).unlink()
    assert project.preflight("--out", folder / "broken").status == 4

    merged = report(project)

    assert merged.status == 2
    assert "different inputs" in merged.json["error"]["message"]


def test_a_fault_that_no_shard_can_see_alone_is_no_pass_and_the_last_link_finds_it(project):
    """One shard's object comes to need a function that the other's stops defining."""
    assert [result.status for result in at_level(project, 3, 1, 2)] == [4, 4]
    merged = report(project)
    assert (merged.status, "--from-shards" in merged.json["cells"][0]["reasons"][0]) == (4, True)
    last = project.preflight("--from-shards", project.root / "shards")
    assert (last.status, last.json["findings"][0]["symbols"]) == (1, ["shared"])
    assert not list((project.root / "preflight").rglob("compile.log"))


@pytest.mark.parametrize(
    "words",
    [("--shard", "3/2"), ("--shard", "1"), ("--from-shards", "absent"), ("--shard", "1/2", "--from-shards", ".")],
)
def test_bad_arguments_are_refused(project, words):
    assert project.preflight(*words).status == 2
    assert not (project.root / "preflight").exists()
