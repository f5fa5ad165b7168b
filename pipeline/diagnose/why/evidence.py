"""Gathers evidence while the source and build trees exist. `explain` needs nothing else."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pipeline.diagnose.hipify import posix_path
from pipeline.diagnose.why.reading import text_of
from pipeline.record.evidence import Compilation, Evidence
from pipeline.record.findings import Finding
from pipeline.redaction import mask

GENERATED = "<build>/"
_WORD = re.compile(r"""(?:\\"|"(?:\\.|[^"\\])*"|[^\s"])+""")
_CACHE_ENTRY = re.compile(r"^([\w.+-]+):(?!INTERNAL|STATIC)[A-Z]+=(.*)$", re.MULTILINE)
_CACHED_PATH = re.compile(r"^(CMAKE_HOME_DIRECTORY|CMAKE_CACHEFILE_DIR):INTERNAL=(.+)$", re.MULTILINE)
_NINJA_OBJECT = re.compile(
    r"^build ((?:\$ |\S)+\.(?:o|obj))(?: \| (?:\$ |\S)+)?: (?:CUSTOM_COMMAND|\w*compile|\w+_COMPILER__\S+)"
    r" ((?:\$ |\S)+\.(?:hip|cu|c|cc|cpp|cxx))(?!\S)",
    re.MULTILINE,
)
_SECRET_NAME = re.compile(r"TOKEN(?!IZ)|SECRET|PASSW|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE)
_VALUE_LENGTH = 200


def gather_build(
    source_dir: Path, build_dir: Path, seen_source: str, seen_build: str, targets: Iterable[str]
) -> Evidence:
    """The evidence that every cell keeps. The `seen_` paths are the trees as the build's commands name them."""
    evidence = Evidence(targets=list(targets), options=_options(build_dir))
    seen_source, seen_build = posix_path(seen_source), posix_path(seen_build)
    sets: dict[tuple[str, ...], int] = {}
    outputs: set[str] = set()
    for file, output, defines in (*_from_database(build_dir), *_from_ninja(build_dir, seen_build)):
        output = _within(output, seen_build) or output
        if output and output in outputs:
            continue
        outputs.add(output)
        number = None if defines is None else sets.setdefault(defines, len(sets))
        for source in _unity_members(build_dir, _within(file, seen_build)) or [file]:
            evidence.compiled.append(Compilation(_name(source, source_dir, seen_source, seen_build), output, number))
    evidence.define_sets = [dict(map(_define, defines)) for defines in sets]
    return evidence


def gather_foreign_build(source_dir: Path, build_dir: Path) -> Evidence:
    """Of a build that another tool ran, perhaps on another machine. CMake's cache says where its trees were."""
    seen = dict(_CACHED_PATH.findall(text_of(build_dir / "CMakeCache.txt")))
    source, build = str(source_dir.resolve()), str(build_dir.resolve())
    seen_source = seen.get("CMAKE_HOME_DIRECTORY", source)
    if _within(posix_path(seen_source), posix_path(source)):  # the project is in a subdirectory of the tree
        seen_source = source
    return gather_build(source_dir, build_dir, seen_source, seen.get("CMAKE_CACHEFILE_DIR", build), ())


def add_symbols(
    evidence: Evidence,
    findings: Iterable[Finding],
    source_dir: Path,
    build_dir: Path,
    changes: Sequence[tuple[str, str]] = (),
) -> Evidence:
    """Adds each missing symbol of `findings` to `evidence`. `changes` are labels and diffs, oldest first."""
    from pipeline.diagnose.why.symbols import symbol_evidence

    evidence.symbols.update(symbol_evidence(evidence, findings, source_dir, build_dir, changes))
    return evidence


def _options(build_dir: Path) -> dict[str, str]:
    entries = _CACHE_ENTRY.findall(text_of(build_dir / "CMakeCache.txt"))
    options = {name: _kept(name, value) for name, value in entries}
    for file in build_dir.glob("CMakeFiles/*/CMakeSystem.cmake"):
        if system := re.search(r'set\(CMAKE_SYSTEM_NAME "(.*)"\)', text_of(file)):
            windows, unix = ("ON", "OFF") if system[1] == "Windows" else ("OFF", "ON")
            options |= {"CMAKE_SYSTEM_NAME": system[1], "WIN32": windows, "UNIX": unix}
    return options


def _kept(name: str, value: str) -> str:
    return "***" if _SECRET_NAME.search(name) else re.sub(r"(?<=://)[^/@\s]+@", "***@", mask(value))[:_VALUE_LENGTH]


def _define(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    return name, _kept(name, value) if has_value else "1"


def _from_database(build_dir: Path) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    try:
        entries = json.loads(text_of(build_dir / "compile_commands.json"))
    except json.JSONDecodeError:  # absent, or cut off with the configure step
        return
    for entry in entries:
        words = entry.get("arguments") or [word.replace('"', "") for word in _WORD.findall(entry["command"])]
        output = entry.get("output") or next(_values(words, ("-o", "/Fo", "-Fo")), "")
        folder = entry["directory"]
        yield _join(folder, entry["file"]), output and _join(folder, output), tuple(_values(words, ("-D", "/D")))


def _values(words: list[str], flags: tuple[str, ...]) -> Iterator[str]:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith(flags):
            yield following if word in flags else word[len(next(filter(word.startswith, flags))) :]


def _from_ninja(build_dir: Path, seen_build: str) -> Iterator[tuple[str, str, None]]:
    """FindHIP's custom commands and torch's extension builder leave nothing in compile_commands.json."""
    for file in (build_dir / "build.ninja", *sorted(build_dir.glob("temp*/build.ninja"))):
        for paths in _NINJA_OBJECT.findall(text_of(file)):
            output, source = (_join(seen_build, re.sub(r"\$([: ])", r"\1", path)) for path in paths)
            yield source, output, None


def _unity_members(build_dir: Path, generated: str | None) -> list[str]:
    if generated is None or "/Unity/unity_" not in generated:
        return []
    return [posix_path(path) for path in re.findall(r'^#include "(.+)"', text_of(build_dir / generated), re.MULTILINE)]


def _name(path: str, source_dir: Path, seen_source: str, seen_build: str) -> str:
    in_source, in_build = _within(path, seen_source), _within(path, seen_build)
    if in_build is not None and not (in_source and (source_dir / in_source).is_file()):
        return GENERATED + in_build
    return in_source or path


def _join(folder: str, path: str) -> str:
    path = posix_path(path)
    return path if path[1:2] == ":" else posix_path(posixpath.join(posix_path(folder), path))


def _within(path: str, folder: str) -> str | None:
    return path[len(folder) + 1 :] if path.lower().startswith(folder.lower() + "/") else None
