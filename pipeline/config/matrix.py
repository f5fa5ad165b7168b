"""The schema of a matrix."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from pipeline.config.pins import Patch, Source
from pipeline.config.schema import Model
from pipeline.config.suites import Release, Suite
from pipeline.config.values import (
    Bytes,
    LocalPath,
    Name,
    Scalar,
    Seconds,
    Selector,
    Settings,
    Variable,
    Word,
    Words,
    folded,
    names_one_of,
    one_or_many,
)
from pipeline.errors import BadInput

SYSTEMS = ("linux", "windows")
BACKENDS = ("rocm", "cuda", "cpu")
System = Annotated[Literal["linux", "windows"], BeforeValidator(folded)]
Backend = Annotated[Literal["rocm", "cuda", "cpu"], BeforeValidator(folded)]
RecipeName = Annotated[
    Literal["cmake", "torch-headers", "pytorch", "torch-extension", "triton", "wheel"], BeforeValidator(folded)
]
_BUILD_WHEELS = ("pytorch", "torch-extension", "triton")
WHEEL_RECIPES = (*_BUILD_WHEELS, "wheel")
# Only these files of an existing wheel are unpacked. The wheel itself is what gets installed.
WHEEL_METADATA = ["*.dist-info/**"]


def wheel_project(source: Source) -> str | None:
    """If the source is a wheel, the name of its project."""
    name = source.url or source.file or (source.path.name if source.path else "")
    found = re.search(r"([^/\\-]+)-[^/\\]*\.whl$", re.split("[?#]", name)[0])
    return found[1].lower() if found else None


def _local_version(value: str) -> str:
    if not re.fullmatch(r"\+?(?:[\w.-]|\$\{[\w.-]+\})*", value, re.ASCII):
        raise ValueError(f"'{value}' is not a local version of letters, digits and dots, such as rocm7.14.0")
    return value


def _version(value: str) -> str:
    if not re.fullmatch(r"N(\.N)*((a|b|rc)N)?(\.postN)?(\.devN)?".replace("N", "(0|[1-9][0-9]*)"), value):
        advice = "; what follows the '+' goes in 'local_version'" if "+" in value else ""
        raise ValueError(f"'{value}' is not a version such as 2.11.0, 2.11.0rc1 or 2.12.0.dev20260801{advice}")
    return value


Version = Annotated[Word, AfterValidator(_version)]
LocalVersion = Annotated[Word, AfterValidator(_local_version)]


class Rocm(Model):
    """AMD's pip packages (`index` and `version`), or an installed ROCm (`path`)."""

    index: Word | None = None
    version: Word | None = None
    path: Word | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if bool(self.path) == bool(self.index) or (self.index and not self.version):
            raise ValueError("give either 'index' and 'version', or 'path'")
        return self


class CompilerCache(Model):
    tool: Annotated[Literal["ccache", "sccache", "none"], BeforeValidator(folded)] = "ccache"
    env: Settings = Field({}, description="The tool's own settings, such as CCACHE_REMOTE_STORAGE.")
    pass_env: list[Variable] = Field([], description="Host variables that compile steps get, such as credentials.")
    network: bool = Field(False, description="Gives compile steps the network, for remote storage.")


class TestImage(Model):
    """Where a wheel's check and the suites run, if not in the builder's image."""

    __test__ = False

    dockerfile: LocalPath | None = None
    args: Settings = {}
    image: Word | None = None
    python: Word | None = Field(None, description="By default, the toolchain's.")
    env: Settings = {}
    path: Words = []

    @model_validator(mode="after")
    def _check_image(self) -> Self:
        if bool(self.dockerfile) == bool(self.image):
            raise ValueError("give either a 'dockerfile' or an 'image'")
        return self


class Limits(Model):
    """For each step in a container. The host executor enforces neither."""

    memory: Annotated[Bytes, Field(ge=64 * 2**20)] | None = Field(None, description="By default 90% of the engine's.")
    processes: int | None = Field(None, ge=32, le=2**22, description="Threads count too. By default at least 8,192.")


class Toolchain(Model):
    dockerfile: LocalPath | None = None
    args: Settings = {}
    image: Word | None = None
    registry: Word | None = Field(None, description="A repository from which the built image is pulled, if there.")
    push: bool = False
    executor: Annotated[Literal["docker", "host"], BeforeValidator(folded)] = "docker"
    builds_on: System = "linux"
    setup: Word | None = Field(None, description="For the host: a script whose environment steps get, or 'msvc'.")
    python: Word = "python3"
    system_packages: bool = Field(False, description="Virtual environments also see that Python's own packages.")
    rocm: Rocm | None = None
    env: Settings = {}
    path: Words = []
    versions: dict[Name, list[Scalar]] = Field({}, description="Commands whose output each run records.")
    compiler_cache: CompilerCache = CompilerCache()
    limits: Limits = Limits()
    test_image: TestImage | None = None

    @model_validator(mode="after")
    def _check_image(self) -> Self:
        if self.dockerfile and self.image:
            raise ValueError("give 'dockerfile' or 'image', not both")
        if self.executor == "docker" and not (self.dockerfile or self.image):
            raise ValueError("give a 'dockerfile' or an 'image', or set 'executor: host'")
        if self.test_image and not (self.dockerfile or self.image):
            raise ValueError("a 'test_image' needs a toolchain that has a 'dockerfile' or an 'image'")
        return self


class Axes(Model):
    """Every other key is an axis, and the cells are their product."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Words]

    exclude: list[Selector] = []
    include: list[dict[Name, Word]] = []

    @property
    def product(self) -> dict[str, list[str]]:
        return self.__pydantic_extra__


class CellRule(Model):
    """Settings for the cells that `when` selects. Later rules win."""

    when: Selector = {}
    toolchain: Annotated[Name, names_one_of("toolchains")] | None = None
    backend: Backend | None = None
    options: Settings = {}
    env: Settings = {}
    label: str | None = Field(None, description="Shown beside the cell wherever it is reported.")
    required: bool | None = None
    release: bool | None = Field(None, description="If false, `release` leaves its artifacts out.")
    runner: Words | None = Field(None, description="Labels of the GitHub Actions runner that builds it.")
    test_runner: Words | None = Field(None, description="Labels of the runner that tests it.")


def _platform_tag(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"manylinux(1|2010|2014|_\d+_\d+)(_\w+)?", folded(value)):
        return folded(value)
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"'{value}' is not true, false or a tag such as manylinux_2_28") from None


class Expect(Model):
    """What the audit must find in the artifacts."""

    targets: bool = Field(True, description="Device code for every target of the cell.")
    kernels: Words = Field([], description="Globs on the names of kernels that every target must have.")
    libraries: bool = Field(False, description="Each needed library is shipped, the system's or a dependency's.")
    run_paths: bool = Field(False, description="No run path leads into the machine that built the file.")
    platform_tag: Annotated[bool | str, BeforeValidator(_platform_tag)] = Field(
        False, description="No file needs a newer glibc or libstdc++ than its wheel's tag, or this tag, promises."
    )
    preloads: Words = Field([], description="Globs on libraries that are loaded first, with RTLD_GLOBAL.")


class KernelLimits(Model):
    """How far a kernel may move from the baseline's."""

    kernels: Words = ["*"]
    vgprs_increase: int | None = Field(None, ge=0)
    sgprs_increase: int | None = Field(None, ge=0)
    scratch_bytes_increase: int | None = Field(None, ge=0)
    spills_increase: int | None = Field(None, ge=0)
    code_percent_increase: float | None = Field(None, ge=0)
    occupancy_decrease: int | None = Field(None, ge=0)
    removed: bool = Field(True, description="Whether a kernel may disappear.")


class Override(Model):
    """`options` and `env` add to the component's; the other keys replace them."""

    when: Selector
    source: Source | None = None
    options: Settings = {}
    env: Settings = {}
    expect: Expect | None = None
    version: Version | None = None


class RecordedPin(Override):
    """What `pinned_by` resolved to in the run that `--from` names. It is no part of the matrix's inputs."""


class Component(Model):
    recipe: RecipeName
    source: Source
    only: Words = Field([], description="Globs: the part of the source to keep.")
    when: Selector = {}
    on_request: bool = Field(False, description="Built only if --component names it, or something that needs it.")
    one_build: bool = Field(False, description="Cells that differ only in their GPU share one build for all.")
    needs: Annotated[list[Annotated[Name, names_one_of("components")]], BeforeValidator(one_or_many)] = []
    queue: LocalPath | None = Field(None, description="A file of patches, applied before those under 'patches'.")
    patches: list[Patch] = []
    options: Settings = {}
    env: Settings = {}
    network: bool = Field(False, description="Gives compile steps the network.")
    pass_env: list[Variable] = []
    timeout: Seconds = Field(6 * 3600, description="For each step.")
    memory_per_job: Bytes = 2 * 2**30
    expect: Expect = Expect()
    kernel_limits: list[KernelLimits] = []
    overrides: list[Override] = []
    version: Version | None = Field(None, description="Before a wheel's '+'; by default the project's own.")
    local_version: LocalVersion | None = Field(None, description="After a wheel's '+'; by default as git1a2b.rocm7.2.")
    requirements: Words = Field([], description="Arguments for pip, wherever the wheel is built, checked or tested.")
    build_requirements: Words = Field([], description="Arguments for pip, only where it is built.")
    setup_args: Words = Field([], description="For a torch extension: further arguments of its setup.py.")
    require_torch: bool = Field(False, description="A torch extension requires the exact torch it was built against.")
    imports: Words = Field([], description="What the check imports; by default the wheel's top-level modules.")

    @property
    def pinned_by(self) -> set[str]:
        """The components that pin this one, in any cell."""
        sources = [self.source, *(override.source for override in self.overrides)]
        return {source.pinned_by for source in sources if source and source.pinned_by}

    @model_validator(mode="after")
    def _check_keys_of_recipe(self) -> Self:
        if (self.version or any(each.version for each in self.overrides)) and self.recipe not in _BUILD_WHEELS:
            raise ValueError(f"'version' is for a recipe that builds a wheel, and '{self.recipe}' builds none")
        for key in ("setup_args", "require_torch"):
            if getattr(self, key) and self.recipe != "torch-extension":
                raise ValueError(f"'{key}' is for the recipe 'torch-extension', not '{self.recipe}'")
        if "" in self.setup_args:
            raise ValueError("an argument in 'setup_args' is empty")
        return self

    @model_validator(mode="after")
    def _check_wheel(self) -> Self:
        sources = [self.source, *(override.source for override in self.overrides if override.source)]
        if self.recipe != "wheel":
            if self.recipe in WHEEL_RECIPES and any(map(wheel_project, sources)):
                raise ValueError(f"the recipe '{self.recipe}' builds from source; an existing wheel takes 'wheel'")
            return self
        if not all(map(wheel_project, sources)):
            raise ValueError("the recipe 'wheel' needs a .whl file as its source")
        if self.patches:
            raise ValueError("an existing wheel cannot be patched")
        return self.model_copy(update={"only": WHEEL_METADATA})


class Matrix(Model):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    name: Name
    include: Annotated[list[LocalPath], BeforeValidator(one_or_many)] = Field(
        [], description="Files that hold more toolchains, components or suites."
    )
    baseline: Annotated[Literal["none", "unpatched"], BeforeValidator(folded)] = "none"
    hint: str | None = Field(None, description="The last line that a build prints.")
    families: dict[Name, Words] = Field({}, description="GPU families beyond the shipped ones.")
    toolchains: dict[Name, Toolchain] = Field(min_length=1)
    matrix: Axes
    cells: list[CellRule] = []
    components: dict[Name, Component] = Field(min_length=1)
    suites: dict[Name, Suite] = {}
    release: Release = Release()
    rules: list[LocalPath] = Field([], description="Files of further rules for reading logs.")
    trusted_owners: Words = ["ROCm", "pytorch"]

    @model_validator(mode="after")
    def _check_pinned_by(self) -> Self:
        for name, component in self.components.items():
            for torch in component.pinned_by & self.components.keys():
                if self.components[torch].pinned_by:
                    raise ValueError(f"{name} cannot be 'pinned_by' {torch}, which has no pin of its own")
        return self

    def with_component(self, name: str, **changes: Any) -> Self:
        changed = self.components[name].model_copy(update=changes)
        components = {**self.components, name: changed}
        if changed.recipe in WHEEL_RECIPES and wheel_project(changed.source):
            if changed.recipe == "wheel" and changed.patches:
                raise BadInput(f"{name} is an existing wheel, which cannot be patched")
            components = _with_existing_wheel(components, name)
        return self.model_copy(update={"components": components})


def _with_existing_wheel(components: dict[str, Component], name: str) -> dict[str, Component]:
    """Makes the component use a wheel. A torch wheel then depends only on a Triton that is also a wheel."""
    overrides = [override.model_copy(update={"version": None}) for override in components[name].overrides]
    unused: dict[str, Any] = {"patches": [], "version": None, "setup_args": [], "overrides": overrides}
    components[name] = components[name].model_copy(update={"recipe": "wheel", "only": WHEEL_METADATA, **unused})
    projects = {key: wheel_project(part.source) for key, part in components.items() if part.recipe == "wheel"}
    tritons = [key for key, project in projects.items() if "triton" in (project or "")]
    torches = [key for key, project in projects.items() if project == "torch"]
    return components | {key: components[key].model_copy(update={"needs": tritons}) for key in torches}
