"""`--source`, `--without-patch`, `--pick` and `--revert`: trying a change without editing a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.config.matrix import Component, Matrix, RecordedPin
from pipeline.config.pins import FULL_COMMIT, DependentSource, Patch, Source, TriedPatch, TriedSource
from pipeline.errors import BadInput
from pipeline.redaction import without_credentials
from pipeline.sources.fetch import resolve_ref
from pipeline.sources.pinned_by import NotPinned, resolved
from pipeline.sources.remotes import UnknownCommit, abspath, is_local, safe_word
from pipeline.sources.trees import Trees
from pipeline.text import suggestion

_LINK = re.compile(r"(.+?)/(?:pull/(\d{1,9})(?:/files|/commits)?|commit/([0-9a-fA-F]{7,40}))/?(?:[?#].*)?")


def tried(
    matrix: Matrix,
    trees: Trees | None,
    *,
    sources: Sequence[str] = (),
    without_patches: Sequence[str] = (),
    picks: Sequence[str] = (),
    reverts: Sequence[str] = (),
) -> Matrix:
    """Without `trees` no network is touched, and refs stay as they were typed."""
    pinned = matrix
    matrix = _without(matrix, [name.strip() for name in without_patches])
    given: dict[str, str] = {}
    for option in sources:
        name, value = _split(matrix, "--source", option, "PATH|URL[#REF]")
        if given.setdefault(name, value) != value:
            raise BadInput(f"--source names '{name}' twice")
    for name, value in given.items():
        queue = matrix.components[name].patches
        home = _pinned_repository(trees, pinned, name) if any(not patch.file for patch in queue) else None
        matrix = _with_source(matrix, name, named_source(trees, value), home)
    changes = [("pick", option) for option in picks] + [("revert", option) for option in reverts]
    for kind, option in changes:
        name, value = _split(matrix, f"--{kind}", option, "PR|COMMIT" if kind == "pick" else "COMMIT")
        component = matrix.components[name]
        home = _pinned_repository(trees, pinned if name in given else matrix, name)
        homes = dict.fromkeys(filter(None, (repository_of(component.source), home)))
        patch = named_change(trees, list(homes), value, revert=kind == "revert")
        if not patch.repository and name in given and not pinned.components[name].source.path:
            patch = patch.model_copy(update={"repository": home})
        if all(patch.name != other.name for other in component.patches):
            requested = TriedPatch.model_construct(**dict(patch))
            matrix = matrix.with_component(name, patches=[*component.patches, requested])
    for name in {*given, *(option.partition("=")[0].strip() for _, option in changes)}:
        matrix = matrix.with_component(name, on_request=False)  # a component with a change to try is always built
    return matrix


def _pinned_repository(trees: Trees | None, matrix: Matrix, name: str) -> str | None:
    source = matrix.components[name].source
    if not source.pinned_by or source.repository:
        return repository_of(source)
    if not trees:
        return f"<named by {source.pinned_by}>"
    with suppress(NotPinned):  # `--source` is the way to build what torch does not name
        return resolved(trees, DependentSource.of(source, name, matrix.components[source.pinned_by].source)).repository
    return None


def _split(matrix: Matrix, flag: str, option: str, shape: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in option.partition("="))
    if not value:
        raise BadInput(f"{flag} takes NAME={shape}, not '{without_credentials(option)}'")
    if name not in matrix.components:
        unknown = without_credentials(name)
        raise BadInput(f"{flag}: the matrix has no component '{unknown}'{suggestion(name, matrix.components)}")
    return name, value


def _without(matrix: Matrix, names: Sequence[str]) -> Matrix:
    known = [patch.name for component in matrix.components.values() for patch in component.patches]
    for name in names:
        if name not in known:
            raise BadInput(f"--without-patch: the matrix has no patch '{name}'{suggestion(name, known)}")
    for name, component in matrix.components.items():
        matrix = matrix.with_component(name, patches=[patch for patch in component.patches if patch.name not in names])
    return matrix


def _with_source(matrix: Matrix, name: str, source: TriedSource, home: str | None) -> Matrix:
    for dependent, other in matrix.components.items():  # what a run recorded for the old source no longer holds
        kept = [one for one in other.overrides if not (isinstance(one, RecordedPin) and name in other.pinned_by)]
        matrix = matrix.with_component(dependent, overrides=kept)
    component = matrix.components[name]
    pins_others = any(name in other.pinned_by for other in matrix.components.values())
    replaces = component.source.repository if pins_others else None
    return matrix.with_component(
        name,
        source=source.model_copy(update={"submodules": component.source.submodules, "replaces": replaces}),
        overrides=[override.model_copy(update={"source": None}) for override in component.overrides],
        patches=patches_from(component, home if component.source.pinned_by else component.source.repository),
    )


def patches_from(component: Component, home: str | None) -> list[Patch]:
    """The queue for use on another source. Its commits and pull requests are still looked up in `home`."""
    return [p if p.repository or p.submodule else p.model_copy(update={"repository": home}) for p in component.patches]


def named_source(trees: Trees | None, value: str, flag: str = "--source") -> TriedSource:
    location, mark, ref = value.partition("#")
    if is_local(value) and Path(value).expanduser().exists():
        return TriedSource(path=Path(value).expanduser().resolve())
    if re.fullmatch(r"sha256=[0-9a-fA-F]{64}", ref):
        return TriedSource(url=safe_word(location), sha256=ref[7:])
    if is_local(location) and not location.startswith("file://") and not Path(location).expanduser().exists():
        raise BadInput(f"{flag}: '{location}' is neither a folder, a file nor the URL of a repository")
    if re.search(r"\.(whl|zip|tgz|tar(\.\w+)?)$", location):
        raise BadInput(f"{flag}: an archive's URL needs its checksum, as in URL#sha256=HEX")
    if mark and not ref:
        raise BadInput(f"{flag}: a branch, tag or commit must follow the '#' in '{without_credentials(value)}'")
    repository = abspath(location)
    commit = resolve_ref(trees, repository, ref or None) if trees else safe_word(ref or "HEAD")
    return TriedSource.model_construct(repository=repository, commit=commit, ref=ref or "HEAD")


def named_change(trees: Trees | None, homes: Sequence[str], value: str, *, revert: bool = False) -> Patch:
    """`value` is a pull request (`123`, `#123` or its link), or a commit (an id, a ref or its link)."""
    repository, number = None, re.fullmatch(r"#(\d{1,9})|(\d{1,6})", value)
    pull = int(number[1] or number[2]) if number else None
    if link := _LINK.fullmatch(value):
        repository, pull, value = safe_word(link[1]), int(link[2]) if link[2] else None, link[3] or value
    homes = [repository] if repository else homes
    if not homes:
        raise BadInput(f"the source is not a repository, so '{value}' names nothing; give its link instead")
    if pull is not None:
        if revert or not pull:
            raise BadInput(f"'{value}' is not {'a commit id of 7 digits or more' if revert else 'a pull request'}")
        return Patch(name=f"pr-{pull}", pull_request=pull, repository=repository)
    kind, commit = "revert" if revert else "pick", _commit(trees, homes, safe_word(value))
    label = commit[:12] if FULL_COMMIT.fullmatch(commit) else re.sub(r"[^\w.+-]", "-", commit)
    fields: dict[str, Any] = {"name": f"{kind}-{label}", kind: commit}
    return Patch.model_construct(**fields, repository=repository)


def repository_of(source: Source) -> str | None:
    return source.repository or (str(source.path) if source.path and (source.path / ".git").exists() else None)


def _commit(trees: Trees | None, homes: Sequence[str], name: str) -> str:
    if not trees:
        return name
    for home in homes[:-1]:
        with suppress(UnknownCommit):
            return resolve_ref(trees, home, name)
    return resolve_ref(trees, homes[-1], name)
