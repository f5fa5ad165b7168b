"""What a component was built from."""

from typing import Literal

from msgspec import Struct


class SubmoduleRecord(Struct, frozen=True, order=True):
    path: str
    repository: str  # without credentials
    commit: str


class SourceRecord(Struct, kw_only=True):
    kind: Literal["git", "archive", "folder"]
    location: str  # a repository, URL, file name or folder, without credentials
    tree: str  # git's id of the content before any patch, submodules inlined
    commit: str | None = None
    ref: str | None = None  # what `--source URL#REF` named
    sha256: str | None = None
    uncommitted: bool = False  # a folder that differs from its commit
    overridden: bool = False  # by `--source`, and so not the matrix's pin
    pinned_by: str | None = None  # the component that named this commit
    empty_submodules: tuple[str, ...] = ()  # of a folder: those that are not checked out
    submodules: tuple[SubmoduleRecord, ...] | None = None  # at any depth; None if they are not known


class PatchRecord(Struct, kw_only=True):
    name: str
    state: Literal["applied", "already-there", "conflict"]
    stage: str = "before-hipify"
    sha256: str | None = None
    commit: str | None = None
    pull_request: int | None = None
    upstream: str | None = None
    detail: str = ""  # how it is known to be there already, or the file and hunk that conflict
    files: list[str] = []
    requested: bool = False  # by `--pick` or `--revert`, and so not part of the queue
