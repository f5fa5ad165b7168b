"""Real CMake builds that fail to link, explained after their trees are gone."""

import shutil
import subprocess

import msgspec
import pytest

from pipeline.binaries.audit import audit, findings
from pipeline.diagnose.logs import diagnose_log
from pipeline.diagnose.why.evidence import add_symbols, gather_build
from pipeline.diagnose.why.explain import explain
from pipeline.record.evidence import Evidence, SymbolEvidence
from pipeline.record.findings import Finding, Location
from tests.binaries.tools import WINDOWS, run

START = "cmake_minimum_required(VERSION 3.20)\nproject(tide CXX)\n"
QUICK = ["-DCMAKE_CXX_COMPILER_FORCED=ON", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
SYSTEMS = {
    "linux": [],
    "windows": [
        "-DCMAKE_SYSTEM_NAME=Windows",
        "-DCMAKE_CXX_COMPILER=clang++",
        f"-DCMAKE_CXX_FLAGS={WINDOWS}",
        "-DCMAKE_RC_COMPILER=llvm-rc",
        "-DCMAKE_CXX_STANDARD_LIBRARIES=",
        "-DCMAKE_MSVC_RUNTIME_LIBRARY=",
        "-DCMAKE_SHARED_LINKER_FLAGS=-Wl,/noentry",
    ],
}
HEADER = "#pragma once\nnamespace tide::mix {\nint fold(int bands);\n}\n"
CALLER = """#include "fold.h"
// fold(1) in a comment is no call
int render() {
#if defined(WITH_GPU)
  return tide::mix::fold(4);
#else
  return tide::mix::fold(0);
#endif
}
"""
DEFINITION = "namespace tide {\nnamespace mix {\nint fold(int bands) { return bands; }\n}\n}\n"
LIBRARY = START + "add_library(tide SHARED render.cpp)\nadd_compile_definitions(WITH_GPU)\n"
PATCH = "--- a/render.cpp\n+++ b/render.cpp\n@@ -5 +5 @@\n-  return 4;\n+  return tide::mix::fold(4);\n"


class Project:
    def __init__(self, folder):
        self.source, self.folder = folder / "my source", folder
        self.evidence, self.findings = {}, {}

    def write(self, cmake, files):
        for name, text in {"CMakeLists.txt": cmake, "fold.h": HEADER, "render.cpp": CALLER, **files}.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_bytes(text.encode())

    def build(self, cell, *options, system="linux", targets=(), changes=()):
        tree, log = self.folder / cell, self.folder / f"{cell}.log"
        run("cmake", "-S", self.source, "-B", tree, "-G", "Ninja", *QUICK, *SYSTEMS[system], *options)
        done = subprocess.run(["ninja", "-C", tree], capture_output=True)
        log.write_bytes(done.stdout)
        found = diagnose_log(log) if done.returncode else findings(audit(list(tree.glob("*.so"))))
        evidence = gather_build(self.source, tree, str(self.source), str(tree), targets)
        add_symbols(evidence, found, self.source, tree, changes)
        self.evidence[cell] = msgspec.json.decode(msgspec.json.encode(evidence), type=Evidence)
        self.findings[cell] = found
        shutil.rmtree(tree)

    def explained(self, cell, *others):
        [finding] = self.findings[cell]
        return explain(finding, cell, {name: self.evidence[name] for name in (cell, *others)})

    def why(self, cell, *others):
        return " ".join(self.explained(cell, *others).explanation)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_an_option_leaves_the_definition_out(project):
    cmake = LIBRARY + "option(FAST_FOLD x)\noption(UNRELATED x)\nif(FAST_FOLD)\n"
    project.write(cmake + "  target_sources(tide PRIVATE fast/fold.cpp)\nendif()\n", {"fast/fold.cpp": DEFINITION})
    moved = PATCH.replace("return 4;", "  return tide::mix::fold(4);")
    project.build("big", "-DFAST_FOLD=ON", "-DUNRELATED=ON")
    project.build("small", changes=[("patch faster", PATCH), ("patch reindent", moved)])
    project.build("win", system="windows")
    project.evidence["huge"] = project.evidence["big"]
    shutil.rmtree(project.source)

    finding = project.explained("small", "big", "huge", "win")
    assert finding.location == Location("render.cpp", 5)
    assert finding.explanation == [
        "`tide::mix::fold` is called at render.cpp:5 under `WITH_GPU`.",
        "It is defined in fast/fold.cpp:3, which big and huge compile and this cell does not, "
        "as `FAST_FOLD` is OFF here and ON there.",
        "CMake handles that file at CMakeLists.txt:8 (`target_sources`), under `if(FAST_FOLD)`.",
        "The call at render.cpp:5 came with patch faster.",
    ]
    assert project.findings["big"] == []
    assert project.findings["win"][0].id == finding.id
    assert project.explained("win", "big", "huge").explanation == finding.explanation[:3]
    alone = project.why("small")
    assert "which this cell does not compile" in alone and "here `FAST_FOLD` is OFF" in alone


def test_a_glob_a_dependent_option_and_hipify(project):
    cmake = """include(CMakeDependentOption)
cmake_dependent_option(USE_TILES "" ON "USE_GPU;NOT WIN32" OFF)
file(GLOB sources hip/*.cpp)
if(NOT USE_TILES)
  file(GLOB tiles "${CMAKE_CURRENT_SOURCE_DIR}/hip/tile*.cpp")
  list(REMOVE_ITEM sources ${tiles})
endif()
add_library(tide SHARED ${sources})
target_compile_definitions(tide PRIVATE WITH_GPU)
target_include_directories(tide PRIVATE .)
"""
    files = {"cuda/call.cpp": CALLER, "hip/call.cpp": "// made by hipify\n" + CALLER, "hip/tile_fold.cpp": DEFINITION}
    project.write(START + cmake, {name: text.replace("\n", "\r\n") for name, text in files.items()})
    project.build("linux", "-DUSE_GPU=ON")
    project.build("win", "-DUSE_GPU=ON", system="windows", changes=[("abc", PATCH.replace("render", "cuda/call"))])
    why = project.why("win", "linux")
    assert "called at hip/call.cpp:6 (hipified from cuda/call.cpp:5) under `WITH_GPU`." in why
    assert "as `USE_TILES` is not set here and ON there" in why
    assert "only where `USE_GPU AND NOT WIN32` holds" in why and "came with abc" in why


def test_a_folder_is_left_out_for_a_gpu_target(project):
    files = {"wide/CMakeLists.txt": "target_sources(tide PRIVATE fold.cpp)", "wide/fold.cpp": DEFINITION}
    project.write(LIBRARY + 'if(GPU_TARGETS MATCHES "gfx94")\n  add_subdirectory(wide)\nendif()\n', files)
    project.build("mi", "-DGPU_TARGETS=gfx942")
    project.build("navi", "-DGPU_TARGETS=gfx1100")
    assert "as `GPU_TARGETS` is gfx1100 here and gfx942 there" in project.why("navi", "mi")


def test_the_definition_is_under_a_false_if(project):
    cmake = LIBRARY + "target_sources(tide PRIVATE fold.cpp)\nif(WIDE)\nadd_compile_definitions(LANES=64)\nendif()\n"
    project.write(cmake, {"fold.cpp": f"#if LANES >= 64 || defined(__gfx942__)\n{DEFINITION}#endif\n"})
    project.build("wide", "-DWIDE=ON")
    project.build("narrow", targets=["gfx1100"])
    assert project.explained("narrow", "wide").explanation[1] == (
        "It is defined in fold.cpp:4 under `LANES >= 64 || __gfx942__`, which is false here: the cell's targets are "
        "gfx1100 and the command has no `-DLANES`; the flags of wide make it true."
    )


@pytest.mark.parametrize(
    ("system", "old", "new", "said"),
    [
        (
            "linux",
            "int bands",
            "long bands",
            "needs `tide::mix::fold(int)` but defines `tide::mix::fold(long)` in fold.cpp:3",
        ),
        ("windows", "int bands", "long bands", "needs `tide::mix::fold(int)` but defines `tide::mix::fold(long)`"),
        ("linux", "int fold", "static int fold", "defined in fold.cpp:3, but as static"),
        (
            "linux",
            "mix",
            "blend",
            "no definition was found in the source tree. `tide::blend::fold` is defined at fold.cpp:3",
        ),
    ],
)
def test_the_definition_is_not_the_one_needed(project, system, old, new, said):
    project.write(LIBRARY + "target_sources(tide PRIVATE fold.cpp)", {"fold.cpp": DEFINITION.replace(old, new)})
    project.build("cell", system=system)
    assert said in project.why("cell")
    assert "does not compile" not in project.why("cell")


@pytest.mark.parametrize(
    ("caller", "definition", "said"),
    [
        ('extern "C" int f(int); int g() { return f(1); }', "int f(int) { return 0; }", 'one side is `extern "C"`'),
        (
            "template <class T> T f(T); int g() { return f(1); }",
            "template <class T> T f(T t) { return t; } template char f(char);",
            "needs `f<int>(int)` but has only other instances: `f<char>(char)`",
        ),
    ],
)
def test_linkage_and_instances(project, caller, definition, said):
    project.write(LIBRARY + "target_sources(tide PRIVATE f.cpp)", {"render.cpp": caller, "f.cpp": definition})
    project.build("cell")
    assert said in project.why("cell")


@pytest.mark.parametrize(("system", "said"), [("windows", "no `__declspec(dllexport)`"), ("linux", "is hidden")])
def test_another_library_does_not_export_it(project, system, said):
    cmake = "add_library(core SHARED fold.cpp)\ntarget_link_libraries(tide core)\n"
    cmake += "set_target_properties(core PROPERTIES CXX_VISIBILITY_PRESET hidden)\n"
    exported = "#ifdef _WIN32\n__declspec(dllexport)\n#endif\nint version() { return 1; }\n"
    project.write(LIBRARY + cmake, {"fold.cpp": DEFINITION + exported})
    project.build("cell", system=system)
    why = project.why("cell")
    assert "defined in fold.cpp:3 and compiled into" in why and "which does not export it" in why and said in why


def test_a_finding_is_not_explained_by_another_symbol_of_its_link():
    finding = Finding(id="a", kind="link", message="", symbols=["gain(int)", "mix(int)"])
    assert explain(finding, "a", {"a": Evidence(symbols={"mix": SymbolEvidence()})}) == finding
    assert "`gain`" in explain(finding, "a", {"a": Evidence(symbols={"gain": SymbolEvidence()})}).explanation[0]


def test_its_library_is_not_linked(project):
    project.write(LIBRARY + "add_library(core STATIC fold.cpp)\n", {"fold.cpp": DEFINITION})
    project.build("cell")
    assert "compiled into libcore.a, but that is left out of the link of libtide.so." in project.why("cell")


def test_a_patch_deleted_the_definition_in_a_unity_build(project):
    project.write(LIBRARY, {})
    diff = "--- a/fold.cpp\n+++ /dev/null\n@@ -1 +0,0 @@\n-int fold(int bands) { return bands; }\n"
    project.build("cell", "-DCMAKE_UNITY_BUILD=ON", changes=[("patch tidy", diff)])
    assert project.explained("cell").explanation == [
        "`tide::mix::fold` is called at render.cpp:5 under `WITH_GPU`.",
        "It is declared at fold.h:3, but no definition was found in the source tree.",
        "A definition was removed by patch tidy.",
    ]
    assert explain(project.findings["cell"][0], "unknown", {}) == project.findings["cell"][0]


def test_a_member_used_through_a_header_is_not_confused_with_its_namesakes(project):
    files = {
        "deck.h": "struct Deck { int size(); };\ninline int count(Deck d) { return d.Deck::size(); }\n",
        "bag.h": "struct Bag { int size() { return 0; } };\ninline int weigh(Bag b) { return b.size(); }\n",
        "render.cpp": '#include "bag.h"\n#include "deck.h"\nint render() { return count({}) + weigh({}); }\n',
        "deck.cpp": '\ufeff#include "deck.h"\nint Deck::size() { return 1; }\n',
    }
    project.write(LIBRARY, files)
    project.build("cell")
    assert project.explained("cell").explanation == [
        "`Deck::size` is called at deck.h:2.",
        "It is defined in deck.cpp:2, which this cell does not compile.",
    ]
