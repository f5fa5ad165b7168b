import json

import msgspec
import pytest

from pipeline.diagnose.why.cmake import CMakeFiles
from pipeline.diagnose.why.conditions import seems_off
from pipeline.diagnose.why.cpp import sites
from pipeline.diagnose.why.evidence import gather_build
from pipeline.record.evidence import Evidence

SOURCE = """\
#ifndef GUARD_H
#define GUARD_H
#define CALL(x) \\
  mix(x)
namespace a::b {
class API Deck final : public Base<int> {
  static int mix(int = 1'000);
};
#if OLD
void play(int) {
#elif defined NEW // why
void play(long) { mix<int>(2);
#else
void play() { auto p = &Deck::mix; puts("mix(3) {");
#endif
}
template <class T = int>
__attribute__((hot)) int Deck::
mix(T t) noexcept
{ return 0; }
namespace { int mix; }
extern "C" { extern int mix[]; }
}
int level = a::mix(1);
#endif
"""


def test_sites():
    found = [(role, s.location.line, s.name, s.conditions) for role, s in sites("a.h", SOURCE, "mix")]
    assert found == [
        ("reference", 4, "mix", []),
        ("declaration", 7, "a::b::Deck::mix", []),
        ("reference", 12, "mix", ["!OLD", "defined NEW"]),
        ("reference", 14, "Deck::mix", ["!OLD", "!(defined NEW)"]),
        ("definition", 19, "a::b::Deck::mix", []),
        ("definition", 21, "a::b::mix", []),
        ("declaration", 22, "a::b::mix", []),
        ("reference", 24, "a::mix", []),
    ]


@pytest.mark.parametrize(
    ("condition", "off"),
    [
        ("defined(A) && !defined(B)", False),
        ("defined(A) && defined B", True),
        ("A >= 3 || B", True),
        ("!(A == 2)", True),
        ("defined(_WIN32)", True),
        ("defined(__clang__)", False),
        ("defined(__clang__) && B", True),
        ("VERSION(1, 2) > 3", False),
        ("defined(__gfx942__)", False),
        ("defined(__gfx90a__)", True),
        ("((", False),
    ],
)
def test_conditions(condition, off):
    assert seems_off([condition], Evidence(targets=["gfx942"], options={"WIN32": "OFF"}), {"A": "2"}) is off


def test_cmake_conditions_reach_through_variables_includes_and_returns():
    files = {
        "CMakeLists.txt": "IF(A)\nelseif(B OR (C AND D)) # if(X)\n include(extra)\nENDIF()\n"
        "if(E)\nf(other/k.cu)\nendif()",
        "cmake/extra.cmake": 'set(S "${ROOT}/gpu/k.cu")\nif(NOT F)\n return()\nendif()\nadd_library(x ${S})',
    }
    found = CMakeFiles(files, files.get).listings(["src/gpu/k.cu"])
    assert [(str(one.location), one.conditions) for one in found] == [
        ("cmake/extra.cmake:5", ["F"]),
        ("CMakeLists.txt:3", ["NOT A", "B OR (C AND D)"]),
    ]


def test_windows_commands_custom_commands_and_secrets(tmp_path):
    command = r'cl.exe /DA -D B=2 "-DC=x y" -DAPI_TOKEN=hunter2 /Foobj\a.obj -c "C:\my src\a.cpp"'
    entry = {"directory": "C:/b", "command": command, "file": "c:\\my src\\a.cpp"}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    (tmp_path / "build.ninja").write_text("build x_generated_k.hip.obj: CUSTOM_COMMAND C$:/b/k.hip other.h\n")
    (tmp_path / "CMakeCache.txt").write_text("X:BOOL=ON\r\nY:INTERNAL=1\nURL:STRING=https://me:hunter2@example.org\n")
    evidence = gather_build(tmp_path, tmp_path, "C:\\my src", "C:\\b\\", [])
    assert [(c.file, c.output) for c in evidence.compiled] == [
        ("a.cpp", "obj/a.obj"),
        ("<build>/k.hip", "x_generated_k.hip.obj"),
    ]
    assert evidence.define_sets == [{"A": "1", "B": "2", "C": "x y", "API_TOKEN": "***"}]
    assert list(evidence.options) == ["X", "URL"]
    assert b"hunter2" not in msgspec.json.encode(evidence)


def test_a_build_that_left_nothing(tmp_path):
    assert gather_build(tmp_path, tmp_path / "absent", "/src", "/build", ["gfx942"]) == Evidence(targets=["gfx942"])
