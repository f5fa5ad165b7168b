"""`git bisect` over the commits between two ends, in a repository that holds only the shape of their history."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from pipeline.config.pins import FULL_COMMIT
from pipeline.errors import BadInput, MachineError
from pipeline.sources import git
from pipeline.sources.history import History
from pipeline.store.entries import empty_folder

Verdict = Literal["good", "bad", "skip"]
_ONLY_SKIPPED_LEFT = 2  # an exit status of `git bisect`


def short(point: str) -> str:
    """A commit id is cut. A ROCm version is not, as nightlies differ only at their end."""
    return point[:12] if FULL_COMMIT.fullmatch(point) else point


@dataclass(frozen=True)
class CommitGraph:
    """`good` is the older end and `bad` the newer, as `git bisect` has them, in a search for a fix too."""

    good: str
    bad: str
    parents: Mapping[str, Sequence[str]]  # of each commit that `bad` has and `good` lacks, oldest first
    subjects: Mapping[str, str]

    @classmethod
    def between(cls, commits: History, good: str, bad: str, *, find_fix: bool = False) -> "CommitGraph":
        _check_ends(commits, good, bad, find_fix)
        words = ("log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--format=%H %P%n%s", "--boundary")
        listing = git.text(git.output(commits.ask(*words, f"{good}..{bad}", "--")))
        rows = [(ids.split(), subject) for ids, _, subject in (row.partition("\n") for row in listing.split("\0")[:-1])]
        inside = set(git.text(git.output(commits.ask("rev-list", f"{good}..{bad}", "--"))).split())
        parents = {ids[0]: ids[1:] for ids, _ in rows if ids[0] in inside}
        return cls(good, bad, parents, {ids[0]: subject for ids, subject in rows})

    @classmethod
    def of_versions(cls, versions: Sequence[str]) -> "CommitGraph":
        parents = {newer: [older] for older, newer in pairwise(versions)}
        return cls(versions[0], versions[-1], parents, {version: f"ROCm {version}" for version in versions})

    def one_line(self) -> "CommitGraph":
        """One path from end to end, by first parents wherever they lead to `good`."""
        before: dict[str, str] = {}
        for commit, parents in self.parents.items():
            if leading := [parent for parent in parents if parent == self.good or parent in before]:
                before[commit] = leading[0]
        path = [self.bad]
        while before[path[-1]] != self.good:
            path.append(before[path[-1]])
        return CommitGraph(self.good, self.bad, {commit: [before[commit]] for commit in reversed(path)}, self.subjects)


def swapped_ends(find_fix: bool) -> str:
    if find_fix:
        return "with --find-fix, the bad one must be the older, so they may be swapped"
    return "the bad one is the older, so they may be swapped; to find what fixed it, add --find-fix"


def _check_ends(commits: History, good: str, bad: str, find_fix: bool) -> None:
    older, newer = ("--bad", "--good") if find_fix else ("--good", "--bad")
    for option, commit in ((older, good), (newer, bad)):
        if commits.commit(commit) != commit:
            raise BadInput(f"{option}: the repository has no commit {commit}")
    if good == bad:
        raise BadInput(f"--good and --bad are the same commit, {good[:12]}")
    if commits.contains(good, bad):
        return
    if commits.contains(bad, good):
        advice = swapped_ends(find_fix)
    elif commits.is_shallow():
        advice = "the repository is shallow, so try 'git fetch --unshallow' in it"
    elif base := git.text(commits.ask("merge-base", good, bad).stdout).strip():
        advice = f"they part at {base}, so try that as {older}"
    else:
        advice = "they have no history in common"
    raise BadInput(f"{older} {good[:12]} is not an ancestor of {newer} {bad[:12]}; {advice}")


def narrow(graph: CommitGraph, folder: Path, judge: Callable[[str, int], Verdict]) -> list[str]:
    """The commits that may be the first bad one, oldest first. The last is bad, and any others were skipped.

    `judge` gets a commit and the number still in question. The same verdicts always bring the same questions.
    """

    def run(*words: str, data: bytes = b"") -> list[str]:
        done = git.attempt(*words, cwd=folder, data=data, env={"GIT_DIR": str(folder)})
        finished = words[0] == "bisect" and done.returncode == _ONLY_SKIPPED_LEFT
        return [] if finished else git.text(git.output(done)).split()

    empty_folder(folder)
    run("init", "--quiet", "--bare", "--template=", "--initial-branch=shape")
    run("fast-import", "--quiet", "--export-marks=marks", data="".join(_shape(graph)).encode())
    commits, marks = [graph.good, *graph.parents], (folder / "marks").read_text("ascii").splitlines()
    real = {copy: commits[int(mark[1:]) - 1] for mark, copy in map(str.split, marks)}
    empty_copies = {commit: copy for copy, commit in real.items()}

    run("bisect", "start", "--no-checkout", empty_copies[graph.bad], empty_copies[graph.good], "--")
    judged = {graph.bad}
    while True:
        words = ("rev-list", "--reverse", "--topo-order", "refs/bisect/bad", "--not", "--glob=refs/bisect/good-*")
        left = [real[copy] for copy in run(*words)]
        if judged.issuperset(left):
            return left
        commit = real[run("rev-parse", "BISECT_HEAD")[0]]
        if commit in judged:
            raise MachineError(f"git bisect stopped with {len(left)} commits left")
        judged.add(commit)
        run("bisect", judge(commit, len(left)), empty_copies[commit])


def _shape(graph: CommitGraph) -> Iterator[str]:
    """For `git fast-import`: an empty commit for each real one.

    `git bisect` reads the files of the commit that it ends on, and a fetched history has none.
    """
    marks = {commit: number for number, commit in enumerate([graph.good, *graph.parents], 1)}
    for commit, mark in marks.items():
        yield f"commit refs/heads/shape\nmark :{mark}\ncommitter <> {mark} +0000\ndata {len(commit)}\n{commit}\n"
        if commit != graph.good:
            first, *others = [marks[parent] for parent in graph.parents[commit] if parent in marks] or [1]
            yield f"from :{first}\n" + "".join(f"merge :{other}\n" for other in others)
