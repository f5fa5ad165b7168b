"""Resolves `pinned_by`: the repository and commit of a source are those that torch's source names."""

from collections.abc import Callable
from functools import partial

from pipeline.config.matrix import wheel_project
from pipeline.config.pins import FULL_COMMIT, DependentSource, Source, TriedSource
from pipeline.errors import BadInput, MachineError, Problem
from pipeline.redaction import without_credentials
from pipeline.retries import Notify, silent
from pipeline.sources import git
from pipeline.sources.addresses import Address
from pipeline.sources.downloads import archive_tree, download, file_name
from pipeline.sources.history import serves
from pipeline.sources.remotes import ensure_commit, is_local
from pipeline.sources.torch_pins import PIN_FOLDERS, RELATED_COMMITS, ReadFile, named_pins
from pipeline.sources.trees import Trees

FileAt = Callable[[str, str, str], str | None]  # by repository, commit and path


class NotPinned(BadInput):
    """Torch's source was read, and it names no usable pin."""


def resolved(trees: Trees, source: Source, notify: Notify = silent, file_at: FileAt | None = None) -> Source:
    """`source` with its repository and commit. Torch's files come from git, unless `file_at` has a cheaper way."""
    if not source.pinned_by or source.commit:
        return source
    if not isinstance(source, DependentSource):
        raise BadInput("only the source of a component can have 'pinned_by'")
    torch = _source_with_pins(trees, source.torch, notify)
    try:
        pins = named_pins(_reader(trees, torch, notify, file_at), source.component, source.repository)
    except MachineError as fault:
        where = f" of {without_credentials(source.repository)}" if source.repository else ""
        unknown = f"{source.component} is pinned by {source.pinned_by}, so its commit{where} is unknown too"
        raise MachineError.of([*fault.problems, Problem(unknown)]) from fault
    at = f" at {torch.commit[:12]}" if torch.commit else ""
    subject = f"{source.component} is pinned by {source.pinned_by}, but {source.pinned_by}{at}"
    if not pins:
        raise NotPinned(f"{subject} does not name it in {RELATED_COMMITS} or ci_commit_pins; give it a pin of its own")
    commit, origin, file, _ = pins[0]
    if len({(pin.commit, Address.of(pin.repository or "")) for pin in pins}) > 1:
        raise NotPinned(f"{subject} has rows for it in {file} that disagree")
    if not FULL_COMMIT.fullmatch(commit):
        raise NotPinned(f"{subject} names '{commit}' in {file}, which is not a full commit id")
    if not (origin or source.repository):
        raise NotPinned(f"{subject} names only a commit in {file}; add 'repository' beside 'pinned_by'")
    repository = source.repository
    if repository and origin and Address.of(repository) != Address.of(origin):
        # The matrix's repository may be a mirror of the one that torch names, or an upstream that lacks the commit.
        repository = repository if serves(trees.objects, repository, commit, notify) else None
    if origin and not repository:
        if is_local(origin) and torch.repository and not is_local(torch.repository):
            raise NotPinned(f"{subject} names a folder of this machine for it: {origin}")
        repository = origin
    return source.model_copy(update={"repository": repository, "commit": commit})


def _source_with_pins(trees: Trees, torch: Source, notify: Notify) -> Source:
    """A wheel given with `--source` has no pin files, so they are read from the commit that it was built from."""
    if not (isinstance(torch, TriedSource) and torch.replaces and wheel_project(torch)):
        return torch
    from pipeline.sources.wheel_origin import wheel_origin

    origin = wheel_origin(download(torch, store=trees.store, notify=notify), str(torch.path or file_name(torch)))
    return Source(repository=torch.replaces, commit=origin.commit)


def _reader(trees: Trees, torch: Source, notify: Notify, file_at: FileAt | None) -> ReadFile:
    """Returns a reader of torch's files at its pin. Torch's patches and its `only` do not apply."""
    if torch.repository:
        return partial(file_at or partial(file_in_commit, trees, notify), torch.repository, torch.commit or "")
    if torch.path and (folder := torch.path).is_dir():
        return lambda path: git.text((folder / path).read_bytes()) if (folder / path).is_file() else None
    _, tree = archive_tree(trees, torch, [f"/{name}" for name in (RELATED_COMMITS, *PIN_FOLDERS)], notify)
    return lambda path: git.text(trees.read(tree, path) or b"")


def file_in_commit(trees: Trees, notify: Notify, repository: str, commit: str, path: str) -> str:
    """The text is empty for a file that is not there. A commit never changes, so the answer is kept."""

    def read() -> str:
        ensure_commit(trees.objects, repository, commit, notify)
        return git.text(trees.read(commit, path) or b"")

    return trees.objects.once(("file", commit, path), str, read)
