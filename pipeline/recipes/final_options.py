"""The values that options have when CMake has finished, which scripts/final_options.cmake writes down."""

import re
from pathlib import Path
from typing import NamedTuple

from pipeline.recipes.job import Job

RECORDER = {"CMAKE_PROJECT_INCLUDE_BEFORE": "${scripts}/final_options.cmake"}
_CACHE_ENTRY = re.compile(r"^([\w.+-]+):[A-Z]+=(.*)$", re.MULTILINE)


class FinalOption(NamedTuple):
    value: str
    read: bool  # by CMake, after project() began


def stated_options(job: Job) -> dict[str, str]:
    """The matrix's options, without the type that a name may carry, as in FOO:BOOL."""
    return {name.partition(":")[0]: value for name, value in job.component.options.items()}


def recorder_environment(job: Job) -> dict[str, str]:
    return {"ROCM_PIPELINE_OPTIONS": ";".join(dict.fromkeys(["USE_ROCM", *stated_options(job)]))}


def read_final_options(build: Path) -> dict[str, FinalOption]:
    """Only the cache's values are known if CMake is older than 3.19, or the matrix has its own use for the hook."""
    recorded, cache = build / "final-options.tsv", build / "CMakeCache.txt"
    if recorded.is_file():
        rows = (line.split("\t", 2) for line in recorded.read_text("utf-8", "replace").split("\n") if line)
        return {name: FinalOption(value, bool(read)) for name, read, value in rows}
    entries = _CACHE_ENTRY.findall(cache.read_text("utf-8", "replace")) if cache.is_file() else []
    return {name: FinalOption(value, True) for name, value in entries}
