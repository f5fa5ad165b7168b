"""Preflight on two real projects from PyPI, against their cold builds.

The cold builds take many minutes. To keep them for the next time, name a folder in ROCM_PIPELINE_BENCH_KEEP.
"""

import difflib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import docker

from bench.measure import PRODUCT, Cost, Row
from pipeline.config.pins import Source
from pipeline.inventory.tree import SOURCES
from pipeline.paths import CACHE_VARIABLE, shipped
from pipeline.record.folder import INVENTORY, read_json
from pipeline.record.inventory import read_inventory
from pipeline.record.preflight import Preflight
from pipeline.sources.fetch import fetch
from pipeline.sources.trees import Trees
from pipeline.store.digests import file_digest
from pipeline.store.entries import Store, remove_folder

KEEP_VARIABLE = "ROCM_PIPELINE_BENCH_KEEP"
HIP = {"dockerfile": str(shipped("docker") / "hip.Dockerfile")}
# A process starts with its parent's peak memory, so the parent must be small.
_METER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


@dataclass(frozen=True)
class Spent:
    seconds: float
    megabytes: float
    cpu: float  # of the product and its children
    in_containers: float = 0  # CPU seconds, sampled five times a second

    @property
    def all_cpu(self) -> float:
        return self.cpu + self.in_containers


@dataclass(frozen=True)
class Project:
    name: str
    source: Mapping[str, str]
    toolchain: Mapping[str, Any]
    axes: Mapping[str, list[str]]
    options: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, str] = field(default_factory=dict)  # files that it needs in order to build here


def _sdist(project: str, version: str, sha256: str) -> dict[str, str]:
    return {"pypi": project, "file": f"{project.replace('-', '_')}-{version}.tar.gz", "sha256": sha256}


LLAMA = Project(
    "llama",
    _sdist("llama-cpp-python", "0.3.38", "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"),
    {"executor": "host"},
    {"backend": ["cpu"]},
    dict.fromkeys(("GGML_CCACHE", "GGML_NATIVE", "LLAMA_OPENSSL", "LLAMA_USE_PREBUILT_UI"), "OFF")
    | {"SKBUILD_PLATLIB_DIR": "${out}"},
)
# Its library of CPU and HIP operators, without the TensorFlow and PyTorch bindings.
DEEPMD = Project(
    "deepmd",
    _sdist("deepmd-kit", "3.2.0", "0a3b57d350c2fba26005e9696be1d598d2aea3a76f0fa947d3f63f96220f3530"),
    HIP,
    {"gpu": ["gfx942"]},
    {"USE_ROCM_TOOLKIT": "ON", "BUILD_PY_IF": "ON", "BUILD_CPP_IF": "OFF", "ALLOW_NO_BACKEND": "ON"},
    {"CMakeLists.txt": "cmake_minimum_required(VERSION 3.25.2)\nproject(root C CXX HIP)\nadd_subdirectory(source)\n"},
)


def measure(scale: float = 1) -> list[Row]:
    """A real project has one size, so another scale measures nothing; `preflight_shape` has a project that grows."""
    return [*llama(), *deepmd()] if scale == 1 else []


def llama() -> Iterator[Row]:
    symbol = "ggml_backend_cuda_get_device_count"  # only the CUDA and HIP back ends define it
    call = (
        f'\n#ifdef __cplusplus\nextern "C"\n#endif\nint {symbol}(void);\nint planted(void) {{ return {symbol}(); }}\n'
    )
    with opened(LLAMA) as bench:
        median = bench.appended(bench.median_source(), call)
        header = bench.appended("vendor/llama.cpp/ggml/include/ggml.h", "// edit\n")
        yield _planted(bench, "a file of median cost", median, symbol, 0.02)
        yield _planted(bench, "that file, and a common header edited", median | header, symbol, 0.05)


def deepmd() -> Iterator[Row]:
    call = "\nint only_with_cuda();\nint planted() { return only_with_cuda(); }\n"
    with opened(DEEPMD) as bench:
        for where, suffixes in (("a file", SOURCES), ("a HIP file", (".cu",))):
            edit = bench.appended(bench.median_source(suffixes), call)
            yield _planted(bench, f"{where} of median cost", edit, "only_with_cuda()", None)


def _planted(bench: "Bench", where: str, files: Mapping[str, str], symbol: str, most: float | None) -> Row:
    spent, record = bench.preflight(files)
    cold, checked, share = bench.cold, record.cells[0].checked, spent.all_cpu / bench.cold.all_cpu
    work = (
        f"preflight of {bench.project.name}, a call planted in {where}: {record.cells[0].verdict}; compiled"
        f" {checked.compiled} of {checked.stale} stale of {checked.objects};"
        f" {spent.all_cpu:.1f} s of CPU, {share:.1%} of {cold.all_cpu:.0f} s"
    )
    met = [finding.symbols for finding in record.findings] == [[symbol]] and share <= (most or 1)
    target = f"will fail, in at most {most:.0%} of a cold build's CPU time" if most else "will fail"
    return Row(work, Cost(spent.seconds, spent.megabytes), target, met, Cost(cold.seconds, cold.megabytes))


@contextmanager
def kept_folder(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(os.environ.get(KEEP_VARIABLE) or scratch, name).resolve()).mkdir(parents=True, exist_ok=True)
        yield folder


@contextmanager
def opened(project: Project) -> Iterator["Bench"]:
    with kept_folder(project.name) as folder:
        yield Bench(project, folder)


class Bench:
    """A project's cold build, and preflights that have its run and another cache, which holds only the source."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.project, self._folder, self._cache = project, folder, folder / "preflight-cache"
        self._trees = Trees(Store(self._cache))
        self._tree = fetch(self._trees, Source(**project.source)).tree
        if not (record := folder / "cold.json").exists():
            cold = _spend(folder / "cache", "build", self._matrix({}), "--out", folder / "run", statuses=(0,))
            record.write_text(json.dumps(asdict(cold)))
        self.cold = Spent(**json.loads(record.read_text()))
        self.inventory = read_inventory(next(folder.glob(f"run/cells/*/{project.name}/{INVENTORY}")))

    def text(self, file: str) -> str:
        return (self._trees.read(self._tree, file) or b"").decode()

    def appended(self, file: str, text: str) -> dict[str, str]:
        return {file: self.text(file) + text}

    def median_source(self, suffixes: tuple[str, ...] = SOURCES) -> str:
        entries = sorted(self.inventory.objects.values(), key=lambda entry: entry.seconds)
        names = (self.inventory.names[entry.inputs[0]] for entry in entries)
        files = [
            name.removeprefix("${src}/") for name in names if name.startswith("${src}/") and name.endswith(suffixes)
        ]
        return files[len(files) // 2]

    def preflight(self, files: Mapping[str, str], *, fresh: bool = True) -> tuple[Spent, Preflight]:
        """With `files` patched in. If `fresh`, there is no checkout, build tree or compiler cache."""
        for name in ("work", "ccache") if fresh else ():
            remove_folder(self._cache / name)
        out, words = self._folder / "preflight", ("--inventory", self._folder / "run", "--budget", "10m")
        spent = _spend(self._cache, "preflight", self._matrix(files), *words, "--out", out, statuses=(0, 1, 4))
        return spent, read_json(out / "preflight.json", Preflight)

    def _matrix(self, files: Mapping[str, str]) -> Path:
        project, patch = self.project, self._folder / "planted.patch"
        with patch.open("w") as stream:
            for file, text in {**project.added, **files}.items():
                old = self.text(file).splitlines(keepends=True)
                names = (f"a/{file}" if old else "/dev/null", f"b/{file}")
                stream.writelines(difflib.unified_diff(old, text.splitlines(keepends=True), *names))
        patches = [{"name": "planted", "file": str(patch), "sha256": file_digest(patch)}] if patch.read_text() else []
        component = {"recipe": "cmake", "source": project.source, "options": project.options, "patches": patches}
        document = {"toolchains": {"t": project.toolchain}, "matrix": project.axes, "baseline": "none"}
        file = self._folder / f"{project.name}.yaml"
        file.write_text(json.dumps({**document, "components": {project.name: component}}))
        return file


def _spend(cache: Path, *words: str | Path, statuses: tuple[int, ...]) -> Spent:
    began, env = time.monotonic(), {**os.environ, CACHE_VARIABLE: str(cache)}
    with subprocess.Popen(
        [sys.executable, "-S", "-c", _METER, *PRODUCT, *words], env=env, stdout=subprocess.PIPE
    ) as meter:
        in_containers = _container_cpu(meter, cache)
        status, cpu, megabytes = map(float, meter.communicate()[0].split())
    if status not in statuses:
        raise RuntimeError(f"{words} ended with {status:g}")
    return Spent(time.monotonic() - began, megabytes, cpu, in_containers)


def _container_cpu(process: "subprocess.Popen[bytes]", cache: Path) -> float:
    """Of the containers that mount a folder of the cache, until the process ends."""
    engine, used = docker.from_env().api, dict[str, float]()
    current: list[str] = []
    while process.poll() is None:
        try:
            current = current or [one["Id"] for one in engine.containers() if str(cache) in str(one["Mounts"])]
            for name in current:
                nanoseconds = engine.stats(name, stream=False, one_shot=True)["cpu_stats"]["cpu_usage"]["total_usage"]
                used[name] = max(used.get(name, 0), nanoseconds / 1e9)
                current = current if nanoseconds else []
        except (docker.errors.APIError, KeyError, ValueError):  # the container has ended
            current = []
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.2)
    return sum(used.values())
