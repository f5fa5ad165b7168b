"""ccache and sccache: how steps reach them, and what they saved."""

import os
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from pipeline.executors.base import Folder, Step
from pipeline.plan.cells import Cell
from pipeline.recipes.job import Job
from pipeline.store.digests import digest

_STATS = "compiler-cache.log"
_STORAGE_ERROR = re.compile(rb"(remote|secondary)_storage_(error|timeout)")  # ccache 4.7 renamed them
_WARNINGS_AS_ERRORS = re.compile(rb"-Werror(\s|=(implicit-fallthrough|extra|documentation))")
_READ_BY_COMPILERS = re.compile(r"HIPCC_|HIP_CLANG_PATH|NVCC_|CCC_|_?CL_?$")


def launchers(cell: Cell) -> dict[str, str]:
    tool = cell.toolchain.compiler_cache.tool
    languages = () if tool == "none" else ("C", "CXX", "CUDA" if cell.backend == "cuda" else "HIP")
    return {f"CMAKE_{language}_COMPILER_LAUNCHER": tool for language in languages}


def with_compiler_cache(step: Step, job: Job, cache: Path, toolchain: object) -> Step:
    """These settings cannot change what a step makes, so they are in no cache key. `toolchain` is its identity."""
    settings = job.cell.toolchain.compiler_cache
    if settings.tool == "none":
        return step
    folder = cache / settings.tool
    folder.mkdir(parents=True, exist_ok=True)
    # Both tools have a direct mode, which misses a new header that shadows an old one or that `__has_include` finds.
    env = {
        "ccache": {
            "CCACHE_DIR": "${ccache}",
            "CCACHE_MAXSIZE": "50G",
            "CCACHE_STATSLOG": f"${{build}}/{_STATS}",
            "CCACHE_NODIRECT": "1",
            # On the host, the paths of a workspace and of its dependencies differ between cells and machines.
            "CCACHE_BASEDIR": str(cache if job.root.is_relative_to(cache) else job.root),
            **({"CCACHE_COMMENTS": "1"} if _comments_can_fail_it(job) else {}),
            "CCACHE_NAMESPACE": _namespace(step, job, toolchain),
        },
        "sccache": {
            "SCCACHE_DIR": "${ccache}",
            "SCCACHE_IDLE_TIMEOUT": "0",
            "SCCACHE_IGNORE_SERVER_IO_ERROR": "1",
            "SCCACHE_DIRECT": "false",
            "SCCACHE_C_CUSTOM_CACHE_BUSTER": _namespace(step, job, toolchain),
        },
    }[settings.tool]
    with_server = (job.cell.toolchain.python, "-I", "${scripts}/with_sccache.py", f"${{build}}/{_STATS}")
    return replace(
        step,
        argv=(*with_server, *step.argv) if settings.tool == "sccache" else step.argv,
        folders={**step.folders, "ccache": Folder(folder, writable=True)},
        env={**env, **step.env, **settings.env},
        pass_env=(*step.pass_env, *settings.pass_env),
        network=step.network or settings.network,
    )


def _comments_can_fail_it(job: Job) -> bool:
    """A comment can decide a warning, as for a fall-through. Hashing comments is slow: GCC then rereads headers."""
    graph = job.folders["build"].path / "build.ninja"
    return graph.is_file() and bool(_WARNINGS_AS_ERRORS.search(graph.read_bytes()))


def _namespace(step: Step, job: Job, toolchain: object) -> str:
    """What a compiler cache does not see: the compiler behind a wrapper such as hipcc, and variables that add flags."""
    stated, rocm = {*job.cell.toolchain.env, *job.component.env}, job.cell.toolchain.rocm
    variables = {name: value for name, value in step.env.items() if name in stated or _READ_BY_COMPILERS.match(name)}
    passed = {name: os.environ.get(name) for name in job.component.pass_env}
    return digest(ascii(toolchain), rocm and rocm.version, variables, passed)[:16]


def take_statistics(job: Job) -> dict[str, int]:
    """The hits and misses since the last call, and `storage_errors` if the remote storage failed."""
    log = job.folders["build"].path / _STATS
    if not log.exists():
        return {}
    events = Counter(log.read_bytes().splitlines())
    log.unlink()
    counts = {"hits": events[b"direct_cache_hit"] + events[b"preprocessed_cache_hit"], "misses": events[b"cache_miss"]}
    errors = sum(count for event, count in events.items() if _STORAGE_ERROR.fullmatch(event))
    return counts | ({"storage_errors": errors} if errors else {})
