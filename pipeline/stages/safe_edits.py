"""Decides whether Ninja alone can bring a build tree up to date after some files got new contents."""

import posixpath
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from pipeline.inventory.ninja import NinjaGraph
from pipeline.inventory.tree import SOURCES

_INCLUDABLE = (*SOURCES, ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".def")


def only_compilers_read(
    graph: NinjaGraph, source: Path, seen_source: str, files: Collection[str], edited: set[str]
) -> bool:
    """True if each edited file is read by compilers alone, and Ninja knows every object that reads it.

    `files` are all of the source, and steps see the folder `source` as `seen_source`.
    """
    if any(edge.runs_more or not (edge.is_link or "_COMPILER" in edge.rule) for edge in graph.edges):
        return False  # a custom command may read and write any file, whatever it declares
    prefix, headers = graph.path(seen_source) + "/", graph.headers()
    absolute = cache(lambda path: posixpath.normpath(f"{graph.seen}/{path}") if path.startswith("../") else path)
    compiles = (edge for edge in graph.edges if not edge.is_link)
    reads = {edge: set(map(absolute, (*edge.inputs, *headers.get(edge.output, ())))) for edge in compiles}
    listed = {path for paths in reads.values() for path in paths}
    regenerate = graph.producer("build.ninja")

    @cache
    def text(path: str) -> bytes:
        is_ours = path.startswith(prefix) or not Path(path).is_absolute()
        file = source / path.removeprefix(prefix) if path.startswith(prefix) else graph.folder / path
        return file.read_bytes() if is_ours and file.is_file() else b""

    def doubts(path: str) -> Iterator[bool]:
        name = path.rpartition("/")[2]
        yield path not in listed and not path.endswith(SOURCES)  # hipify leaves a CUDA file that nothing compiles
        yield regenerate is not None and path in regenerate.inputs
        yield any(path in edge.command for edge in graph.edges if path not in reads.get(edge, ()))
        # Compilers list neither what `.incbin` reads nor what only a GPU's pass includes.
        candidates = listed | {prefix + file for file in files if file.endswith(_INCLUDABLE)}
        naming = {other for other in candidates - {path} if _names(text(other), name.encode())}
        yield not naming <= listed
        yield any(naming & paths and path not in paths for paths in reads.values())

    return not any(any(doubts(prefix + file)) for file in edited)


def _names(text: bytes, name: bytes) -> bool:
    return any(name + end in text for end in (b'"', b">", b'\\"'))
