"""The layout of a run's folder."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from pipeline.errors import BadInput
from pipeline.files import write_atomically
from pipeline.record.run import FORMAT, Run
from pipeline.redaction import mask_record

Value = TypeVar("Value")
_MOST_INDENTED_BYTES = 32 * 2**20  # larger JSON is not indented, since that triples the memory

RUN_PARTS = ("inputs", "cells", "sources", "baseline", "selected", "report.html", "report.md", "run.json")
# In the folder of a cell's component:
ARTIFACTS = "artifacts"
AUDIT = "audit.json"  # list[FileAudit]
EVIDENCE = "evidence.json"  # Evidence
INVENTORY = "inventory.json.zst"
KEPT_FILES = "inventory-files.tar.zst"  # generated files, tools and headers, for preflight
# In the folder of a cell:
TIMINGS = "timings.json.zst"  # Results, with the times from `--history` that balance its shards


def write_json(path: Path, value: object) -> None:
    """The file appears whole or not at all. A record is written with its secrets masked."""
    text = msgspec.json.encode(mask_record(value) if isinstance(value, msgspec.Struct | list) else value)
    write_atomically(path, msgspec.json.format(text, indent=1) + b"\n" if len(text) < _MOST_INDENTED_BYTES else text)


def read_json(path: Path, kind: type[Value]) -> Value:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput(f"the file is damaged or of another kind: {error}", path) from error


class _Header(msgspec.Struct):
    format: int


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def at(cls, path: Path) -> "RunFolder":
        """An existing run, named by its folder or its `run.json`."""
        folder = cls((path.parent if path.is_file() else path).resolve())
        if not folder.record.is_file():
            raise BadInput("not a run: it has no run.json", path)
        return folder

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def matrix(self) -> Path:
        """The matrix as it was built, with every file that it names beside it."""
        return self.path / "inputs" / "matrix.yaml"

    @property
    def tried(self) -> Path:
        """The components whose source in that matrix is from `--source`, each with its ref or null."""
        return self.path / "inputs" / "tried.json"

    @property
    def input_manifest(self) -> Path:
        return self.path / "inputs" / "manifest.json"

    @property
    def baseline(self) -> "RunFolder":
        return RunFolder(self.path / "baseline")

    def source_archive(self, tree: str) -> Path:
        return self._inside("sources", f"{tree}.tar.gz")

    def cell(self, cell_id: str) -> Path:
        return self._inside("cells", cell_id)

    def component(self, cell_id: str, name: str) -> Path:
        return self._inside("cells", cell_id, name)

    def file(self, cell_id: str, relative: str) -> Path:
        """A file that a cell's record names."""
        return self._inside("cells", cell_id, relative)

    def _inside(self, *parts: str) -> Path:
        """Refuses a path that leads out of the run, because a record may come from anywhere."""
        path = self.path.joinpath(*parts)
        # Path.resolve would raise on a link to itself.
        if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(self.path.resolve()):
            raise BadInput(f"the record names a path outside the run: {'/'.join(parts)}", self.record)
        return path

    def read(self) -> Run:
        if (found := read_json(self.record, _Header).format) > FORMAT:
            raise BadInput(f"the run has format {found}; this release reads up to {FORMAT}, so upgrade", self.record)
        return read_json(self.record, Run)

    def write(self, run: Run) -> None:
        write_json(self.record, run)


Opened = tuple[RunFolder, Run]
