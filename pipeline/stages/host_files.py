"""Lists the files outside the workspace that a build on the host read. In a container, the image's id covers them."""

import glob
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.stages.base import Stage, StageResult, Task
from pipeline.store.digests import digest

if TYPE_CHECKING:
    from pipeline.inventory.ninja import NinjaGraph

_PATH = re.compile(r"""["']((?:[A-Za-z]:)?/[^"']+)["']|(?:^|(?<=[\s=@,;:]))((?:[A-Za-z]:)?/[^\s=,;:"']+)""")
_SEARCHED = re.compile(r"""(?<!\S)(?:-I|-L|-isystem|-iquote|-idirafter)\s*(?:"([^"]+)"|(\S+))""")
_LIBRARY = re.compile(r"(?<!\S)-l([\w.+-]+)")
_CMAKE_READS = re.compile(r"""(?i)\bfile\s*\(\s*(?:READ|STRINGS|MD5|SHA\w+|COPY|COPY_FILE)\s+(?:"([^"]+)"|([^\s)]+))""")
_CMAKE_GLOBS = re.compile(r"(?i)\bfile\s*\(\s*GLOB(_RECURSE)?\s([^)]*)")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_CMAKE_INSTALLS = re.compile(r"file\(INSTALL .*? FILES((?:\s+\"[^\"]*\")+)")
_CMAKE_SETTING = re.compile(r"^(\w+):\w+=(.*)", re.MULTILINE)
_FOUND_BY_SEARCH = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".a", ".so", ".lib", ".cmake")
_SYSTEM_LIBRARIES = ("/usr/local/lib", "/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu")
_NOT_FILES = ("/dev/", "/proc/", "/sys/")


class ListHostFiles(Stage):
    name, phase, runs_after_failure = "host-files", "build", True

    def inputs(self, task: Task) -> object:
        return ()  # they are known only afterwards, so the cache checks them when it finds an entry

    def run(self, task: Task) -> StageResult:
        # Preflight stores nothing. The stage still applies there, so that it computes the same key as a build.
        return StageResult() if task.work.purpose or task.done.host_files else StageResult(host_files=host_files(task))


def host_files(task: Task) -> dict[str, str]:
    """A signature for each file, glob, whole tree (`FOLDER/**`) and folder that compilers search (`FOLDER/`)."""
    if task.executor.isolated:
        return {}
    settings = [*task.component.options.values(), *task.component.env.values(), *task.job.cell.toolchain.env.values()]
    files = {value for value in settings if Path(value).is_absolute()}
    folders: set[str] = set()
    commands, copied = set(settings), set[str]()
    for graph in _graphs(task):
        headers = {path for paths in graph.headers().values() for path in paths}
        # ccache makes the paths in the cache's folder relative.
        headers = {posixpath.normpath(f"{graph.seen}/{path}") if path.startswith("../") else path for path in headers}
        regenerate = graph.producer("build.ninja")
        files |= headers | {path for edge in filter(None, [*graph.edges, regenerate]) for path in edge.inputs}
        folders |= set(map(posixpath.dirname, headers))
        commands |= {edge.command for edge in graph.edges}
        copied |= set(_read_by_cmake(graph, task.job.root))
    text = "\n".join(commands).replace("\\", "/")
    folders |= (searched := set(map("".join, _SEARCHED.findall(text))))
    files |= set(map("".join, _PATH.findall(text)))
    for name in set(_LIBRARY.findall(text)):
        files |= {f"{folder}/lib{name}{end}" for folder in (*searched, *_SYSTEM_LIBRARIES) for end in (".so", ".a")}
    ours = (task.job.root, *(folder.path for folder in task.job.folders.values()))
    inside = (*_NOT_FILES, *(f"{form.as_posix()}/" for path in ours for form in (path, path.resolve())))

    def outside(path: str) -> bool:
        return Path(path).is_absolute() and not f"{path}/".startswith(inside)

    source = task.job.folders["src"].path
    links = [(source / name).as_posix() for name in task.source_files if (source / name).is_symlink()]
    paths = files | {f"{folder}/" for folder in folders} | copied
    for link in links:
        if outside(target := Path(os.path.realpath(link)).as_posix()):
            paths |= {target, *(target + p.removeprefix(link) for p in paths if p.startswith(f"{link}/"))}
            paths |= {f"{glob.escape(target)}/*"} if Path(target).is_dir() else set()  # the project may glob it
    trees = (Path(os.path.realpath(path)) for path in copied if Path(path).is_absolute() and Path(path).is_dir())
    paths |= {f"{tree.as_posix()}/**" for tree in trees}
    return {path: _signature(path) for path in sorted(filter(outside, paths))}


def _read_by_cmake(graph: "NinjaGraph", workspace: Path) -> Iterator[str]:
    """What the project's `file()` and `install()` commands read, which Ninja does not list."""

    def text(file: Path) -> str:
        return file.read_text("utf-8", "replace") if file.is_file() else ""

    settings = dict(_CMAKE_SETTING.findall(text(graph.folder / "CMakeCache.txt")))

    def expanded(words: tuple[str, str]) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: settings.get(match[1]) or match[0], "".join(words))

    regenerate = graph.producer("build.ninja")
    scripts = (graph.folder / path for path in (regenerate.inputs if regenerate else ()))
    for script in (script for script in scripts if script.is_relative_to(workspace)):
        yield from map(expanded, _CMAKE_READS.findall(text(script)))
        for recurse, words in _CMAKE_GLOBS.findall(text(script)):
            patterns = (word for word in map(expanded, _WORD.findall(words)) if "*" in word)
            yield from (f"{posixpath.dirname(pattern)}/**" if recurse else pattern for pattern in patterns)
    for script in graph.folder.rglob("cmake_install.cmake"):
        for names in _CMAKE_INSTALLS.findall(text(script)):
            yield from names.split('"')[1::2]


def host_files_changed(signatures: Mapping[str, str]) -> bool:
    return any(_signature(path) != signature for path, signature in signatures.items())


def _signature(path: str) -> str:
    """Returns "" for a missing path. It uses ctime, which shows an edit even if mtime was restored."""
    with suppress(OSError, ValueError):
        if path.endswith("/"):
            names = sorted(name for name in os.listdir(path) if name.endswith(_FOUND_BY_SEARCH))  # noqa: PTH208
            return digest(ascii(names))[:16]
        if path.endswith("/**"):
            return digest(ascii(sorted(_tree(path.removesuffix("/**")))))[:16]
        if "*" in path:
            return digest(ascii(sorted(glob.glob(path, include_hidden=True))))[:16]  # noqa: PTH207
        found = os.stat(path)  # noqa: PTH116 (a no-change build does this for a thousand files)
        if stat.S_ISREG(found.st_mode):
            return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    return ""


def _tree(root: str) -> Iterator[tuple[str, int, str]]:
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            yield str(path), path.lstat().st_ctime_ns, _signature(str(path))


def _graphs(task: Task) -> Iterator["NinjaGraph"]:
    """torch's builder gives an extension a Ninja build of its own, one folder down."""
    from pipeline.inventory.ninja import Unlisted
    from pipeline.inventory.tree import read_graph

    yield from [task.graph] if task.graph else []
    for file in task.recipe.build_path(task.job).glob("*/build.ninja"):
        with suppress(Unlisted):
            yield read_graph(task.executor, task.job, file.parent.name)
