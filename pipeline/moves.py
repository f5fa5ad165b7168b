"""Where the names that release 204d1ca's tests, benchmarks and docs import are now. Only an old name loads this."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

MODULES = {
    "build.inventory.taking": "inventory.collect",
    "build.inventory.tree": "inventory.tree",
    "build.job": "recipes.job",
    "build.resources": "runtime.resources",
    "build.workshop": "runtime.context",
    "executors.builder": "images.builder",
    "executors.debian_archive": "images.debian_archive",
    "executors.dockerfile": "images.dockerfile",
    "executors.images": "images.ensure",
    "executors.masking": "redaction",
    "executors.mirrors": "images.mirrors",
    "sources.changes": "patches.changes",
    "sources.diffs": "patches.diffs",
    "sources.patching": "patches.patching",
    "sources.pins.editing": "config.editing",
    "sources.placement": "patches.placement",
    "sources.queue_files": "patches.queue_files",
    "sources.retries": "retries",
    "sources.trying": "sources.overrides",
    "suites.bed": "suites.environment",
    "workflows.bisect.graph": "bisect.graph",
    "workflows.bisect.probing": "bisect.probing",
    "workflows.merge": "run.merge",
    "workflows.planned": "stages.planned",
    "workflows.reporting": "run.reporting",
}

# By today's module and the old name. A module that kept its own name calls `pipeline.keep_old_names`.
NAMES = {
    "bisect.graph:Graph": "bisect.graph:CommitGraph",
    "record.inventory:Shape": "record.inventory:ObjectSymbols",
    "runtime.context:Workshop": "runtime.context:Context",
    "suites.environment:TestBed": "suites.environment:SuiteEnvironment",
    "suites.gates:in_order": "plan.cells:suites_in_order",
    "suites.verdicts:settle_shards": "suites.verdicts:judge_shards",
}


def old_module(name: str) -> ModuleSpec | None:
    inner = name.removeprefix("pipeline.")
    if inner in MODULES:
        return ModuleSpec(name, _Alias())
    is_package = any(old.startswith(f"{inner}.") for old in MODULES)
    return ModuleSpec(name, None, is_package=True) if is_package else None


def old_name(module: str, name: str) -> object:
    if not (place := NAMES.get(f"{module.removeprefix('pipeline.')}:{name}")):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    new_module, _, new_name = place.partition(":")
    return getattr(import_module(f"pipeline.{new_module}"), new_name)


class _Alias(Loader):
    """Both names give one module object, so a change made through either reaches the product."""

    def exec_module(self, module: ModuleType) -> None:
        moved = import_module(f"pipeline.{MODULES[module.__name__.removeprefix('pipeline.')]}")
        sys.modules["pipeline"].keep_old_names(moved.__name__)
        sys.modules[module.__name__] = moved
