"""`diagnose LOG --source TREE --build DIR`: a missing symbol of someone else's build, explained with no matrix."""

import shutil
import subprocess

import pytest

from tests.binaries.tools import run
from tests.support.repos import write_files

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(tide CXX)
option(USE_TILES x)
option(USE_WIDE x)
add_library(tide SHARED hip/Grouped.cpp hip/tile_float.cpp)
target_link_options(tide PRIVATE -Wl,--no-undefined)
target_compile_definitions(tide PRIVATE USE_ROCM)
if(USE_TILES)
  target_sources(tide PRIVATE hip/tile_half.cpp)
endif()
if(USE_WIDE)
  target_sources(tide PRIVATE hip/tile_long.cpp)
endif()
"""
HEADER = """\
#include <cstdint>
namespace c10 { struct Half {}; }
namespace at {
using c10::Half;
template <class T> inline void gemm(int) { static_assert(sizeof(T) == 0); }
template <> void gemm<float>(int);
template <> void gemm<at::Half>(int);
template <> void gemm<int64_t>(int);
template <> void gemm<char>(int);
}
"""
CALLER = """\
#include "../gemm.h"
void grouped() {
  at::gemm<float>(1);
#ifdef USE_ROCM
  at::gemm<at::Half>(2);
#endif
}
"""
LOG = """\
FAILED: bin/tide.dll
lld-link: error: undefined symbol: void __cdecl at::gemm<{}>(int)
>>> referenced by CMakeFiles\\tide.dir\\hip\\Grouped.cpp.obj:(void __cdecl grouped(void))
"""
CALL = "`at::gemm<c10::Half>` is called at cuda/Grouped.cpp:5 under `USE_ROCM`."
CONDITION = "CMake handles that file at CMakeLists.txt:9 (`target_sources`), under `if(USE_TILES)`"


def specialisation(argument):
    return f'#include "../gemm.h"\nnamespace at {{\ntemplate <>\nvoid gemm<{argument}>(int) {{}}\n}}\n'


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """As git has it: before hipify."""
    monkeypatch.chdir(tmp_path)
    types = {"float": "float", "half": "at::Half", "long": "int64_t"}
    files = {f"hip/tile_{name}.cpp": specialisation(argument) for name, argument in types.items()}
    files |= {"CMakeLists.txt": CMAKE, "gemm.h": HEADER, "cuda/Grouped.cpp": CALLER, "cuda/Unused.cpp": CALLER}
    write_files(tmp_path / "tree", files)


def explanation(cli, *arguments):
    result = cli("diagnose", "--json", "build.log", "--source", "tree", *arguments)
    assert result.status == 1
    return result.json["findings"][0]["explanation"]


def test_the_sources_alone_give_the_call_the_definition_and_its_condition(cli, tmp_path):
    write_files(tmp_path, {"build.log": LOG.format("struct c10::Half")})
    assert explanation(cli) == [CALL, "It is defined in hip/tile_half.cpp:4.", f"{CONDITION}."]
    assert CALL in cli("diagnose", "build.log", "--source", "tree").out


def test_each_specialisation_has_its_own_file_and_option(cli, tmp_path):
    write_files(tmp_path, {"build.log": LOG.format("__int64")})
    why = " ".join(explanation(cli))
    assert "defined in hip/tile_long.cpp:4." in why and "if(USE_WIDE)" in why and "USE_TILES" not in why


def test_a_specialisation_that_nobody_wrote(cli, tmp_path):
    write_files(tmp_path, {"build.log": LOG.format("char")})
    why = " ".join(explanation(cli))
    assert "only for other arguments, such as `<float>` at hip/tile_float.cpp:4" in why
    assert "The primary template is in gemm.h:5." in why and "CMake handles" not in why


def test_a_build_directory_from_another_place_adds_the_options(cli, tmp_path):
    source, build = tmp_path / "ci/my source", tmp_path / "ci/out"
    shutil.copytree("tree", source)
    write_files(source, {"hip/Grouped.cpp": CALLER})
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", "-DCMAKE_CXX_COMPILER_FORCED=ON")
    write_files(tmp_path, {"build.log": subprocess.run(["ninja", "-C", build], capture_output=True).stdout})
    build.rename("downloaded")
    shutil.rmtree(source)
    with_values = f"{CONDITION}; here `USE_TILES` is OFF."
    left_out = "It is defined in hip/tile_half.cpp:4, which this cell does not compile."
    assert explanation(cli, "--build", "downloaded") == [CALL, left_out, with_values]

    write_files(tmp_path, {"cache-only/CMakeCache.txt": (tmp_path / "downloaded/CMakeCache.txt").read_bytes()})
    assert explanation(cli, "--build", "cache-only")[-1] == with_values


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--build", "tree"], "--build needs --source"),
        (["--source", "tree", "--build", "absent"], "absent: is not a folder"),
        (["--source", "tree", "--build", "tree"], "has no CMakeCache.txt"),
    ],
)
def test_wrong_directories_are_refused_before_the_log_is_read(cli, arguments, words):
    result = cli("diagnose", "absent.log", *arguments)
    assert (result.status, words in result.err) == (2, True)
