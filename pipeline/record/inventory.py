"""What a build leaves for a later preflight: each object's command, inputs and symbols, and each link's members."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from pipeline import keep_old_names
from pipeline.errors import BadInput

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT = 1
MAX_BYTES = 4 << 30  # unpacked

Name = TypeVar("Name")
Other = TypeVar("Other")


class ObjectSymbols(Struct, Generic[Name], kw_only=True, omit_defaults=True):
    """All that a linker and the audit ask of an object. Symbols are grouped by traits, as in `weak hidden data`."""

    format: Literal["elf", "coff"]
    defined: dict[str, list[Name]] = {}
    needed: dict[str, list[Name]] = {}
    directives: list[str] = []  # COFF's options for the linker
    kernels: dict[str, list[Name]] = {}  # by target

    def renamed(self, rename: Callable[[Name], Other]) -> "ObjectSymbols[Other]":
        defined, needed, kernels = (
            {group: list(map(rename, names)) for group, names in groups.items()}
            for groups in (self.defined, self.needed, self.kernels)
        )
        return ObjectSymbols(
            format=self.format, defined=defined, needed=needed, directives=self.directives, kernels=kernels
        )


class ObjectEntry(Struct, kw_only=True, omit_defaults=True):
    """Its numbers are places in `Inventory.names`."""

    command: str
    inputs: list[int]
    all_inputs_known: bool = True
    watched: list[int] = []  # names of files that matter to it and are not among its inputs, as with __has_include
    seconds: float = 0
    shape: ObjectSymbols[int] | None = None  # None: only the object itself will do, as with LTO


class Inventory(Struct, kw_only=True):
    """Paths start with the placeholder of their folder, as in `${src}/a.h`, unless they are the toolchain's."""

    format: int = FORMAT
    problem: str = ""  # why the build could not be listed
    key: str = ""  # of the build, in the cache
    toolchain: str = ""
    environment: str = ""  # a digest of the variables that compilers may have read
    names: list[str] = []
    digests: dict[str, str] = {}  # of inputs, and of other files that have the name of an input or a watched one
    objects: dict[str, ObjectEntry] = {}
    links: dict[str, list[str]] = {}

    def shape_of(self, output: str) -> ObjectSymbols[str] | None:
        entry = self.objects.get(output)
        return entry.shape.renamed(self.names.__getitem__) if entry and entry.shape else None


class _Header(Struct):
    format: int


def write_inventory(path: Path, inventory: Inventory) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        zstd.compress(msgspec.json.encode(inventory), options={zstd.CompressionParameter.checksum_flag: 1})
    )


def read_inventory(path: Path) -> Inventory:
    try:
        text = zstd.ZstdDecompressor().decompress(path.read_bytes(), MAX_BYTES)
        if msgspec.json.decode(text, type=_Header).format != FORMAT:
            return Inventory(problem="another release of rocm-pipeline wrote it")
        return msgspec.json.decode(text, type=Inventory)
    except (zstd.ZstdError, msgspec.DecodeError) as error:
        raise BadInput(f"the inventory is damaged: {error}", path) from error


keep_old_names(__name__)
