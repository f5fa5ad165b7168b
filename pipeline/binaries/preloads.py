"""The libraries that a package's Python code loads itself. The code is read, never run."""

import ast
import fnmatch
import posixpath
import re
import warnings
from dataclasses import dataclass, field

from pipeline.binaries.providers import family_of

MAX_SOURCE_BYTES = 4 << 20
_LOADERS = ("CDLL", "PyDLL", "LoadLibrary", "load_library", "dlopen")
_ROCM_LOADERS = ("initialize_process", "preload_libraries")  # of rocm_sdk, which loads with RTLD_GLOBAL
_MAY_LOAD = re.compile("|".join(_LOADERS + _ROCM_LOADERS).encode())
_COMPUTED = "\0"  # stands for a part of a string that is known only at run time
_TESTS = re.compile(r"(^|/)(tests?|testing)/")


@dataclass
class Preloads:
    """A module that calls a loader is taken to load each library that its strings, or its `__init__.py`'s, name."""

    patterns: dict[str, bool] = field(default_factory=dict)  # globs on file names; True stands for RTLD_GLOBAL
    outside: list[str] = field(default_factory=list)  # globs on other packages' libraries; all are global
    _inits: dict[str, bytes] = field(default_factory=dict)
    _loading_folders: dict[str, bool] = field(default_factory=dict)

    def read(self, path: str, source: bytes) -> None:
        """`path` is relative to the package's root."""
        folder, name = posixpath.split(path)
        if _TESTS.search(path):
            return
        if name == "__init__.py":
            self._inits[folder] = source
        nodes = _nodes(source) if _MAY_LOAD.search(source) else []
        calls = [(_last_name(node.func), node) for node in nodes if isinstance(node, ast.Call)]
        if any(called in _ROCM_LOADERS for called, _ in calls):
            self.outside += [f"lib{word}.so*" for word in _words(nodes) if family_of(f"lib{word}.so")]
        if any(called in _LOADERS for called, _ in calls):
            is_global = any(_last_name(node) == "RTLD_GLOBAL" for node in nodes)
            self._loading_folders[folder] = is_global or self._loading_folders.get(folder, False)
            suffixes = [word for called, call in calls if called == "endswith" for word in _words(list(ast.walk(call)))]
            self._add([*_words(nodes), *(f"*{suffix}" for suffix in suffixes)], is_global)

    def finish(self) -> None:
        """An `__init__.py` often names the libraries, and leaves the call to a module beside it."""
        for folder, is_global in self._loading_folders.items():
            self._add(_words(_nodes(self._inits.get(folder, b""))), is_global)
        self._inits.clear()

    def mode(self, file_name: str) -> bool | None:
        """True if the file is loaded with RTLD_GLOBAL, False if without, and None if it is not preloaded."""
        return max((mode for glob, mode in self.patterns.items() if fnmatch.fnmatchcase(file_name, glob)), default=None)

    def _add(self, words: list[str], is_global: bool) -> None:
        names = list(map(posixpath.basename, words))
        prefixes = ("", "lib") if any(name.startswith(f"lib{_COMPUTED}") for name in names) else ("",)
        for name in names:
            if _COMPUTED in name:  # only a distinctive prefix, as in f"libtorio_ffmpeg{version}", names a library
                globs = [name.replace(_COMPUTED, "*") + "*"] if re.match(r"lib\w{3}", name) else []
            elif ".so" in name or (name.startswith("lib") and "*" in name):
                globs = [name, f"{name}.*"]
            else:  # the code adds the suffix, and perhaps the prefix
                globs = [f"{prefix}{name}.*so*" for prefix in prefixes if re.fullmatch(r"\w[\w.+-]*", name)]
            for glob in globs:
                self.patterns[glob] = is_global or self.patterns.get(glob, False)


def _nodes(source: bytes) -> list[ast.AST]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the parser reports deep nesting as MemoryError
        return []


def _last_name(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def _words(nodes: list[ast.AST]) -> list[str]:
    """The strings that could be file names."""
    return [text for text in map(_text, nodes) if text != _COMPUTED and re.fullmatch(r"\S{1,255}", text)]


def _text(node: ast.AST) -> str:
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and isinstance(node.left, ast.Constant):
        return _text(node.left) + _COMPUTED
    is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return re.sub(r"%s|\{\w*\}", _COMPUTED, str(getattr(node, "value", ""))) if is_string else _COMPUTED
