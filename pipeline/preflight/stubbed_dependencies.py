"""Detects builds that run or statically link a stubbed dependency, which has symbols and no code."""

import re
from pathlib import Path

from pipeline.inventory.tree import BuildTree, base_name
from pipeline.sources.trees import walk

_TRIES_RUNNING = re.compile(rb"(?i)\b(try_run|check_\w*source_runs)\s*\(")
_EXECUTES = re.compile(rb"(?i)\bexecute_process\s*\(")


def takes_code(tree: BuildTree, installed: Path) -> str | None:
    """How the build may take more than symbols from the files in `installed`."""
    files = {base_name(name): name for name in walk(installed)}
    commands = " ".join(link.command for link in tree.graph.links).lower()
    for name in (name for name in files if name.endswith(".a")):
        if re.search(rf"\b{re.escape(name)}\b|-l{re.escape(name.removeprefix('lib')[:-2])}(?!\S)", commands):
            return f"it links {name}"
    own = (name for name in tree.files if not name.startswith("${build}"))
    scripts = [tree.read(name) or b"" for name in own if name.endswith(("CMakeLists.txt", ".cmake"))]
    if any(map(_TRIES_RUNNING.search, scripts)):
        return "configuring it runs test programs"
    programs = [name for name, path in files.items() if path.startswith(("bin/", "libexec/"))]
    executing = b" ".join(filter(_EXECUTES.search, scripts)).decode(errors="replace").lower()
    running = executing + " ".join(edge.command.lower() for edge in tree.graph.edges if edge.is_custom)
    used = (name for name in programs if re.search(rf"\b{re.escape(name.removesuffix('.exe'))}\b", running))
    return next((f"it may run {name}" for name in used if not name.endswith(".dll")), None)
