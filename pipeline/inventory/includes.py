"""What a file could include, under any condition. It reads text only, so it errs towards too much."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from pipeline.inventory.tree import BuildTree, base_name

_INCLUDE = re.compile(rb'#[ \t]*(?:(?:include|import)[ \t]*(["<])|include_next[ \t]*["<])([^">\n]+)')
_FILE_IN_A_MACRO = re.compile(rb'#[ \t]*define[ \t]+\w+[ \t]+["<]([^">\s]+\.\w+)[">]')
_FILE_IN_AN_OPTION = re.compile(r"""(?<!\S)(?:[-/]FI|-include\s*|-imacros\s*|"?[-/]D\w+=)[\\"'<]*([^\s\\"'>]+\.\w+)""")
_UPWARDS = re.compile(r"^(?:\.\./)+")

Included = tuple[str, list[str]]  # a base name, and the files of the tree that it may mean
Written = tuple[str, bool]  # a path, and whether it is looked for beside the including file first


def written_in(text: bytes) -> list[Written]:
    """A string that a macro stands for counts too, since any file may go on to include it."""
    found = [*_INCLUDE.findall(text), *((b"", path) for path in _FILE_IN_A_MACRO.findall(text))]
    return [(path.decode(errors="replace"), opening == b'"') for opening, path in found]


class Includes:
    def __init__(self, tree: BuildTree) -> None:
        self._tree = tree
        self._found: dict[str, Included] = {}

    def of_file(self, file: str, text: bytes) -> Iterator[Included]:
        return self.of_written(file, written_in(text))

    def of_written(self, file: str, written: Iterable[Written]) -> Iterator[Included]:
        for path, is_quoted in written:
            name, files = self.resolve(path)
            beside = posixpath.normpath(f"{file}/../{path}") if is_quoted and len(files) > 1 else None
            yield name, [beside] if beside and beside in files else files

    def of_command(self, command: str) -> Iterator[Included]:
        return map(self.resolve, _FILE_IN_AN_OPTION.findall(command))

    def resolve(self, written: str) -> Included:
        """The files that an include could mean, whatever the search path."""
        if written not in self._found:
            path = written.replace("\\", "/")
            ending = "/" + _UPWARDS.sub("", posixpath.normpath(path)).lower()
            namesakes = self._tree.by_name.get(name := base_name(path), [])
            # With no such path, the folder may be a symbolic link or a macro.
            self._found[written] = name, [file for file in namesakes if file.lower().endswith(ending)] or namesakes
        return self._found[written]
