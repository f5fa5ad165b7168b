"""Sources and patches, as a matrix pins them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from pipeline.config.document import Placed
from pipeline.config.schema import Model, context_of
from pipeline.config.values import Allowance, LocalPath, Name, Selector, Sha256, Word, Words, folded, names_one_of

FULL_COMMIT = re.compile(r"[0-9a-fA-F]{40}")


def _full_commit(value: str, info: ValidationInfo) -> str:
    if FULL_COMMIT.fullmatch(value):
        return value.lower()
    if context_of(info).check_pins:
        raise ValueError(f"'{value}' is not a full commit id of 40 hex digits; a branch to follow goes in 'branch'")
    return value


def _not_an_option(value: str) -> str:
    if not value or value.startswith("-") or re.search(r"[\x00-\x1f]", value):
        raise ValueError(f"{value!r} is empty, starts with '-' or holds a control character")
    return value


def _beside_its_file(value: object) -> object:
    if isinstance(value, str) and isinstance(value, Placed) and value.startswith(("./", "../")):
        return str((value.file.parent / value).resolve())
    return value


GitWord = Annotated[Word, AfterValidator(_not_an_option)]
Address = Annotated[GitWord, BeforeValidator(_beside_its_file)]
Commit = Annotated[Word, AfterValidator(_full_commit)]


class Source(Model):
    """One of: `repository` and `commit`; `url` and `sha256`; `pypi`, `file` and `sha256`; `path`; `pinned_by`."""

    repository: Address | None = None
    commit: Commit | None = None
    branch: GitWord | None = Field(None, description="Only what `pins update` follows.")
    pinned_by: Annotated[Name, names_one_of("components")] | None = Field(
        None, description="The component whose related_commits or ci_commit_pins name this one's commit."
    )
    url: Address | None = None
    pypi: Name | None = None
    file: Word | None = None
    sha256: Sha256 | None = None
    path: LocalPath | None = Field(None, description="A folder, archive or wheel on this machine; never written to.")
    tree: Commit | None = Field(None, description="The git tree id that the content must have.")
    submodules: bool = True
    allow: Allowance | None = Field(None, description="Lets a repository outside the trusted owners pass.")

    @model_validator(mode="after")
    def _check_kind(self, info: ValidationInfo) -> Self:
        if self.pinned_by:
            for key in ("commit", "branch", "url", "pypi", "file", "sha256", "path"):
                if getattr(self, key):
                    raise ValueError(
                        f"'{key}' cannot stand beside 'pinned_by', since {self.pinned_by} names the commit"
                    )
            return self
        needs = {"repository": ["commit"], "url": ["sha256"], "pypi": ["file", "sha256"], "path": []}
        kinds = [kind for kind in needs if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("give exactly one of 'repository', 'url', 'pypi' and 'path', or 'pinned_by'")
        missing = [key for key in needs[kinds[0]] if not getattr(self, key)]
        if missing and context_of(info).check_pins:
            raise ValueError(f"a '{kinds[0]}' source needs '{missing[0]}'")
        return self


class TriedSource(Source):
    """What `--source` puts in a pin's place."""

    ref: str | None = None
    replaces: str | None = None  # the pinned repository, which has the commit that a wheel names


class DependentSource(Source):
    """A `pinned_by` source as a cell has it. Its `commit` is None until `sources.pinned_by` has read torch."""

    component: str
    torch: Source

    @staticmethod
    def of(source: Source, component: str, torch: Source) -> "DependentSource":
        fields: dict[str, Any] = dict(source) | {"component": component, "torch": torch}
        return DependentSource.model_construct(**fields)


class Promises(Model):
    tests: Words = Field([], description="Globs on the ids of tests that start passing.")
    symbols: Words = Field([], description="Qualified names that start linking.")
    when: Selector = {}


class Patch(Model):
    """One of: `file` and `sha256`; `pick`; `revert`; `pull_request`."""

    name: Name
    file: LocalPath | None = None
    sha256: Sha256 | None = None
    pick: Commit | None = None
    revert: Commit | None = None
    pull_request: int | None = Field(None, gt=0, description="Alone, it is the change; else it names the same one.")
    repository: Address | None = Field(None, description="Where the commit or pull request is, if not in the source's.")
    submodule: Word | None = Field(None, description="The folder that the patch's paths are relative to.")
    stage: Annotated[Literal["before-hipify", "after-hipify"], BeforeValidator(folded)] = "before-hipify"
    when: Selector = {}
    upstream: Word | None = Field(None, description="A link to the change or report upstream.")
    remove_when: str | None = None
    promises: Promises | None = None

    @model_validator(mode="after")
    def _check_kind(self, info: ValidationInfo) -> Self:
        kinds = [kind for kind in (self.file, self.pick, self.revert) if kind]
        if len(kinds) > 1 or not (kinds or self.pull_request):
            raise ValueError("give exactly one of 'file', 'pick' and 'revert', or only 'pull_request'")
        if self.file and not self.sha256 and context_of(info).check_pins:
            raise ValueError("a patch file needs its 'sha256'; 'rocm-pipeline patches refresh' writes it")
        return self


class TriedPatch(Patch):
    """What `--pick` or `--revert` adds to a queue."""


class Queue(Model):
    format: Annotated[int, Field(ge=1, le=1)] = 1
    patches: list[Patch] = []
