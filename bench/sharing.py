"""The CPU time of four GPU families against that of one, on a project that is mostly host code, as PyTorch is.

It builds on the host, where every compiler is a descendant whose CPU time is counted.
`python -m bench.sharing DIR` measures the four families with the checkout of another release in DIR.
"""

import resource
import sys
import tempfile
from pathlib import Path

import yaml

from bench.measure import PRODUCT, Cost, Row, timed
from pipeline.paths import CACHE_VARIABLE

FAMILIES = ["gfx906", "gfx908", "gfx90a", "gfx1030"]  # Debian bookworm's clang knows these
HOST_FILES, DEVICE_FILES, KERNELS = 12, 2, 12
MOST = 1.6

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(families CXX)
file(GLOB host *.cpp)
file(GLOB device *.hip)
add_library(host STATIC ${host})
install(TARGETS host)
# Without ROCm's bundler, each target has objects of its own.
set_source_files_properties(${device} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xhip)
foreach(gpu ${GPU_TARGETS})
  add_library(${gpu} OBJECT ${device})
  target_compile_options(${gpu} PRIVATE
    --offload-arch=${gpu} -nogpuinc -nogpulib --cuda-device-only --no-gpu-bundle-output)
  install(FILES $<TARGET_OBJECTS:${gpu}> DESTINATION lib/${gpu})
endforeach()
"""
HOST = """\
#include <algorithm>
#include <map>
#include <string>
#include <vector>
namespace file_NUMBER {
template <int N> struct Entry { std::string name; long values[N]; };
template <int N> long rank(std::vector<std::string> &names) {
  std::map<std::string, std::vector<Entry<N>>> groups;
  for (auto &name : names) groups[name.substr(0, N)].push_back({name, {long(name.size())}});
  long sum = rank<N - 1>(names);
  for (auto &item : groups) {
    auto &group = item.second;
    std::sort(group.begin(), group.end(), [](auto &a, auto &b) { return a.name < b.name; });
    sum += group[0].values[0];
  }
  return sum;
}
template <> long rank<0>(std::vector<std::string> &) { return 0; }
long run(std::vector<std::string> &names) { return rank<2>(names); }
}
"""
DEVICE = """\
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
"""
KERNEL = """\
__attribute__((global)) void kernel_NUMBER(float *x) {
#pragma unroll
  for (int i = 0; i < 64; ++i) x[i] = x[i * 7 % 61] * x[i + 1] + i;
}
"""


def _write_project(source: Path, host_files: int, device_files: int) -> None:
    source.mkdir()
    (source / "CMakeLists.txt").write_text(CMAKE)
    (source / "version.cpp").write_text("int version = 1;\n")
    for file in range(host_files):
        (source / f"host_{file}.cpp").write_text(HOST.replace("NUMBER", str(file)))
    for file in range(device_files):
        kernels = (KERNEL.replace("NUMBER", f"{file}_{number}") for number in range(KERNELS))
        (source / f"device_{file}.hip").write_text(DEVICE + "".join(kernels))


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _build(scale: float, gpus: list[str], *, host: bool = True, release: Path | None = None, **keys: bool) -> Cost:
    """A cold build, with an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write_project(folder / "source", round(HOST_FILES * scale) * host, max(1, round(DEVICE_FILES * scale)))
        component = {"recipe": "cmake", "source": {"path": "source"}, "options": {"CMAKE_CXX_COMPILER": "clang++"}}
        component["expect"] = {"targets": False}  # which asks each file for all targets
        matrix = {
            "toolchains": {"host": {"executor": "host", "python": sys.executable}},
            "matrix": {"gpu": gpus},
            "components": {"families": component | keys},
        }
        (folder / "families.yaml").write_text(yaml.safe_dump(matrix))
        command = [*PRODUCT, "build", folder / "families.yaml", "--out", folder / "run"]
        before = _cpu_seconds()
        cost = timed(command, cwd=release, env={CACHE_VARIABLE: str(folder / "cache")})
        return Cost(_cpu_seconds() - before, cost.megabytes)


def measure(scale: float = 1) -> list[Row]:
    rest, one = _build(scale, FAMILIES[:1], host=False), _build(scale, FAMILIES[:1])
    share = 1 - rest.seconds / one.seconds
    rows = [Row(f"CPU time of one cell, {share:.0%} of it for host code", one, "85 to 91%", 0.85 <= share <= 0.91)]
    for work, keys in {"with": {"one_build": True}, "without": {}}.items():
        four = _build(scale, FAMILIES, **keys)
        met = four.seconds <= MOST * one.seconds
        rows.append(Row(f"CPU time of four families, {work} `one_build`", four, f"{MOST} times one cell", met, one))
    return rows


if __name__ == "__main__":
    print(f"CPU time of four families: {_build(1, FAMILIES, release=Path(sys.argv[1])).seconds:.1f} s")
