"""A tiny project for ELF and for COFF, built with the host's tools, and what `preflight` says of its edits."""

import json
from dataclasses import dataclass, field
from pathlib import Path

CROSS = """\
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_C_COMPILER clang)
set(CMAKE_CXX_COMPILER clang++)
set(CMAKE_C_COMPILER_TARGET x86_64-pc-windows-msvc)
set(CMAKE_CXX_COMPILER_TARGET x86_64-pc-windows-msvc)
set(CMAKE_RC_COMPILER llvm-rc)
set(CMAKE_CXX_FLAGS_INIT "-ffreestanding -fno-exceptions -fno-rtti")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-Wl,/noentry,/nodefaultlib")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,/entry:main,/nodefaultlib,/manifest:no")
set(CMAKE_CXX_STANDARD_LIBRARIES "" CACHE STRING "")
set(CMAKE_MSVC_RUNTIME_LIBRARY "")
"""

FILES = {
    "cross.cmake": CROSS,
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
set(CMAKE_CXX_COMPILER_WORKS ON)
set(CMAKE_CXX_ABI_COMPILED ON)
project(tiny VERSION 1.0 LANGUAGES CXX)
option(USE_FAST "" ON)
option(USE_EXTRA "" OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(first include)
add_library(util STATIC src/util.cpp src/spare.cpp)
add_library(core SHARED src/blas.cpp src/core.cpp src/table.cpp)
set_target_properties(core PROPERTIES VERSION ${PROJECT_VERSION})
target_link_libraries(core PRIVATE util)
if(USE_FAST)
  target_sources(core PRIVATE src/fast.cpp)
  target_compile_definitions(core PRIVATE USE_FAST)
endif()
if(USE_EXTRA)
  target_sources(core PRIVATE src/extra.cpp)
  target_compile_definitions(core PRIVATE USE_EXTRA)
endif()
add_library(plugin SHARED src/plugin.cpp)
target_link_libraries(plugin PRIVATE core)
add_executable(app src/app.cpp)
target_link_libraries(app PRIVATE core)
install(TARGETS core plugin app)
""",
    "include/common.h": """\
#pragma once
#ifndef _WIN32
#define API __attribute__((visibility("default")))
#elif defined(core_EXPORTS)
#define API __declspec(dllexport)
#else
#define API __declspec(dllimport)
#endif
#include "config.h"
namespace ops {
API int blas(int);
API int core(int);
API extern int counter;
int table(int);
int util(int);
int spare(int);
int fast(int);
int extra(int);
int nowhere(int);
template <class T> __attribute__((noinline)) T twice(T x) { return x + x; }
}
""",
    "include/config.h": "#pragma once\n#define LEVEL 1\n",
    "src/blas.cpp": """\
#include <common.h>
int ops::blas(int x) {
#ifdef USE_FAST
  x += fast(x);
#endif
#ifdef USE_EXTRA
  x += extra(x);
#endif
  return twice(x);
}
""",
    "src/core.cpp": """\
#include <common.h>
int ops::counter = 1;
int ops::core(int x) {
  x += util(x);
  return twice(x) + table(x);
}
""",
    "src/table.cpp": """\
#include <common.h>
int ops::table(int x) {
#if LEVEL > 2 || __has_include("feature.h")
  x += nowhere(x);
#endif
  return x + LEVEL;
}
""",
    "src/app.cpp": """\
#include <common.h>
int main() {
  int x = ops::blas(1);
  return x + ops::core(2);
}
""",
    "src/plugin.cpp": """\
#include <common.h>
using namespace ops;
#ifdef _WIN32
__declspec(dllexport)
#else
API
#endif
int plug(int x) {
  return core(x) + counter;
}
""",
    **{
        f"src/{name}.cpp": f"#include <common.h>\nint ops::{name}(int x) {{\n  return x * 3;\n}}\n"
        for name in ("util", "spare", "fast", "extra")
    },
}

# A Python generator that declares too little, and a compiled one. Each notes its runs in the file that RUNS names.
GENERATED = {
    "gen/make.py": """\
import os, sys
from pathlib import Path
from bodies import body

print("script", file=open(os.environ.get("RUNS", os.devnull), "a"))
names = Path(sys.argv[1]).read_text().split()
level = Path(__file__).parents[1].joinpath("settings", "level.cfg").read_text()
Path("made.h").write_text("".join(f"int made_{name}(int);\\n" for name in names))
Path("made.cpp").write_text("#include <common.h>\\n" + "".join(f"int made_{name}(int x) {body()}\\n" for name in names))
Path("side.h").write_text(f"#define SIDE {level}\\n")
""",
    "gen/bodies.py": 'def body():\n    return "{ return x; }"\n',
    "gen/names.list": "one two\n",
    "settings/level.cfg": "1",
    "tool/main.cpp": """\
#include <stdio.h>
#include <stdlib.h>
int offset();
int main(int, char** words) {
  int value = 0;
  if (getenv("RUNS")) fputs("tool\\n", fopen(getenv("RUNS"), "a"));
  return fscanf(fopen(words[1], "r"), "%d", &value) != 1 || printf("#define TABLED %d\\n", value + offset()) < 0;
}
""",
    "tool/offset.cpp": "int offset() { return 0; }\n",
    "tables/size.num": "1\n",
}
GENERATING = """\
add_executable(tool tool/main.cpp tool/offset.cpp)
set(names ${CMAKE_SOURCE_DIR}/gen/names.list)
set(size ${CMAKE_SOURCE_DIR}/tables/size.num)
add_custom_command(OUTPUT made.h made.cpp COMMAND python3 -B ${CMAKE_SOURCE_DIR}/gen/make.py ${names} DEPENDS ${names})
add_custom_command(OUTPUT tabled.h COMMAND tool ${size} > tabled.h DEPENDS tool ${size})
add_custom_target(generate DEPENDS made.h tabled.h)
add_dependencies(core generate)
target_sources(core PRIVATE made.cpp)
"""


@dataclass
class Project:
    """`cli` is the fixture of that name."""

    cli: object
    root: Path
    system: str = "linux"
    files: dict = field(default_factory=lambda: dict(FILES))
    options: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)  # of the component
    others: dict = field(default_factory=dict)  # further components
    toolchain: dict = field(default_factory=lambda: {"executor": "host"})

    def with_generators(self):
        self.files |= GENERATED
        self.replace("CMakeLists.txt", "first include", "first include ${CMAKE_BINARY_DIR}")
        self.append("CMakeLists.txt", GENERATING)
        self.append("src/core.cpp", "#include <made.h>\nint uses_made() { return made_one(1); }")
        for file, macro in (("table", "SIDE"), ("blas", "TABLED")):
            call = f"int by_{file}() {{ return ops::nowhere(1); }}"
            self.append(f"src/{file}.cpp", f"#include <{macro.lower()}.h>\n#if {macro} > 2\n{call}\n#endif")
        return self

    def replace(self, file, old, new):
        assert old in self.files[file], f"{file} lacks {old!r}"
        self.files[file] = self.files[file].replace(old, new, 1)

    def append(self, file, text):
        self.files[file] += text + "\n"

    def call(self, file, name):
        """An unguarded call, before the file's last `return`."""
        start, _, end = self.files[file].rpartition("  return ")
        self.files[file] = f"{start}  x += ops::{name}(x);\n  return {end}"

    def write(self):
        source = self.root / "source"
        for file in [file for file in source.rglob("*") if file.is_file()]:
            file.unlink()
        for name, text in self.files.items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text)
        cross = {"CMAKE_TOOLCHAIN_FILE": "${src}/cross.cmake"} if self.system == "windows" else {}
        tiny = {"recipe": "cmake", "source": {"path": "source"}, "options": cross | self.options, **self.settings}
        matrix = {
            "name": "tiny",
            "toolchains": {"host": {**self.toolchain, "compiler_cache": {"tool": "none"}}},
            "matrix": {"system": [self.system], "backend": ["cpu"]},
            "components": {"tiny": tiny, **self.others},
        }
        (self.root / "matrix.yaml").write_text(json.dumps(matrix))
        return self.root / "matrix.yaml"

    def build(self, *words, out="run"):
        return self.cli("build", self.write(), "--out", self.root / out, "--json", *words)

    def preflight(self, *words):
        where = ("--inventory", self.root / "run", "--out", self.root / "preflight")
        return self.cli("preflight", self.write(), *where, "--json", *words)
