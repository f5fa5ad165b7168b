"""Other projects' skip lists, as this one's entries. A list is only ever parsed, never run."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.gpus import gpu_names
from pipeline.config.suites import Skip
from pipeline.errors import BadInput
from pipeline.suites.plugin.ids import Patterns, keyword_test
from pipeline.suites.results import brief

MAX_BYTES = 16 * 2**20
_Selector = dict[str, list[str]]
_SYSTEMS = {"linux": "linux", "win": "windows", "windows": "windows"}
_DISABLED_TEST = re.compile(r"(\S+) +\((?:__main__\.)?([\w.]+)\)")


@dataclass
class Imported:
    skips: list[Skip] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left out, and why


def import_skips(paths: Sequence[Path], known_tests: Sequence[str] | None = None) -> Imported:
    """With `known_tests`, each of TheRock's names becomes the ids that it deselects there, as a substring."""
    imported = Imported()
    for path in (file for given in paths for file in _files(given)):
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", path)
        if path.suffix.lower() == ".json":
            _from_disabled_tests(path, imported)
        else:
            _TheRockList(path, path.read_bytes(), imported, known_tests, {"backend": ["rocm"]}).read()
    imported.skips = list({(s.test, str(s.when), str(s.versions)): s for s in imported.skips}.values())
    return imported


def therock_skips(path: Path, content: bytes) -> list[Skip]:
    """Reads one list of a pinned repository. The path only names the list, and its version."""
    if len(content) > MAX_BYTES:
        raise BadInput(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB", path)
    imported = Imported()
    _TheRockList(path, content, imported, None, {}).read()
    return imported.skips


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := [*path.glob("generic.py"), *sorted(path.glob("pytorch_*.py"))]:
        return files
    raise BadInput("the folder has no generic.py and no pytorch_<version>.py", path)


def _from_disabled_tests(path: Path, imported: Imported) -> None:
    try:
        table = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"not valid JSON: {getattr(error, 'msg', error)}", path, getattr(error, "lineno", None)
        ) from error
    if not isinstance(table, dict):
        raise BadInput("PyTorch's list of disabled tests is an object, keyed by 'test_x (__main__.Class)'", path)
    elsewhere = 0
    for key, value in table.items():
        if not (isinstance(value, list) and len(value) in (2, 3) and isinstance(value[-1], list)):
            raise BadInput(f"'{key}' should have [issue, link, platforms] or [link, platforms]", path)
        if not (match := _DISABLED_TEST.fullmatch(key.strip())):
            imported.notes.append(f"{path}: left out '{key}', which is not of the form 'test_x (__main__.Class)'")
            continue
        selectors = _platforms([str(platform).strip().lower() for platform in value[-1]])
        reason = f"disabled in PyTorch's CI: {value[-2]}"
        imported.skips += [Skip(test=f"{match[2]}::{match[1]}", reason=reason, when=when) for when in selectors]
        elsewhere += not selectors
    if elsewhere:
        imported.notes.append(f"{path}: left out {elsewhere:,} disabled only on other platforms (mac, dynamo, ...)")


def _platforms(platforms: Sequence[str]) -> list[_Selector]:
    """A test is disabled on any of its platforms, or everywhere if it names none."""
    if not platforms:
        return [{}]
    systems = sorted({_SYSTEMS[platform] for platform in platforms if platform in _SYSTEMS})
    return [{"system": systems}] * bool(systems) + [{"backend": ["rocm"]}] * ("rocm" in platforms)


class _TheRockList:
    """`skip_tests = {section: {module: [name, ...]}}`, with reasons in the comments above the names.

    TheRock hands the names to pytest's `-k`, so each is a substring, and the module is only a label.
    """

    def __init__(
        self, path: Path, content: bytes, imported: Imported, known_tests: Sequence[str] | None, when: _Selector
    ) -> None:
        self._when = when
        self._path = path
        self._imported = imported
        self._known_tests = known_tests
        self._lines = re.split(r"\r\n|\r|\n", content.decode("utf-8-sig", "replace"))
        self._versions = re.findall(r"^pytorch_(\d+\.\d+)", path.name.lower())

    def read(self) -> None:
        try:
            module = ast.parse("\n".join(self._lines))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            message = f"not valid Python: {getattr(error, 'msg', error)}"
            raise BadInput(message, self._path, getattr(error, "lineno", None)) from error
        uses = [node for node in ast.walk(module) if isinstance(node, ast.Name) and node.id == "skip_tests"]
        for statement in module.body:
            match statement:
                case ast.Assign([ast.Name("skip_tests")], table) | ast.AnnAssign(ast.Name("skip_tests"), _, table):
                    if uses[1:] or table is None:
                        raise self._refuse(uses[-1], "'skip_tests' is changed by code, which is never run")
                    for section, modules in self._items(table):
                        self._section(section, modules, self._when)
                    return
        raise BadInput("it does not define 'skip_tests', as TheRock's lists do", self._path)

    def _refuse(self, node: ast.expr, message: str) -> BadInput:
        return BadInput(message, self._path, node.lineno)

    def _text(self, node: ast.expr) -> str:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.strip():
            return node.value.strip()
        raise self._refuse(node, "expected a name in quotes; the list is read as data, and never run")

    def _items(self, node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
        if not isinstance(node, ast.Dict):
            raise self._refuse(node, "expected a plain dictionary; the list is read as data, and never run")
        return ((self._text(key or value), value) for key, value in zip(node.keys, node.values, strict=True))

    def _section(self, section: str, modules: ast.expr, outer: _Selector) -> None:
        if (own := _section_selector(section.lower())) is None:
            self._note(modules, f"left out the section '{section}', which names no system or GPU")
            return
        for module, names in self._items(modules):
            if isinstance(names, ast.Dict):
                self._section(module, names, outer | own)
            elif isinstance(names, ast.List | ast.Set | ast.Tuple):
                self._names(names.elts, outer | own)
            else:
                raise self._refuse(names, "expected a plain list of names; the list is read as data, and never run")

    def _names(self, names: Sequence[ast.expr], when: _Selector) -> None:
        reason, last_line = "", 0
        for node in names:
            name = self._text(node)
            above = self._comment_above(node.lineno)
            reason = above or (reason if node.lineno <= last_line + 1 else "")
            beside = self._lines[node.lineno - 1].rpartition(name)[2].partition("#")[2].strip()
            said = brief(" ".join(filter(None, (reason, beside)))) or "no reason given"
            self._imported.skips += [
                Skip(test=test, reason=f"TheRock's {self._path.name}: {said}", when=when, versions=self._versions)
                for test in self._tests(name, node)
            ]
            last_line = node.lineno

    def _comment_above(self, line: int) -> str:
        comments: list[str] = []
        while line > 1 and (text := self._lines[line - 2].strip()).startswith("#"):
            comments.insert(0, text.strip("#- "))
            line -= 1
        return " ".join(filter(None, comments))

    def _tests(self, name: str, node: ast.expr) -> list[str]:
        try:
            keyword_test(name)
        except ValueError as error:
            raise self._refuse(node, str(error)) from error
        if self._known_tests is not None:
            if found := list(filter(Patterns([f"~{name}"]).selecting, self._known_tests)):
                return found
            self._note(node, f"'{name}' matches no test in the given results")
        return [f"~{name}"]

    def _note(self, node: ast.expr, text: str) -> None:
        self._imported.notes.append(f"{self._path}:{node.lineno}: {text}")


def _section_selector(section: str) -> _Selector | None:
    """A GPU's section is a family, or a part of a target's name."""
    if section == "common":
        return {}
    if section in _SYSTEMS:
        return {"system": [_SYSTEMS[section]]}
    if not section.startswith("gfx"):
        return None
    families: Mapping[str, Sequence[str]] = {name.lower(): targets for name, targets in gpu_names({}).items()}
    stem = section.partition("-")[0]
    return {"target": list(families.get(section, [stem.replace("x", "?").replace("gf?", "gfx") + "*"]))}
