"""Preflight on llama-cpp-python's sdist, against its cold build with the host's tools.

The cold build takes many minutes. To keep it for the next time, name a folder in ROCM_PIPELINE_BENCH_KEEP.
"""

import difflib
import json
import os
import resource
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.measure import PRODUCT, Cost, Row, timed
from pipeline.config.pins import Source
from pipeline.inventory.tree import SOURCES
from pipeline.paths import CACHE_VARIABLE
from pipeline.record.folder import INVENTORY, read_json
from pipeline.record.inventory import read_inventory
from pipeline.record.preflight import Preflight
from pipeline.sources.fetch import fetch
from pipeline.sources.trees import Trees
from pipeline.store.digests import file_digest
from pipeline.store.entries import Store, remove_folder

KEEP_VARIABLE = "ROCM_PIPELINE_BENCH_KEEP"
BUILT, NEIGHBOUR = "0.3.38", "0.3.36"  # there was no release between them
_SHA256 = {
    BUILT: "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    NEIGHBOUR: "832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e",
}
_OFF = ("GGML_CCACHE", "GGML_NATIVE", "LLAMA_OPENSSL", "LLAMA_USE_PREBUILT_UI")
_COMMON_HEADER = "vendor/llama.cpp/ggml/include/ggml.h"
_SYMBOL = "ggml_backend_cuda_get_device_count"  # only the CUDA and HIP back ends define it
_CALL = f"""
#ifdef __cplusplus
extern "C"
#endif
int {_SYMBOL}(void);
int planted_call(void) {{ return {_SYMBOL}(); }}
"""


@dataclass(frozen=True)
class _Spent:
    seconds: float
    megabytes: float
    cpu: float


def measure(scale: float = 1) -> list[Row]:
    """A real project has one size, so another scale measures nothing; `objects` has a project that grows."""
    if scale != 1:
        return []
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(os.environ.get(KEEP_VARIABLE) or Path(scratch, "kept")).resolve()
        bench = _Bench(Path(scratch), kept)
        files = _files_by_cost(kept / "run")
        median, heaviest = {files[len(files) // 2]: _CALL}, {files[-1]: _CALL}
        return [
            bench.planted("a file of median cost", median, 0.02),
            bench.planted("the heaviest file", heaviest, None),
            bench.planted("the median file, and a common header edited", median | {_COMMON_HEADER: "// edit\n"}, 0.05),
            bench.other_release(),
        ]


def _source(version: str) -> dict[str, str]:
    return {"pypi": "llama-cpp-python", "file": f"llama_cpp_python-{version}.tar.gz", "sha256": _SHA256[version]}


def _matrix(folder: Path, version: str, patch: Path | None = None) -> Path:
    component = {
        "recipe": "cmake",
        "source": _source(version),
        "options": {**dict.fromkeys(_OFF, "OFF"), "SKBUILD_PLATLIB_DIR": "${out}"},
        "patches": [{"name": "planted", "file": str(patch), "sha256": file_digest(patch)}] if patch else [],
    }
    document = {"toolchains": {"t": {"executor": "host"}}, "matrix": {"backend": ["cpu"]}}
    (folder / "llama.yaml").write_text(json.dumps({**document, "components": {"llama": component}}))
    return folder / "llama.yaml"


def _spend(cache: Path, *words: str | Path, statuses: tuple[int, ...]) -> _Spent:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    accepted = "|".join(map(str, statuses))
    check = ("sh", "-c", f'"$@"; case $? in {accepted}) ;; *) exit 1;; esac', "sh")
    cost = timed([*check, *PRODUCT, *words], env={CACHE_VARIABLE: str(cache)})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return _Spent(cost.seconds, cost.megabytes, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _files_by_cost(run: Path) -> list[str]:
    """The sources that are an object each, quickest first."""
    inventory = read_inventory(next(run.glob(f"cells/*/llama/{INVENTORY}")))
    entries = sorted(inventory.objects.values(), key=lambda entry: entry.seconds)
    names = (inventory.names[entry.inputs[0]] for entry in entries)
    return [name.removeprefix("${src}/") for name in names if name.startswith("${src}/") and name.endswith(SOURCES)]


class _Bench:
    def __init__(self, scratch: Path, kept: Path) -> None:
        self._scratch, self._run, self._cache = scratch, kept / "run", scratch / "cache"
        if not (record := kept / "cold.json").exists():
            kept.mkdir(parents=True, exist_ok=True)
            cold = _spend(scratch / "cold", "build", _matrix(kept, BUILT), "--out", self._run, statuses=(0,))
            record.write_text(json.dumps(asdict(cold)))
        self._cold = _Spent(**json.loads(record.read_text()))
        self._trees = Trees(Store(self._cache))
        self._tree = {version: fetch(self._trees, Source(**_source(version))).tree for version in _SHA256}

    def planted(self, where: str, additions: dict[str, str], share: float | None) -> Row:
        patch = self._scratch / "planted.patch"
        with patch.open("w") as stream:
            for file, text in additions.items():
                old = (self._trees.read(self._tree[BUILT], file) or b"").decode()
                lines = old.splitlines(keepends=True), (old + text).splitlines(keepends=True)
                stream.writelines(difflib.unified_diff(*lines, f"a/{file}", f"b/{file}"))
        spent, record = self._preflight(_matrix(self._scratch, BUILT, patch))
        right = [finding.symbols for finding in record.findings] == [[_SYMBOL]]
        target = f"will fail, in at most {share:.0%} of a cold build" if share else "will fail"
        quick = share is None or spent.seconds <= share * self._cold.seconds
        return self._row(f"a call planted in {where}", spent, record, target, right and quick)

    def other_release(self) -> Row:
        spent, record = self._preflight(_matrix(self._scratch, NEIGHBOUR))
        return self._row(f"{NEIGHBOUR} against {BUILT}", spent, record, "no false failure", not record.findings)

    def _preflight(self, matrix: Path) -> tuple[_Spent, Preflight]:
        """The source is downloaded already. There is no checkout, no build tree and no compiler cache."""
        for folder in (self._cache / "work", self._cache / "ccache"):
            remove_folder(folder)
        out = self._scratch / "preflight"
        spent = _spend(self._cache, "preflight", matrix, "--inventory", self._run, "--out", out, statuses=(0, 1, 4))
        return spent, read_json(out / "preflight.json", Preflight)

    def _row(self, case: str, spent: _Spent, record: Preflight, target: str, met: bool) -> Row:
        cold, checked = self._cold, record.cells[0].checked
        work = (
            f"preflight, {case}: {record.cells[0].verdict}; compiled {checked.compiled} of {checked.stale} stale"
            f" of {checked.objects}; {spent.cpu:.1f} s of CPU against {cold.cpu:.0f} s"
        )
        return Row(work, Cost(spent.seconds, spent.megabytes), target, met, Cost(cold.seconds, cold.megabytes))
