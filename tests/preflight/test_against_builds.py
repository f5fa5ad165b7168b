"""Changes that random edits do not make. Each verdict must be that of a clean build."""

import pytest

from pipeline.recipes.job import WORK_VARIABLE
from tests.preflight.projects import Project

CMAKE = "CMakeLists.txt"
SMALL = {
    CMAKE: """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_CXX_COMPILER_WORKS ON)
set(CMAKE_CXX_ABI_COMPILED ON)
project(tiny LANGUAGES CXX)
include_directories(. ${CMAKE_BINARY_DIR})
add_library(core SHARED a.cpp b.cpp c.cpp)
set_target_properties(core PROPERTIES VERSION 1.0)
add_executable(app app.cpp)
target_link_libraries(app core)
install(TARGETS core app)
""",
    "all.h": "#pragma once\n#define LEVEL 1\nint a();\nint b();\n",
    "a.cpp": '#include "all.h"\nint a() { return b(); }\n',
    "b.cpp": '#include "all.h"\nint b() { return 1; }\n',
    "c.cpp": '#include "all.h"\n',
    "app.cpp": '#include "all.h"\nint main() { return a(); }\n',
}
RAISED = ("all.h", "LEVEL 1", "LEVEL 2")
TOOL = 'extern "C" int puts(const char*);\nint main() { puts("#define MADE 1"); }\n'


def comes_to_define(text, use="int gemm_f32_fast();\nint use() { return gemm_f32_fast(); }", **files):
    """The edited file needs what one that is merely stale now defines."""
    return "passed", {"c.cpp": f"#if LEVEL == 2\n{text}\n#endif", **files}, [RAISED, ("app.cpp", "", use)]


# The verdict, what is added to the files before the first build, and the edits after it: file, old, new.
QUICK = {
    "three pieces": comes_to_define("#define K(op, t, v) int op##_##t##_##v() { return 1; }\nK(gemm, f32, fast)"),
    "pieces from other macros": comes_to_define(
        "int CAT(CAT(OP, TYPE), SPEED)() { return 1; }",
        **{
            "all.h": "#define CAT2(x, y) x##y\n#define CAT(x, y) CAT2(x, y)\n#define OP gemm_\n#define TYPE f32",
            CMAKE: "add_compile_definitions(SPEED=_fast)",
        },
    ),
    "a variable that looks like a prototype": comes_to_define(
        "int limit(5);", "extern int limit;\nint use() { return limit; }"
    ),
    "a computed include": comes_to_define(
        "#define TEXT(x) #x\n#define FILE_OF(x) TEXT(x.txx)\n#include FILE_OF(late)",
        **{"late.txx": "int gemm_f32_fast() { return 1; }"},
    ),
    "an include of an unusual kind": comes_to_define(
        '#include "late.impl"', **{"late.impl": "int gemm_f32_fast() { return 1; }"}
    ),
    "a hidden name made public": (
        "passed",
        {"all.h": '__attribute__((visibility("hidden"))) int b();'},
        [("all.h", '"hidden"', '"default"'), ("app.cpp", "a()", "b()"), ("b.cpp", "1", "2")],
    ),
    "a header made after a link": (
        "passed",
        {
            "tool.cpp": TOOL,
            "c.cpp": '#include "made.h"',
            CMAKE: "add_executable(tool tool.cpp)\nadd_dependencies(core tool)\n"
            "add_custom_command(TARGET tool POST_BUILD COMMAND tool > made.h)",
        },
        [("c.cpp", "", "// note")],
    ),
    "an embedded file renamed": (
        "failed",
        {
            "blob.bin": "x",
            "c.cpp": r'asm(".section .rodata\n.incbin \"blob.bin\"\n.text");',
            CMAKE: "target_compile_options(core PRIVATE -Wa,-I${CMAKE_SOURCE_DIR})",
        },
        [("blob.bin", None, None)],
    ),
    "a header whose listed path names no file": (
        "failed",
        {
            "deep/er/empty.h": "",
            "deep/far.h": "",
            "c.cpp": "#include <link/../far.h>",
            CMAKE: "file(CREATE_LINK ${CMAKE_SOURCE_DIR}/deep/er ${CMAKE_BINARY_DIR}/link SYMBOLIC)",
        },
        [("deep/far.h", "", "#error")],
    ),
    "a probe behind a macro": (
        "failed",
        {"c.cpp": "#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(<new.h>)\n#error\n#endif"},
        [("new.h", "", "")],
    ),
    "a program that becomes position independent": (
        "failed",
        {
            "app.cpp": 'const char* text() { return "x"; }',
            CMAKE: "target_compile_options(app PRIVATE -fno-pie)\ntarget_link_options(app PRIVATE -no-pie)",
        },
        [(CMAKE, "PRIVATE -no-pie", "PRIVATE")],
    ),
}
SHAPE = {"all.h": "struct Shape { virtual int area(); };", "app.cpp": "Shape shape;"}
MORE = {
    "key function gone": ("failed", SHAPE | {"b.cpp": "int Shape::area() { return 1; }"}, [("b.cpp", "Shape::", "")]),
    "instantiation gone": (
        "failed",
        {
            "app.cpp": "template <class T> T half(T);\nint use() { return half(2); }",
            "b.cpp": "template <class T> T half(T x) { return x / 2; }\ntemplate int half(int);",
        },
        [("b.cpp", "int half(int)", "long half(long)")],
    ),
    "signature": ("failed", {}, [("all.h", "b()", "b(int = 0)")]),
    "configured header": (
        "failed",
        {"on.h.in": "#define ON @ON@", CMAKE: "set(ON 0)\nconfigure_file(on.h.in on.h)"}
        | {"c.cpp": "#include <on.h>\n#if ON\nint b() { return 2; }\n#endif"},
        [(CMAKE, "set(ON 0)", "set(ON 1)")],
    ),
    "version script": (
        "failed",
        {"v.map": "V1 { global: _Z1av; local: *; };"}
        | {CMAKE: "target_link_options(core PRIVATE -Wl,--version-script=${CMAKE_SOURCE_DIR}/v.map)"},
        [("v.map", "_Z1av", "_Z1bv")],
    ),
    "version bump": ("passed", {}, [(CMAKE, "VERSION 1.0", "VERSION 2.0")]),
    "source deleted": ("failed", {}, [("b.cpp", None, None), (CMAKE, " b.cpp", "")]),
    "nothing installed": ("failed", {}, [(CMAKE, "install(TARGETS core app)", "")]),
    "library not installed": ("passed", {}, [(CMAKE, "TARGETS core", "TARGETS")]),
    "install broken": ("failed", {}, [(CMAKE, "", "install(FILES absent DESTINATION share)")]),
    "warnings as errors": (
        "failed",
        {"c.cpp": "static int unused;"},
        [(CMAKE, "", "target_compile_options(core PRIVATE -Wall -Werror)")],
    ),
    "order of archives": (
        "failed",
        {
            "x.cpp": "int y();\nint x() { return y(); }",
            "y.cpp": "int y() { return 1; }",
            "app.cpp": "int x();\nint use() { return x(); }",
            CMAKE: "add_library(x STATIC x.cpp)\nadd_library(y STATIC y.cpp)\ntarget_link_libraries(app x y)",
        },
        [(CMAKE, "app x y", "app y x")],
    ),
    "system library removed": (
        "failed",
        {
            "app.cpp": 'extern "C" int ns_get16(...);\nint use() { return ns_get16(); }',
            CMAKE: "target_link_libraries(app resolv)",
        },
        [(CMAKE, "target_link_libraries(app resolv)", "")],
    ),
    "new target": (
        "failed",
        {},
        [("new.cpp", "", "int absent();\nint main() { return absent(); }"), (CMAKE, "", "add_executable(new new.cpp)")],
    ),
    "inline function made ordinary": (
        "failed",
        {"all.h": "inline int one() { return 1; }"},
        [("all.h", "inline ", "")],
    ),
    "garbage collected, with one dash": (
        "failed",
        {
            "x.cpp": "int y();\nint x() { return y(); }",
            "y.cpp": "int y() { return 1; }",
            "app.cpp": "int x();\nint used = x();",
            CMAKE: "target_sources(app PRIVATE x.cpp y.cpp)\ntarget_link_options(app PRIVATE -Wl,-gc-sections)",
        },
        [("y.cpp", "int y()", "int other()")],
    ),
}
CASES = QUICK | MORE


def edit(project, file, old, new):
    if old is None:
        del project.files[file]
    elif old:
        project.replace(file, old, new)
    else:
        project.files[file] = project.files.get(file, "") + new + "\n"


def verdicts(project, monkeypatch, added, edits):
    for file, text in added.items():
        edit(project, file, "", text)
    assert project.build().status == 0
    for one in edits:
        edit(project, *one)
    flown = project.preflight("--jobs", "1").json
    monkeypatch.setenv(WORK_VARIABLE, str(project.root / "clean"))
    return flown, project.build(out="real").json["verdict"]


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE)])
def test_the_verdict_is_that_of_a_build(cli, tmp_path, monkeypatch, case):
    expected, added, edits = CASES[case]
    flown, real = verdicts(Project(cli, tmp_path, files=dict(SMALL)), monkeypatch, added, edits)
    assert real == expected
    assert flown["verdict"] == real, flown["cells"]


@pytest.mark.parametrize("way", ["file(READ)", "link"])
def test_a_file_outside_the_source_counts_though_the_source_is_the_same(cli, tmp_path, way):
    (outside := tmp_path / "outside.txt").write_text("int fine;")
    project = Project(cli, tmp_path, files=dict(SMALL))
    project.append("c.cpp", "#include <taken.h>")
    if way == "file(READ)":
        project.append(CMAKE, f'file(READ {outside} text)\nfile(WRITE ${{CMAKE_BINARY_DIR}}/taken.h "${{text}}")')
    matrix = project.write()
    if way == "link":
        (tmp_path / "source/taken.h").symlink_to(outside)
    assert cli("build", matrix, "--out", tmp_path / "run").status == 0
    words = ("preflight", matrix, "--inventory", tmp_path / "run", "--out", tmp_path / "check")
    outside.touch()  # as on another machine
    assert cli(*words).status == 0
    assert not list((tmp_path / "check").rglob("*.log"))
    outside.write_text("#error")
    assert cli(*words).status == 1


@pytest.mark.slow
def test_an_edited_def_file(cli, tmp_path, monkeypatch):
    added = {
        "core.def": "EXPORTS\n?table@ops@@YAHH@Z",
        "src/app.cpp": "int use() { return ops::table(1); }",
        CMAKE: "target_sources(core PRIVATE core.def)",
    }
    edits = [("core.def", "?table@ops@@YAHH@Z", "")]
    flown, real = verdicts(Project(cli, tmp_path, "windows"), monkeypatch, added, edits)
    assert flown["verdict"] == real == "failed"


def test_an_earlier_run_that_failed_or_lacks_the_cell_never_gives_a_pass(cli, tmp_path):
    project = Project(cli, tmp_path, files=dict(SMALL), settings={"expect": {"kernels": ["absent"]}})
    assert project.build().status == 1
    assert project.preflight().json["findings"][0]["rule"] == "audit-kernel"
    project.system = "windows"
    assert project.preflight().json["cells"][0]["reasons"] == ["tiny: it is not in the inventory's run"]


USER = "cmake_minimum_required(VERSION 3.20)\nproject(user CXX)\n"
NEEDS = {
    "an archive": (
        "failed",
        {
            "x.cpp": "int count;\nint x() { return count++; }",
            CMAKE: "add_library(x STATIC x.cpp)\ninstall(TARGETS x)",
            "user/main.cpp": "int x();\nint main() { return x(); }",
            f"user/{CMAKE}": USER + "find_library(X x)\nadd_executable(user main.cpp)\n"
            "target_link_libraries(user ${X})\ninstall(TARGETS user)",
        },
        [("c.cpp", "", "// note"), (f"user/{CMAKE}", "add_executable(user", "add_library(user SHARED")],
    ),
    "a program that configuring runs": (
        "passed",
        {
            "tool.cpp": TOOL,
            CMAKE: "add_executable(tool tool.cpp)\ninstall(TARGETS tool)",
            "user/main.cpp": '#include "made.h"\nint main() { return MADE; }',
            f"user/{CMAKE}": USER + "execute_process(COMMAND ${CMAKE_PREFIX_PATH}/bin/tool OUTPUT_FILE made.h)\n"
            "include_directories(${CMAKE_BINARY_DIR})\nadd_executable(user main.cpp)\ninstall(TARGETS user)",
        },
        [("c.cpp", "", "// note")],
    ),
}


@pytest.mark.parametrize("case", NEEDS)
def test_a_stubbed_dependency_decides_nothing_that_takes_its_code(cli, tmp_path, monkeypatch, case):
    expected, added, edits = NEEDS[case]
    user = {"recipe": "cmake", "source": {"path": "source/user"}, "needs": ["tiny"]}
    project = Project(cli, tmp_path, files=dict(SMALL), others={"user": user})
    flown, real = verdicts(project, monkeypatch, added, edits)
    assert (flown["verdict"], real) == ("incomplete", expected)
    assert "tiny" in flown["cells"][0]["reasons"][0]
