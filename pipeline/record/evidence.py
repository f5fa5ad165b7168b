"""What a cell's build shows about its missing symbols, kept so that a merge can explain them with no source."""

from typing import Literal

from msgspec import Struct

from pipeline.record.findings import Location


class Compilation(Struct, array_like=True):
    file: str  # relative to the source tree; a generated one starts with `<build>/`
    output: str  # relative to the build folder
    defines: int | None = None  # an index into `Evidence.define_sets`; None if the command is unknown


class Site(Struct, kw_only=True, omit_defaults=True):
    """A place in the source that names a symbol."""

    location: Location
    origin: Location | None = None  # the CUDA line that hipify made it from
    name: str  # with the namespaces and classes around it; a reference has only those written
    arguments: str = ""  # of a template, as a call, a specialisation or an instantiation writes them
    text: str
    conditions: list[str] = []  # of each #if around it, outermost first, as they must hold to reach it
    is_call: bool = False
    is_local: bool = False  # static, inline or in an unnamed namespace
    added_by: str | None = None  # the patch or commit


class Listing(Struct, kw_only=True, omit_defaults=True):
    """A CMake command that names a source file, a pattern or variable that holds it, or its folder."""

    location: Location
    command: str
    conditions: list[str] = []  # of each if() around it


class ObjectDefinition(Struct, kw_only=True, omit_defaults=True):
    """An object's definition of the symbol, or of an overload or another instance of it."""

    symbol: str  # demangled
    file: str
    output: str
    linked_into: str | None = None
    hidden_by: Literal["dllexport", "visibility"] | None = None  # why the library `linked_into` does not export it
    left_out_of: list[str] = []  # the links that reference it, and include neither the object nor that library


class SymbolEvidence(Struct, kw_only=True, omit_defaults=True):
    references: list[Site] = []
    definitions: list[Site] = []
    declarations: list[Site] = []
    namesakes: list[Site] = []  # definitions in other namespaces
    specialisations: list[Site] = []  # definitions for other template arguments
    listings: dict[str, list[Listing]] = {}  # by defining file
    dependent_options: dict[str, str] = {}  # the condition of each cmake_dependent_option in the listings
    built: list[ObjectDefinition] = []
    needed_by: list[str] = []  # the sources of the objects that need it
    objects_read: list[str] = []  # the defining files whose objects were read
    removed_by: str | None = None  # the patch or commit that deleted a definition
    searched_all: bool = True  # False if too many files hold the word


class Evidence(Struct, kw_only=True):
    targets: list[str] = []
    options: dict[str, str] = {}  # the CMake cache, with CMAKE_SYSTEM_NAME, WIN32 and UNIX
    compiled: list[Compilation] = []  # empty if the build left no list
    define_sets: list[dict[str, str]] = []  # -D
    symbols: dict[str, SymbolEvidence] = {}  # by qualified name
