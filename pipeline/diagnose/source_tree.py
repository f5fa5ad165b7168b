"""What the sources, and the build directory, add to the findings of a log."""

import os
from collections.abc import Sequence
from pathlib import Path

from pipeline.diagnose.hipify import likely_source, origin
from pipeline.errors import BadInput
from pipeline.record.evidence import Evidence
from pipeline.record.findings import Finding

_BUILD_FILES = ("CMakeCache.txt", "compile_commands.json", "build.ninja", "temp*/build.ninja")


def check_trees(source: Path | None, build: Path | None) -> None:
    if source is not None and not source.is_dir():
        raise BadInput("is not a folder; --source takes the root of the sources that were built", source)
    if build is not None and source is None:
        raise BadInput("--build needs --source, the root of the sources that were built")
    if build is not None and not any(any(build.glob(name)) for name in _BUILD_FILES):
        problem = "has no CMakeCache.txt, compile_commands.json or build.ninja" if build.is_dir() else "is not a folder"
        raise BadInput(f"{problem}; --build takes the directory that CMake or Ninja built in", build)


def with_sources(findings: list[Finding], source: Path | None, build: Path | None = None) -> list[Finding]:
    """Traces locations back through hipify, and explains missing symbols as a run does."""
    _add_origins(findings, source)
    if source is None or not any(finding.symbols for finding in findings):
        return findings
    from pipeline.diagnose.why.evidence import add_symbols, gather_foreign_build
    from pipeline.diagnose.why.explain import explain

    evidence = gather_foreign_build(source, build) if build else Evidence()
    add_symbols(evidence, findings, source, build or source)
    return [explain(finding, "log", {"log": evidence}) for finding in findings]


def _add_origins(findings: Sequence[Finding], tree: Path | None) -> None:
    """With no tree, or one that lacks the source, says only what the file's name suggests."""
    files = _files(tree) if tree and any(finding.location for finding in findings) else set()

    def read(path: str) -> str | None:
        return (tree / path).read_text("utf-8", "replace") if tree and path in files else None

    for finding in findings:
        if finding.location:
            finding.origin = origin(finding.location, read, files)
            if finding.origin is None and (source := likely_source(finding.location.file)):
                finding.explanation.append(
                    f"The name suggests that hipify made this file from {source}, or from its _cuda namesake; "
                    "--source with the tree that holds it gives the line."
                )


def _files(tree: Path) -> set[str]:
    files: set[str] = set()
    for folder, folders, names in os.walk(tree):
        folders[:] = [name for name in folders if not name.startswith(".")]
        inside = f"{Path(folder).relative_to(tree).as_posix()}/".removeprefix("./")
        files.update(inside + name for name in names)
    return files
