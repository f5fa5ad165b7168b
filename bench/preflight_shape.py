"""Preflight on a generated project with the measured shape of PyTorch's ROCm build. Only its files' sizes are small.

It has 86,000 files, 2,472 objects of which FindHIP compiles 284 and 161 make a generator, 2.7 million edges to
headers, 36 links and 51 custom commands, one of which takes 40 s.
"""

import io
import math
import random
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path

from bench.measure import Cost, Row
from bench.preflight import HIP, Bench, Project, Spent, kept_folder
from pipeline.record.preflight import Preflight
from pipeline.store.digests import file_digest

CORE = "c10/core/TensorImpl.h"
SEEDS = 20
_FUNCTIONS = 40  # in the core header
_LEFT_OUT = "int group_gemm_ck(int);\nint planted(int x) { return group_gemm_ck(x); }\n"
_KERNEL = """\
struct dim3 {{ unsigned x, y, z; }};
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, unsigned long, void*);
__attribute__((global)) void kernel_{0}(int* out) {{ *out = {0}; }}
"""
_TOOL = """\
#include <stdio.h>
int proto_0(int);
int main(int, char** words) {
  FILE *in = fopen(words[1], "r"), *out = fopen(words[2], "w");
  for (char name[99]; fscanf(in, "%98s", name) == 1;) fprintf(out, "int %s() { return %d; }\\n", name, proto_0(1));
  return fclose(out);
}
"""
_GENERATOR = """\
import sys, time
from pathlib import Path

from torchgen.templates import declaration

time.sleep({seconds})
names = Path(sys.argv[1]).read_text().split()
for name in names:
    Path(sys.argv[2], name + ".h").write_text(declaration(name))
Path(sys.argv[2], "Functions.h").write_text("".join(f'#include "{{name}}.h"\\n' for name in names))
"""
_CMAKE = """\
cmake_minimum_required(VERSION 3.24)
project(shape CXX)
option(USE_ROCM_CK_GEMM "" OFF)
set(CMAKE_MODULE_PATH /usr/lib/x86_64-linux-gnu/cmake/hip)
file(REAL_PATH /usr/local/bin/clang++ clang)
get_filename_component(HIP_CLANG_PATH ${clang} DIRECTORY)
find_package(HIP MODULE REQUIRED)
set(HIP_CLANG_FLAGS --offload-arch=${GPU_TARGETS} -nogpuinc -nogpulib)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH $ORIGIN)
add_link_options(-Wl,--no-undefined)
include_directories(. ${CMAKE_BINARY_DIR})
foreach(n RANGE 120)
  add_compile_definitions(A_FEATURE_OF_THE_BUILD_${n}=1)
endforeach()

file(GLOB protobuf third_party/protobuf/lib/*.cpp)
add_library(protobuf STATIC ${protobuf})
add_executable(protoc third_party/protobuf/main.cpp)
target_link_libraries(protoc protobuf)
foreach(n RANGE 2)
  set(proto ${CMAKE_SOURCE_DIR}/proto/schema${n}.proto)
  add_custom_command(OUTPUT schema${n}.pb.cpp COMMAND protoc ${proto} schema${n}.pb.cpp DEPENDS protoc ${proto})
  list(APPEND generated schema${n}.pb.cpp)
endforeach()
foreach(n RANGE 46)
  set(template ${CMAKE_SOURCE_DIR}/templates/table${n}.in)
  add_custom_command(OUTPUT table${n}.h COMMAND ${CMAKE_COMMAND} -E copy ${template} table${n}.h DEPENDS ${template})
  list(APPEND headers table${n}.h)
endforeach()
set(schema ${CMAKE_SOURCE_DIR}/aten/native_functions.yaml)
file(STRINGS ${schema} operators)
list(TRANSFORM operators REPLACE "(.+)" "${CMAKE_BINARY_DIR}/ops/\\\\1.h")
add_custom_command(
  OUTPUT ops/Functions.h ${operators}
  COMMAND python3 -B -m torchgen.gen ${schema} ${CMAKE_BINARY_DIR}/ops
  DEPENDS ${schema} torchgen/gen.py WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
add_custom_target(generate DEPENDS ops/Functions.h ${headers})

file(GLOB c10 c10/*.cpp)
add_library(c10 SHARED ${c10})
file(GLOB cpu aten/cpu/*.cpp)
add_library(torch_cpu SHARED ${cpu} ${generated})
add_dependencies(torch_cpu generate)
target_link_libraries(torch_cpu PUBLIC c10)
file(GLOB libraries RELATIVE ${CMAKE_SOURCE_DIR}/third_party third_party/lib*)
foreach(library ${libraries})
  file(GLOB sources third_party/${library}/*.cpp)
  add_library(${library} STATIC ${sources})
  target_link_libraries(torch_cpu PRIVATE ${library})
endforeach()
file(GLOB hip aten/hip/*.cu)
if(USE_ROCM_CK_GEMM)
  list(APPEND hip aten/hip/ck/ck_group_gemm.cu)
endif()
hip_add_library(torch_hip SHARED ${hip})
target_link_libraries(torch_hip torch_cpu amdhip64)
install(TARGETS c10 torch_cpu torch_hip)
"""


def _header(name: str, body: str) -> str:
    return f"#ifndef {name.upper()}_H\n#define {name.upper()}_H\n{body}#endif\n"


def _function(number: int, parameters: str = "int size, int stride = 1") -> str:
    return f"inline int extent_{number}({parameters}) {{\n  return size * stride + {number};\n}}\n"


def files(scale: float) -> dict[str, str]:
    def some(count: int) -> range:
        return range(max(1, round(count * scale)))

    rng, operators = random.Random(0), [f"operator_{n}" for n in some(600)]
    made = {
        "CMakeLists.txt": _CMAKE,
        CORE: _header("core", "".join(map(_function, range(_FUNCTIONS)))),
        "c10/core/Extents.h": "".join(f"#define WHOLE_{n}(x) extent_{n}(x)\n" for n in range(_FUNCTIONS)),
        "aten/native_functions.yaml": "\n".join(operators) + "\n",
        "aten/hip/ck/ck_group_gemm.cu": "int group_gemm_ck(int groups) {\n  return groups;\n}\n",
        "torchgen/gen.py": _GENERATOR.format(seconds=40 * scale),
        "torchgen/templates.py": 'def declaration(name):\n    return f"int {name}(int);\\n"\n',
        "third_party/protobuf/main.cpp": _TOOL,
        **{f"third_party/protobuf/lib/p{n}.cpp": f"int proto_{n}(int x) {{ return x; }}\n" for n in some(160)},
        **{f"proto/schema{n}.proto": f"message_{n}\n" for n in range(3)},
        **{f"templates/table{n}.in": f"int table_{n}(int);\n" for n in range(47)},
    }
    groups = some(80)  # of 100 headers each; an object reads ten groups
    for group in groups:
        names = [f"util_{group}_{n}" for n in range(100)]
        body = "#define {0}_OF(x) {0}_##x\nint {0}(int);\n"
        made |= {f"include/g{group}/{name}.h": _header(name, body.format(name)) for name in names}
        made[f"include/g{group}/all.h"] = _header(f"g{group}", "".join(f'#include "{name}.h"\n' for name in names))
    sources = [f"aten/hip/k{n}.cu" for n in some(284)] + [f"aten/cpu/op{n}.cpp" for n in some(1304)]
    sources += [f"c10/part{n}.cpp" for n in some(100)]
    users = rng.sample(sources, round(len(sources) * 1400 / 1688))
    sources += [f"third_party/lib{library}/s{n}.cpp" for library in range(31) for n in some(20)]
    calls = {name: f"extent_{n % _FUNCTIONS}(x, 2)" for n, name in enumerate(users)}
    # One user of each function leaves out its second argument. A quarter of those do so through a macro.
    calls |= {name: f"extent_{n}(x)" if n % 4 else f"WHOLE_{n}(x)" for n, name in enumerate(users[:_FUNCTIONS])}
    for number, name in enumerate(sources):
        includes = [f"include/g{group}/all.h" for group in rng.sample(groups, min(len(groups), rng.choice([10, 11])))]
        includes += [CORE, "c10/core/Extents.h"] if name in calls else []
        includes += ["ops/Functions.h", f"table{number % 47}.h"] if name.startswith("aten") and number % 4 == 0 else []
        made[name] = "".join(f"#include <{path}>\n" for path in includes)
        made[name] += f"int function_{number}(int x) {{\n  return {calls.get(name, 'x')};\n}}\n"
        made[name] += _KERNEL.format(number) if name.endswith(".cu") else ""
    suffixes = (".h", ".cpp", ".py", ".cu", ".md", ".txt", ".hpp", ".json")
    for n in range(round(86_000 * scale) - len(made)):
        made[f"third_party/unused/d{n // 50}/file{n}{suffixes[n % 8]}"] = f"int unused_{n}(int x) {{ return x; }}\n"
    return made


def _archive(path: Path, scale: float) -> Path:
    if not path.exists():
        with tarfile.open(path, "w:gz", compresslevel=1) as tar:
            for name, text in files(scale).items():
                member = tarfile.TarInfo(f"shape/{name}")
                member.size = len(text)
                tar.addfile(member, io.BytesIO(text.encode()))
    return path


def measure(scale: float = 1) -> list[Row]:
    with kept_folder(f"shape-{scale:g}") as folder:
        bench = open_bench(folder, scale)
        return [*single_changes(bench), changed_functions(bench)]


def open_bench(folder: Path, scale: float) -> Bench:
    archive = _archive(folder / "shape.tar.gz", scale)
    source = {"url": archive.as_uri(), "sha256": file_digest(archive)}
    return Bench(Project("shape", source, HIP | {"compiler_cache": {"tool": "none"}}, {"gpu": ["gfx942"]}), folder)


def single_changes(bench: Bench) -> Iterator[Row]:
    call = bench.appended("aten/cpu/op0.cpp", _LEFT_OUT)
    few = range(1, max(2, math.ceil(0.02 * len(bench.inventory.objects))))
    cases: list[tuple[str, Mapping[str, str], str, range, int, int]] = [
        ("no change", {}, "no-fault-found", range(1), 5, 500),
        ("one .cpp", bench.appended("aten/cpu/op0.cpp", "int added;\n"), "no-fault-found", range(1, 2), 15, 500),
        ("one .cu", bench.appended("aten/hip/k0.cu", "int added;\n"), "no-fault-found", range(1, 2), 15, 500),
        ("a call to a function that is left out", call, "will-fail", range(1, 2), 15, 500),
        ("that, and a common header", call | bench.appended(CORE, "// edit\n"), "will-fail", few, 20, 600),
    ]
    for name, edits, verdict, compiled, cpu, megabytes in cases:
        spent, record = bench.preflight(edits)
        cell = record.cells[0]
        explained = all("USE_ROCM_CK_GEMM" in " ".join(finding.explanation) for finding in record.findings)
        right = cell.verdict == verdict and cell.checked.compiled in compiled and explained
        work = f"{name}: {cell.verdict}; compiled {cell.checked.compiled:,} of {cell.checked.stale:,} stale"
        yield _row(work, spent, f"{verdict}, at most {compiled[-1]} compiled", right, cpu, megabytes)


def changed_functions(bench: Bench) -> Row:
    """Only the first seed starts with no checkout, and the row has the highest figures of any."""
    results: list[tuple[Spent, Preflight]] = []
    for number in random.Random(1).sample(range(_FUNCTIONS), SEEDS):
        header = bench.text(CORE).replace(_function(number), _function(number, "int size, int stride"))
        results.append(bench.preflight({CORE: header}, fresh=not results))
    cells = [record.cells[0] for _, record in results]
    counts = sorted(cell.checked.compiled for cell in cells)
    broken = (record.cells[0].checked for _, record in results if any(f.kind == "compile" for f in record.findings))
    found = sum(checked.compiled < checked.stale / 20 for checked in broken)
    work = (
        f"a header's function breaks one user: will fail under 5% in {found} of {SEEDS} seeds; compiled"
        f" {counts[0]} to {counts[-1]}, median {counts[SEEDS // 2]}, of {cells[0].checked.stale:,} stale"
    )
    spent = Spent(*map(max, zip(*(astuple(spent) for spent, _ in results), strict=True)))
    return _row(work, spent, f"{SEEDS - 1} of {SEEDS} seeds", found >= SEEDS - 1, 20, 600)


def _row(work: str, spent: Spent, target: str, right: bool, cpu: int, megabytes: int) -> Row:
    """Configure, compilers and linkers run in a container, so the process's own figures leave them out."""
    work = f"preflight of PyTorch's shape, {work}; {spent.cpu:.1f} s of CPU, and {spent.in_containers:.1f} s in steps"
    met = right and spent.cpu <= cpu and spent.megabytes <= megabytes
    return Row(work, Cost(spent.seconds, spent.megabytes), f"{target}; {cpu} s of CPU, {megabytes} MB", met)
