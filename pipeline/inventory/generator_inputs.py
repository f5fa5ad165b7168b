"""What a generator could read. Its DEPENDS are seldom complete, so this also reads its command, scripts and tools."""

import os
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from pipeline.inventory.files import CODE
from pipeline.inventory.ninja import Edge, closure
from pipeline.inventory.tree import BuildTree, base_name, is_installed
from pipeline.record.inventory import Inventory, StepEntry
from pipeline.store.digests import digest

_SHELLS = (".sh", ".bash", ".bat", ".cmd", ".ps1", ".cmake")
_SCRIPTS = (*_SHELLS, ".py", ".pl", ".pm", ".awk", ".rb", ".js", ".lua")
_NOT_DATA = (*CODE, "/CMakeLists.txt", ".md", ".rst", "/README", "/README.txt", "/LICENSE")
_WORD = re.compile(r"[\w.+-]+")
_COMMENT = re.compile(r"^[ \t]*#(?!!).*", re.MULTILINE)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*include.*", re.MULTILINE)
_INCLUDE = re.compile(r'#\s*include\s*\\?[<"][^>"\n]*[>"]')
# An `#include` with no plain path after it is a pattern: the program looks for includes, and does not just print them.
_FINDS_INCLUDES = re.compile(
    r'#[\\s*+\[\] t]*include(?! ?\\?[<"](?:[\w/$%-]|\.\w|\{[^{}\n]*\})+\\?[>"])|include(?:\\s|\[)'
)
_LITERAL = re.compile(r'"((?:\\.|[^"\\\n])*)"')
_IMPORT = re.compile(
    r"""(?:(?:^|[;:"'])[ \t]*(?:from\s+([\w.]+)\s+)?import|(?<!\S)-m)\s+(\([^)]*\)|(?:[\w., *]|\\\n)+)""", re.MULTILINE
)
_ALIAS = re.compile(r"\sas\s+\w+")
_RUNS_PYTHON = re.compile(r"\b(?:exec\s*\(|runpy|importlib)")
_GLOB = re.compile(r"\*(\.\w+)")
_COMPUTED_NAME = re.compile(r"""(?:["'})]|[%$]\w+)(\.\w+)(?=["'\s]|$)""")
_COMPILER = re.compile(r"(?<![\w.])(?:[gc]\+\+|g?cc|clang|hipcc|nvcc|CC|CXX|cpp|cl\.exe)(?!\w)")
# With any of these, a generator may read files that it never names.
_LISTS_FILES = re.compile(
    r"\b(?:listdir|scandir|iterdir|os\.walk|\.walk|copytree|opendir|readdir|iter_modules|walk_packages|urlopen)\b"
    r"|\b(?:[ri]?glob\s*\(|GLOB(?:_RECURSE)?\s)(?!.*\*\.\w)|\bcopy_directory|(?i:\bfile\s*\(\s*(?:COPY|DOWNLOAD)\s)"
)
_STARTS_PROGRAMS = re.compile(r"""\bsubprocess\b|\b(?:system|popen)\s*[("'$]|\bos\.(?:exec|spawn)""")
_READS_FOLDERS = re.compile(
    r"""(?:^|[\s/\\"'`(;&|=])(?:find|ls|g?make|ninja|meson|cargo|pip3?|git|curl|wget|rsync|tar|zip|"""
    r"""(?:cp|grep) -\w*[raR]\w*|--build|-G\w*)(?:\.exe)?["']?[\s,]|\bGIT_EXECUTABLE\b"""
)
_WILDCARD = re.compile(r"[\s/\w]\*(?!\.\w)|[/\w]\?")
_LISTING_SYMBOL = re.compile(
    r"(?:(?:fd)?opendir|scandir|glob|n?ftw|fts_open|system|popen)(?:64)?$|.*FindFirstFile|.*directory_iter"
)


@dataclass
class _Reads:
    """What one text refers to."""

    followed: set[str] = field(default_factory=set)  # files whose own text may name more
    files: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    suffixes: set[str] = field(default_factory=set)  # of names that it computes, as in f"{name}.h"
    included: set[str] = field(default_factory=set)  # code that other code names
    follows_includes: bool = False
    anything: bool = False

    def add(self, other: "_Reads") -> None:
        self.followed |= other.followed
        self.files |= other.files
        self.words |= other.words
        self.suffixes |= other.suffixes
        self.included |= other.included
        self.follows_includes |= other.follows_includes
        self.anything |= other.anything


class Fingerprints:
    """A digest of all that a step could read, apart from what other steps make. Empty if that cannot be bounded."""

    def __init__(self, tree: BuildTree, inventory: Inventory, configured: Iterable[str]) -> None:
        """`configured` are the files that were there before anything was built."""
        self._tree, self._inventory, graph = tree, inventory, tree.graph
        self._files = {name for name in configured if "/__pycache__/" not in name} - tree.outputs
        built = ("${build}/", f"{tree.name('.')}/")
        self._own = [name for name in self._files if not (name.startswith(built) or is_installed(name))]
        self._data: dict[str, list[str]] = defaultdict(list)  # by folder: files that are neither code nor prose
        for name in (name for name in self._own if not name.endswith(_NOT_DATA)):
            self._data[name.rpartition("/")[0]].append(name)
        self._by_word: dict[str, list[str]] = defaultdict(list)
        for name in self._files:
            self._by_word[_key(name)].append(name)
        self._declared = {tree.name(path) for edge in graph.edges if edge.is_custom for path in edge.inputs}
        self._in_file, self._in_object = cache(self._scan_file), cache(self._scan_object)
        self._ending = cache(self._find)

    def of(self, edge: Edge, step: StepEntry) -> str:
        tree = self._tree
        named = tree.named_by(edge)
        files = {*map(tree.name, edge.inputs), *named, *step.listed} - tree.outputs - set(step.logs)
        variables = {}
        if edge.generates:
            reads = self._reads(edge, files)
            if reads.anything:
                return ""
            files |= reads.followed | reads.files
            variables = {name: value for name, value in tree.variables.items() if name in reads.words}
        made = sorted(tree.name(maker.output) for maker in tree.graph.makers(edge.inputs))
        digests = {name: tree.digest(name) for name in files}
        programs = [name for name in named if name in files and (file := tree.file(name)) and os.access(file, os.X_OK)]
        contents = ascii((sorted(digests.items()), programs))
        return digest(tree.command(edge), tree.environment, variables, made, contents)[:24]

    def _reads(self, edge: Edge, declared: Collection[str]) -> _Reads:
        tree = self._tree
        # A project may declare a whole Python package. Only the modules that are imported can read anything.
        parts = [self._scan(edge.command, "", is_shell=True), _Reads({n for n in declared if not n.endswith(".py")})]
        parts += (tools := list(map(self._in_object, self._tool_objects(edge))))
        has_script = any(name.endswith(_SCRIPTS) and not tree.is_outside(name) for name in parts[0].followed)
        total = _Reads(follows_includes=not (tools or has_script))  # what a toolchain's program does is not known
        for part in parts:
            new = part.followed - total.followed
            total.add(part)
            parts += (self._in_file(name) for name in new if not (name.startswith("/usr/") or is_installed(name)))
            if total.follows_includes and total.included:
                parts.append(_Reads(total.included))
                total.included = set()
            if total.anything:
                return total
        # A computed name of a source or header is taken for an output, unless its stem is written somewhere.
        for suffix in total.suffixes:
            names = ((name, name.rpartition("/")[2].removesuffix(suffix)) for name in self._ending(suffix))
            total.files.update(name for name, stem in names if stem in total.words or not name.endswith(_NOT_DATA))
        beside = {posixpath.dirname(name) for name in total.followed if name.startswith("${src}")}
        below = tuple(f"{folder}/" for folder in tree.folders_named_by(edge))
        data = (
            name for at, names in self._data.items() if at in beside or f"{at}/".startswith(below) for name in names
        )
        total.files.update(name for name in data if name not in self._declared)
        return total

    def _tool_objects(self, edge: Edge) -> Iterator[str]:
        graph = self._tree.graph
        named = [one for one in graph.links if base_name(one.output) in edge.command.lower()]
        for part in closure([edge, *named], lambda one: () if one.is_object else graph.makers(one.inputs)):
            if part.is_object:
                yield self._tree.name(part.output)

    def _scan_object(self, name: str) -> _Reads:
        """A compiled tool names files in its string literals, and its symbols show whether it lists folders."""
        entry, shape = self._inventory.objects.get(name), self._inventory.shape_of(name)
        if entry is None or shape is None:
            return _Reads(anything=True)
        sources = [
            file for file in map(self._inventory.names.__getitem__, entry.inputs) if not self._tree.is_outside(file)
        ]
        reads = _Reads(anything=any(_LISTING_SYMBOL.match(one) for group in shape.needed.values() for one in group))
        for part in (self._named(entry.command.partition(" -o ")[0]), *(self._in_file(f'"{file}') for file in sources)):
            reads.add(part)
        reads.followed.difference_update(sources)
        return reads

    def _scan_file(self, name: str) -> _Reads:
        """A name that starts with a quote stands for the string literals of that file."""
        content = self._tree.read(name.removeprefix('"')) or b""
        text = "" if b"\0" in content else content.decode(errors="replace")
        if name.startswith('"'):
            literals = " ".join(f'"{one}"' for one in _LITERAL.findall(_DIRECTIVE.sub("", text)))
            reads = self._named(_INCLUDE.sub("", literals))
            reads.follows_includes = bool(_FINDS_INCLUDES.search(literals))
            return reads
        if name.endswith(_SCRIPTS) or text.startswith("#!"):
            is_shell = name.endswith(_SHELLS) or bool(re.match(r"#!.*sh\b", text))
            return self._scan(_COMMENT.sub("", text), name, is_shell=is_shell)
        reads = self._named(_COMMENT.sub("", text) if name.endswith((".yaml", ".yml", ".toml")) else text)
        if name.endswith(CODE):
            reads.included = {one for one in reads.followed if one.endswith(CODE)}
            reads.followed -= reads.included
        reads.anything = content.startswith((b"\x7fELF", b"MZ")) and name.startswith(("${src}", "${build}"))
        return reads

    def _scan(self, text: str, script: str, *, is_shell: bool) -> _Reads:
        """Of a command or a script. An `#include` there is output, unless a compiler is run."""
        runs = is_shell or _STARTS_PROGRAMS.search(text)
        compiles = bool(runs and _COMPILER.search(text))
        code = text if compiles else _INCLUDE.sub("", text)
        reads = self._named(code, runs_scripts=bool(runs or _RUNS_PYTHON.search(text)))
        reads.follows_includes = compiles or bool(_FINDS_INCLUDES.search(text))
        reads.anything = bool(
            _LISTS_FILES.search(text) or (runs and _READS_FOLDERS.search(text)) or (is_shell and _WILDCARD.search(text))
        )
        reads.followed.update(self._imported(text, script))
        if "importlib" in text or "__import__" in text:
            reads.files |= self._ending(".py")
        if script.endswith(".cmake"):
            reads.followed.update(name for word in reads.words for name in self._by_word.get(_key(f"{word}.cmake"), ()))
        return reads

    def _named(self, text: str, *, runs_scripts: bool = False) -> _Reads:
        """A script that is only mentioned counts as a file, but what it would read does not."""
        words = set(_WORD.findall(text))
        followed = {name for word in words for name in self._by_word.get(_key(word), ())}
        files = {name for suffix in set(_GLOB.findall(text)) for name in self._ending(suffix)}
        if not runs_scripts:
            files |= (scripts := {name for name in followed if name.endswith(_SCRIPTS)})
            followed -= scripts
        return _Reads(followed, files, words, set(_COMPUTED_NAME.findall(text)))

    def _imported(self, text: str, script: str) -> Iterator[str]:
        for package, names in _IMPORT.findall(text):
            for name in re.findall(r"[\w.]+", _ALIAS.sub("", names)) or [""]:
                parts = f"{package}.{name}".replace(".", " ").split()
                is_local = package.startswith(".") or not parts or parts[0] in sys.stdlib_module_names
                folder = posixpath.normpath(script + "/.." * max(1, len(package) - len(package.lstrip("."))))
                for path in ("/".join(parts[:end]) for end in range(1, len(parts) + 1)):
                    for file in (f"/{path}.py", f"/{path}/__init__.py", f"/{path}/__main__.py"):
                        found = self._by_word.get(_key(file), ())
                        yield from (one for one in found if (one == folder + file if is_local else one.endswith(file)))

    def _find(self, suffix: str) -> set[str]:
        return {name for name in self._own if name.endswith(suffix)}


def _key(name: str) -> str:
    """The last word of a file's name. Case counts only without a suffix, or `build` would name every BUILD file."""
    word = "".join(_WORD.findall(name.rpartition("/")[2])[-1:])
    return word.lower() if "." in word else word
