"""ccache and sccache: how steps reach them, and what they saved."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pipeline.executors.base import Folder, Step
from pipeline.plan.cells import Cell
from pipeline.recipes.job import Job
from pipeline.store.digests import digest

_STATS = "compiler-cache.log"


def launchers(cell: Cell) -> dict[str, str]:
    tool = cell.toolchain.compiler_cache.tool
    languages = () if tool == "none" else ("C", "CXX", "CUDA" if cell.backend == "cuda" else "HIP")
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": tool for language in languages}


def with_compiler_cache(step: Step, job: Job, cache: Path, source_files: Iterable[str]) -> Step:
    """These settings cannot change what a step makes, so they are added after its cache key is computed."""
    settings = job.cell.toolchain.compiler_cache
    if settings.tool == "none":
        return step
    folder = cache / settings.tool
    folder.mkdir(parents=True, exist_ok=True)
    env = {
        "ccache": {
            "CCACHE_DIR": "${ccache}",
            "CCACHE_MAXSIZE": "50G",
            "CCACHE_STATSLOG": f"${{build}}/{_STATS}",
            # ccache's direct mode misses a new header that shadows an old one. It hashes this variable, which
            # C++ ignores, so when the set of files changes it checks the preprocessor's output instead.
            "OBJC_INCLUDE_PATH": f"/{digest(ascii(list(source_files)))[:16]}",
        },
        "sccache": {"SCCACHE_DIR": "${ccache}", "SCCACHE_IDLE_TIMEOUT": "0"},
    }[settings.tool]
    return replace(
        step,
        folders={**step.folders, "ccache": Folder(folder, writable=True)},
        env={**env, **step.env, **settings.env},
        pass_env=(*step.pass_env, *settings.pass_env),
        network=step.network or settings.network,
    )


def take_statistics(job: Job) -> dict[str, int]:
    """ccache's hits and misses since the last call."""
    log = job.folders["build"].path / _STATS
    if not log.exists():
        return {}
    events = Counter(log.read_bytes().splitlines())
    log.unlink()
    return {"hits": events[b"direct_cache_hit"] + events[b"preprocessed_cache_hit"], "misses": events[b"cache_miss"]}
