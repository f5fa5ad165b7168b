"""From a pin to a tree."""

import re
from collections.abc import Sequence

from msgspec import structs

from pipeline.config.pins import FULL_COMMIT, Source, TriedSource
from pipeline.errors import BadInput
from pipeline.record.sources import SourceRecord, SubmoduleRecord
from pipeline.redaction import without_credentials
from pipeline.retries import Notify, silent
from pipeline.sources.commits import inlined
from pipeline.sources.downloads import archive_tree, download, file_name, shown_url
from pipeline.sources.folders import read_folder
from pipeline.sources.history import expand_commit
from pipeline.sources.objects import EMPTY_TREE
from pipeline.sources.pinned_by import resolved
from pipeline.sources.remotes import UnknownCommit, remote_refs, safe_word
from pipeline.sources.trees import Trees
from pipeline.text import suggestion

__all__ = ["download", "fetch", "resolve_ref"]


def fetch(trees: Trees, source: Source, *, only: Sequence[str] = (), notify: Notify = silent) -> SourceRecord:
    source = resolved(trees, source, notify)
    record = trees.with_repair(lambda: _fetch(trees, source, only, notify))
    if only and record.tree == EMPTY_TREE:
        raise BadInput(f"no file of {record.location} matches 'only': {', '.join(only)}")
    if source.tree and source.tree != record.tree:
        raise BadInput(f"the content of {record.location} is the tree {record.tree}, but its pin says {source.tree}")
    trees.register_fetch(record.tree, lambda: _fetch(trees, source, only, notify))
    return structs.replace(record, overridden=True, ref=source.ref) if isinstance(source, TriedSource) else record


def _fetch(trees: Trees, source: Source, only: Sequence[str], notify: Notify) -> SourceRecord:
    if source.repository:
        whole = inlined(trees.objects, source.repository, source.commit or "", notify, submodules=source.submodules)
        location, tree = without_credentials(source.repository), trees.subset(whole.tree, only)
        modules = sorted(SubmoduleRecord(path, each.repository, each.commit) for path, each in whole.modules.items())
        record = SourceRecord(kind="git", location=location, commit=source.commit, tree=tree)
        return structs.replace(record, pinned_by=source.pinned_by, submodules=tuple(modules))
    if source.path and source.path.is_dir():
        return read_folder(trees, source.path, only, submodules=source.submodules)
    sha256, tree = archive_tree(trees, source, only, notify)
    location = str(source.path or shown_url(source.url or "") or file_name(source))
    return SourceRecord(kind="archive", location=location, sha256=sha256, tree=tree)


def resolve_ref(trees: Trees, repository: str, ref: str | None, notify: Notify = silent) -> str:
    """The full id of a branch, a tag or a commit; without a `ref`, of the default branch."""
    ref = safe_word((ref or "HEAD").strip())
    if FULL_COMMIT.fullmatch(ref):
        return ref.lower()
    refs = remote_refs(trees.objects, repository, [re.sub(r"[~^:*?\[\\ ].*", "", ref) or "HEAD"], notify)
    for name in (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/remotes/{ref}"):
        if name in refs:
            return refs[name]
    if commit := expand_commit(trees.objects, repository, ref, notify):
        return commit
    branches = remote_refs(trees.objects, repository, ["refs/heads/*"], notify)
    near = suggestion(ref, (name.removeprefix("refs/heads/") for name in branches))
    raise UnknownCommit(
        f"{without_credentials(repository)} has no branch, tag or commit '{ref}'{near if len(near) < 200 else ''}"
    )
