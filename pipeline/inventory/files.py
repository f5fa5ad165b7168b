"""A workspace's files, by names and with contents that mean the same on every machine."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pipeline.executors.base import Executor
from pipeline.inventory.ninja import tidy
from pipeline.recipes.job import Job
from pipeline.redaction import SHORTEST_SECRET, known_secrets

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".m", ".mm", ".s", ".S", ".asm")
CODE = (*SOURCES, ".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inl", ".ipp", ".tpp", ".tcc")
# What may follow a folder's path in a binary without tying it there: the rest of a `__FILE__`.
_SOURCE_PATH = rb"[^\0]*(?:%b)\0" % b"|".join(re.escape(suffix).encode() for suffix in CODE)


class Files:
    """A name is a path that starts with its folder's placeholder, as `${src}/a.h` does, or else the toolchain's."""

    def __init__(self, executor: Executor, job: Job) -> None:
        self._isolated = executor.isolated
        self._folders = {f"${{{name}}}": folder.path for name, folder in job.folders.items()}
        self._seen = {f"${{{name}}}": tidy(executor.locate(name, folder)) for name, folder in job.folders.items()}
        passed = {name: os.environ.get(name) for name in job.component.pass_env}
        self._passed = {f"${{env.{name}}}": one for name, one in passed.items() if one and len(one) >= SHORTEST_SECRET}
        self._digests: dict[str, str] = {}

    @staticmethod
    def is_outside(name: str) -> bool:
        """Whether it lies in none of the job's folders."""
        return not name.startswith("${") or name.startswith("${env.")

    def file(self, name: str) -> Path | None:
        return Path(path) if (path := self._path(name)) else None

    def _path(self, name: str) -> str | None:
        """None for a file of the image, which the image's id already covers."""
        mark, _, rest = name.partition("/")
        if mark in self._folders:
            return f"{self._folders[mark]}/{rest}"
        for mark, value in self._passed.items():
            name = name.replace(mark, value)
        return None if self._isolated else name

    def read(self, name: str) -> bytes | None:
        if (path := self._path(name)) and os.path.isfile(path):  # noqa: PTH113 (pathlib is too slow here)
            with suppress(PermissionError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
                return file.readall()
        return None

    def digest(self, name: str) -> str:
        """Empty for a file that is not there."""
        if name not in self._digests:
            content = self.read(name)
            self._digests[name] = "" if content is None else hashlib.sha256(self._marked(content)).hexdigest()[:24]
        return self._digests[name]

    def outside_digests(self, paths: Iterable[str], known: Collection[str]) -> dict[str, str]:
        """The digests of these host files, by name, except for the `known` names."""
        names = (self._without_passed_values(path) for path in paths if not path.endswith("/"))
        return {name: self.digest(name) for name in names if name not in known}

    def portable_content(self, name: str) -> bytes | None:
        """The content for `restore` in another workspace. None if it would not work there, or holds a secret."""
        content = self.read(name)
        if content is None or known_secrets().spans(content):
            return None
        if b"\0" not in content:
            marked = self._marked(content)
            return marked if self._unmarked(marked) == content else None
        tied = (re.escape(seen.encode()) + b"(?!%b)" % _SOURCE_PATH for seen, _ in self._spellings)
        return None if any(re.search(pattern, content) for pattern in tied) else content

    def restore(self, name: str, content: bytes, mode: int) -> None:
        if file := self.file(name):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            file.write_bytes(content if b"\0" in content else self._unmarked(content))
            file.chmod(mode)

    def _without_passed_values(self, text: str) -> str:
        for mark, value in self._passed.items():
            text = text.replace(value, mark)
        return text

    def _marked(self, content: bytes) -> bytes:
        """Generated files, such as unity sources, hold the folders' paths."""
        for seen, mark in self._spellings:
            content = content.replace(seen.encode(), mark.encode())
        return content

    def _unmarked(self, content: bytes) -> bytes:
        for mark, seen in () if self._isolated else self._seen.items():
            content = content.replace(mark.encode(), seen.encode())
        return content

    @cached_property
    def _spellings(self) -> list[tuple[str, str]]:
        """A container's paths are the same everywhere already."""
        pairs = {} if self._isolated else {seen: mark for mark, seen in self._seen.items()}
        pairs |= {seen.replace("/", "\\"): mark for seen, mark in pairs.items() if re.match(r"\w:", seen)}
        return sorted(pairs.items(), key=lambda pair: -len(pair[0]))
