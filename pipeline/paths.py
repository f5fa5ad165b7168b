"""Where the cache and the shipped files are."""

import os
from pathlib import Path

from platformdirs import user_cache_path

CACHE_VARIABLE = "ROCM_PIPELINE_CACHE"


def cache_root() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or _default_cache()).resolve()


def _default_cache() -> Path:
    """Under Actions Runner Controller, the Docker engine sees the runner's work folder and not its home."""
    agent = os.environ.get("GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT", "")
    if "actions-runner-controller/" in agent and (temporary := os.environ.get("RUNNER_TEMP")):
        return Path(temporary, "rocm-pipeline-cache")
    return user_cache_path("rocm-pipeline", appauthor=False)


def shipped(name: str) -> Path:
    """`matrices`, `docker`, `patches` or `kernels`: inside the package when installed, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "shipped"
    return (installed if installed.is_dir() else package.parent) / name
