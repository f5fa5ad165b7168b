"""What a build leaves for a later preflight: each object's command, inputs and symbols, and each link's members."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from pipeline import keep_old_names
from pipeline.errors import BadInput
from pipeline.files import write_atomically
from pipeline.zstd import zstd

FORMAT = 1
MAX_BYTES = 4 << 30  # unpacked

Name = TypeVar("Name")
Other = TypeVar("Other")


class ObjectSymbols(Struct, Generic[Name], kw_only=True, omit_defaults=True):
    """What the linker and the audit read of an object. Symbols are grouped by traits: `weak hidden data`."""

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
    """One object file. The integers are indexes into `Inventory.names`."""

    command: str
    inputs: list[int]
    all_inputs_known: bool = True
    watched: list[int] = []  # names of files that affect it without being inputs, as with __has_include
    seconds: float = 0
    shape: ObjectSymbols[int] | None = None  # None if no stub can replace the object, as with LTO


class StepEntry(Struct, kw_only=True, omit_defaults=True):
    """A generator, or a step that makes one of its tools."""

    fingerprint: str = ""  # of its command and inputs; empty for an object, or if its inputs are not known
    listed: list[str] = []  # the inputs that its depfile named
    logs: list[str] = []  # files outside the project that it names and wrote, which are no inputs
    kept: bool = False  # its outputs are in the archive beside the inventory
    wrote_side_files: bool = False  # it was running when one of `Inventory.side_files` was written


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
    steps: dict[str, StepEntry] = {}  # by first output
    side_files: list[str] = []  # what generators wrote and did not declare
    kept_files: str | None = None  # the digest of the archive; None in an inventory of an earlier release

    def shape_of(self, output: str) -> ObjectSymbols[str] | None:
        entry = self.objects.get(output)
        return entry.shape.renamed(self.names.__getitem__) if entry and entry.shape else None


class CompiledSymbols(Struct, kw_only=True):
    """Of the objects that a preflight's shard compiled."""

    format: int = FORMAT
    plan: str
    objects: dict[str, ObjectSymbols[str]]


class _Header(Struct):
    format: int


def write_inventory(path: Path, inventory: Inventory | CompiledSymbols) -> None:
    text = msgspec.json.encode(inventory)
    write_atomically(path, zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1}))


def read_inventory(path: Path) -> Inventory:
    return _read(path, Inventory) or Inventory(problem="another release of rocm-pipeline wrote it")


def read_compiled_symbols(path: Path) -> CompiledSymbols | None:
    return _read(path, CompiledSymbols)


def _read(path: Path, kind: type[Other]) -> Other | None:
    """Returns None if the inventory has another format."""
    try:
        text = zstd.ZstdDecompressor().decompress(path.read_bytes(), MAX_BYTES)
        is_known = msgspec.json.decode(text, type=_Header).format == FORMAT
        return msgspec.json.decode(text, type=kind) if is_known else None
    except (zstd.ZstdError, msgspec.DecodeError) as error:
        raise BadInput(f"the inventory is damaged: {error}", path) from error


keep_old_names(__name__)
