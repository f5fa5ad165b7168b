"""One diff on one tree, through a temporary index: it applies, is there already, or conflicts."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from pipeline.errors import BadInput
from pipeline.patches.diffs import Hunk, hunks
from pipeline.sources import git
from pipeline.sources.objects import Entry, Objects


class Conflict(Struct, frozen=True):
    file: str
    reason: str
    hunk: int | None = None
    line: int | None = None  # where the hunk starts, in the file that the patch was made for
    excerpt: list[str] = []

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


@dataclass(frozen=True)
class DiffStep:
    """A diff, with the options and paths that apply it to one tree."""

    diff: bytes
    folder: str = ""
    strip: int = 1
    merge: bool = False  # the cache has the files that it was made from, so it can be merged three ways
    paths: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    @property
    def options(self) -> list[str]:
        excluded = ["--exclude=" + re.sub(r"([*?\[\\])", r"\\\1", path) for path in self.left_out]
        return [f"-p{self.strip}", *([f"--directory={self.folder}"] if self.folder else []), *excluded]


@dataclass(frozen=True)
class ApplyResult:
    tree: str | None
    messages: str = ""

    @property
    def drift(self) -> int:
        """How far from their stated lines the hunks were found."""
        return sum(map(int, re.findall(r"\(offset -?(\d+) line", self.messages)))


def locate(objects: Objects, tree: str, step: DiffStep, keep: Callable[[str], bool], origin: str | Path) -> DiffStep:
    """Fills in the step's paths. A plain diff does not say how many folders to strip, so the tree decides."""
    from_git = re.search(rb'^(diff --git "?[a-z]/|--- a/|\+\+\+ b/)', step.diff, re.MULTILINE)
    choices = [replace(step, strip=strip) for strip in ((1,) if from_git else (0, 1, 2))]
    listed = [(choice, _paths(objects, choice)) for choice in choices]
    readable = [replace(choice, paths=paths) for choice, paths in listed if not isinstance(paths, str)]
    if not readable:
        raise BadInput(f"not a valid patch: {listed[0][1]}", origin)
    if len(readable) > 1:
        readable.sort(key=lambda choice: -len(objects.blobs(tree, choice.paths)))
    best = readable[0]
    for path in best.paths:
        if re.match(r"[/\\]|[A-Za-z]:", path) or {"..", ".git"} & set(re.split(r"[/\\]", path.lower())):
            raise BadInput(f"the patch names {path!r}, which is outside the source", origin)
    kept = tuple(filter(keep, best.paths))
    if kept and step.folder and objects.attempt("rev-parse", "--verify", f"{tree}:{step.folder}").returncode:
        raise BadInput(f"the source has no folder '{step.folder}'; correct the patch's 'submodule'")
    return replace(best, paths=kept, left_out=tuple(path for path in best.paths if path not in kept))


def _paths(objects: Objects, step: DiffStep) -> tuple[str, ...] | str:
    """The paths that the diff changes, or git's error if it cannot read the diff."""
    paths: list[str] = []
    for direction in [[], ["--reverse"]] if re.search(rb"^(rename|copy) from ", step.diff, re.MULTILINE) else [[]]:
        done = objects.attempt("apply", "--numstat", "-z", *step.options, *direction, data=step.diff)
        if done.returncode:
            return git.error_text(done)
        paths += [row.split("\t", 2)[-1] for row in git.names(done.stdout)]
    return tuple(dict.fromkeys(paths))


def apply(
    objects: Objects,
    tree: str,
    step: DiffStep,
    *,
    reverse: bool = False,
    merge: bool = False,
    context: int | None = None,
) -> ApplyResult:
    """Tries an exact match, and then one that ignores line ends. Each file keeps its own line ends."""
    if not step.paths:
        return ApplyResult(tree)
    options = [*step.options, *["--reverse"] * reverse, *["--3way"] * merge, *([f"-C{context}"] if context else [])]
    exact = _apply(objects, tree, step.diff, options)
    if exact.tree:
        return exact
    present = objects.blobs(tree, step.paths)
    with_crlf = {path: content for path, content in present.items() if b"\r\n" in content and b"\0" not in content}
    if not with_crlf and b"\r\n" not in step.diff:
        return exact
    plain = rewritten(objects, tree, {path: lf(content) for path, content in with_crlf.items()})
    loose = _apply(objects, plain, lf(step.diff), options)
    if not loose.tree:
        return loose
    renamed = dict(re.findall(r"^rename from (.+)\nrename to (.+)", git.text(lf(step.diff)), re.MULTILINE))
    prefix = f"{step.folder}/" if step.folder else ""
    with_crlf |= {prefix + new: with_crlf[prefix + old] for old, new in renamed.items() if prefix + old in with_crlf}
    after = objects.blobs(loose.tree, list(with_crlf))
    restored = {path: with_line_ends(with_crlf[path], content) for path, content in after.items()}
    return ApplyResult(rewritten(objects, loose.tree, restored), loose.messages)


def _apply(objects: Objects, tree: str, diff: bytes, options: Sequence[str]) -> ApplyResult:
    with objects.scratch() as folder:
        index = folder / "index"
        objects.run("read-tree", tree, index=index)
        done = objects.attempt("apply", "--cached", "-v", "--whitespace=nowarn", *options, data=diff, index=index)
        # The lines that git looked for are the user's text, and must not be mistaken for git's own.
        done.stderr = re.sub(rb"error: while searching for:\n.*?\n(?=error: patch f)", b"", done.stderr, flags=re.S)
        if re.search(rb"^(fatal|error): (inflate|unable to|failed to read|loose obj|packed obj)", done.stderr, re.M):
            objects.check_health(done)
        if done.returncode > 1 and b"No space left" in done.stderr:
            git.output(done)
        return ApplyResult(None if done.returncode else objects.id("write-tree", index=index), git.text(done.stderr))


def rewritten(objects: Objects, tree: str, contents: Mapping[str, bytes]) -> str:
    """`tree` with new content in files that it has."""
    if not contents:
        return tree
    entries = objects.entries(tree)
    ids = {path: objects.id("hash-object", "-w", "--stdin", data=content) for path, content in contents.items()}
    return objects.grafted(tree, {path: Entry(entries[path].mode, blob) for path, blob in ids.items()})


def lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def with_line_ends(before: bytes, after: bytes) -> bytes:
    """Unchanged lines end as they did, and new ones as most of the file does."""
    crlf, total = before.count(b"\r\n"), before.count(b"\n")
    if not crlf:
        return after
    if crlf == total:
        return after.replace(b"\n", b"\r\n")
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines = [line.replace(b"\n", b"\r\n") if 2 * crlf > total else line for line in new]
    for at, to, size in difflib.SequenceMatcher(None, list(map(lf, old)), new, False).get_matching_blocks():
        lines[to : to + size] = old[at : at + size]
    return b"".join(lines)


def advance(objects: Objects, tree: str, step: DiffStep) -> str | list[Conflict]:
    """The tree with the step in it, which is `tree` itself if the step was there already."""
    if step.merge and (merged := apply(objects, tree, step, merge=True)).tree:
        return merged.tree
    forward, backward = apply(objects, tree, step), apply(objects, tree, step, reverse=True)
    if forward.tree and backward.tree and forward.tree != tree:  # in code that repeats itself
        if forward.drift == backward.drift:
            return _by_blob_ids(objects, tree, step, forward.tree)
        return forward.tree if forward.drift < backward.drift else tree
    if backward.tree or (not forward.tree and _present_despite_edits(objects, tree, step)):
        return tree
    return forward.tree or _conflicts(step, forward.messages, merged.messages if step.merge else "")


def _by_blob_ids(objects: Objects, tree: str, step: DiffStep, applied: str) -> str | list[Conflict]:
    """Decides by the blob ids in its `index` lines whether a diff that applies both ways is there already."""
    entries = objects.entries(tree)
    present = [entries[path].id.encode() for path in step.paths if path in entries]
    ids = re.findall(rb"^index ([0-9a-f]{7,})\.\.([0-9a-f]{7,})", step.diff, re.MULTILINE)
    if not ids and not hunks(step.diff):  # only a file's mode changes
        return applied
    for side, answer in ((0, applied), (1, tree)):
        if ids and all(any(blob.startswith(pair[side]) for blob in present) for pair in ids):
            return answer
    return [Conflict(step.paths[0], "the patch fits both ways, so it may be there already; give it more context")]


def _present_despite_edits(objects: Objects, tree: str, step: DiffStep) -> bool:
    """Whether each hunk's result occurs exactly once, and its original nowhere, with one line of context."""
    if re.search(rb"^(rename from|copy from|deleted file|old mode|GIT binary|Binary files)", step.diff, re.MULTILINE):
        return False
    files, parts = objects.blobs(tree, step.paths), hunks(step.diff)
    for hunk in parts:
        content = b"\n" + lf(files.get(_path_of(step, hunk), b""))
        changed = [at for at, line in enumerate(hunk.lines) if line[:1] != b" "] or [0]
        core = hunk.lines[max(0, changed[0] - 1) : changed[-1] + 2]
        before, after = (b"\n" + b"".join(line[1:] + b"\n" for line in core if line[:1] != s) for s in (b"+", b"-"))
        if _path_of(step, hunk) not in step.left_out and (content.count(after) != 1 or before in content):
            return False
    return any(re.search(rb"^\+.*\w", line) for hunk in parts for line in hunk.lines)


def _path_of(step: DiffStep, hunk: Hunk) -> str:
    return "/".join(filter(None, (step.folder, hunk.file.split("/", step.strip)[-1])))


def _conflicts(step: DiffStep, messages: str, from_merging: str) -> list[Conflict]:
    found: dict[str, Conflict] = {}
    parts = hunks(step.diff)
    for path, line in re.findall(r"^error: patch failed: (.+):(\d+)$", messages, re.MULTILINE):
        there = [hunk for hunk in parts if hunk.start == int(line)]
        for hunk in ([hunk for hunk in there if _path_of(step, hunk) == path] or there)[:1]:
            excerpt = [hunk.header, *map(git.text, hunk.lines[:40])]
            reason = f"hunk {hunk.number} ({hunk.header}) does not apply"
            found[path] = Conflict(path, reason, hunk.number, max(hunk.start, 1), excerpt)
    wording = {
        "does not exist in index": "the file does not exist",
        "already exists in index": "the file exists already",
    }
    for path, reason in re.findall(r"^error: (?!patch failed)(.+?): (.+)$", messages, re.MULTILINE):
        if path in step.paths:
            found.setdefault(path, Conflict(path, wording.get(reason, reason)))
    if b"\n+Subproject commit " in step.diff:
        return [Conflict(path, "a patch file cannot move a submodule; use 'pick'") for path in found or step.paths[:1]]
    unmerged = re.findall(r"^Applied patch to '(.+)' with conflicts", from_merging, re.MULTILINE)
    last_word = (messages.strip().splitlines() or ["the patch does not apply"])[-1]
    return (
        [found[path] for path in unmerged if path in found]
        or list(found.values())
        or [Conflict(step.paths[0], last_word)]
    )
