"""`patches export`: a queue as commits on its pin, on a branch of a local repository."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.config.pins import Patch, Source
from pipeline.errors import BadInput
from pipeline.patches.applying import advance
from pipeline.patches.diffs import Mail
from pipeline.patches.patching import conflict_finding, verify_checksums
from pipeline.patches.placement import Placement, Target, folder_of
from pipeline.patches.queues import CellQueue
from pipeline.record.findings import Finding
from pipeline.record.sources import SourceRecord
from pipeline.retries import Notify
from pipeline.sources import git
from pipeline.sources.commits import Module
from pipeline.sources.folders import ask
from pipeline.sources.objects import Objects
from pipeline.sources.remotes import FETCH, abspath, bare_repository, fetch_commit, run_remote_git, safe_word
from pipeline.sources.trees import Trees


@dataclass
class Exported:
    base: str
    head: str
    commits: list[tuple[str, str]] = field(default_factory=list)  # id and patch
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by patch
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Destination:
    folder: Path
    branch: str
    force: bool = False

    @property
    def exists(self) -> bool:
        return (self.folder / ".git").exists() or (self.folder / "objects").is_dir()


def export(trees: Trees, queues: Sequence[CellQueue], to: Destination, submodule: str, notify: Notify) -> Exported:
    """Nothing is written if a patch conflicts."""
    if len(queues) > 1:
        examples = " or ".join(f"--cell {queue.cells[0]}" for queue in queues)
        raise BadInput(f"the pin or the patches of {queues[0].name} differ by cell; choose with {examples}")
    _check_destination(trees.objects, to)
    component = queues[0].component
    verify_checksums(component.patches)
    module = _module(trees, component.source, submodule, notify)
    tree = trees.objects.id("rev-parse", f"{module.commit}^{{tree}}")
    record = SourceRecord(kind="git", location=module.repository, commit=module.commit, tree=tree)
    target = Target(trees, Source(repository=module.repository, commit=module.commit), record, (), notify, inline=False)
    result = Exported(module.commit, module.commit)
    for patch in component.patches:
        if patch.stage == "after-hipify":
            result.left_out[patch.name] = "it applies after hipify, whose output is not committed"
        elif (folder := folder_of(patch)) != submodule:
            reason = f"export it with --submodule {folder}" if folder else "it is for the top folder"
            result.left_out[patch.name] = reason
        else:
            tree = _commit_patch(target, tree, patch.model_copy(update={"submodule": None}), result, to)
    if not result.findings:
        _deliver(trees.objects, module, result.head, to)
    return result


def _check_destination(objects: Objects, to: Destination) -> None:
    if objects.attempt("check-ref-format", f"refs/heads/{safe_word(to.branch)}").returncode:
        raise BadInput(f"'{to.branch}' is not a valid name for a branch")
    if not to.exists and to.folder.exists() and any(to.folder.iterdir()):
        raise BadInput("expected a git repository, an empty folder or a new one", to.folder)
    if to.exists and not to.force and not ask(to.folder, "show-ref", "--verify", f"refs/heads/{to.branch}").returncode:
        raise BadInput(f"the branch '{to.branch}' exists; name another, or replace it with --force", to.folder)


def _module(trees: Trees, source: Source, folder: str, notify: Notify) -> Module:
    source = source.model_copy(update={"submodules": bool(folder), "tree": None})
    module = Target.fetched(trees, source, notify).module(folder)
    if not module:
        what = f"has no submodule '{folder}'" if folder else "is not a repository, so there is no commit to build on"
        raise BadInput(f"the source {what}")
    if not trees.has(module.commit):
        fetch_commit(trees.objects, module.repository, module.commit, notify)
    return module


def _commit_patch(target: Target, tree: str, patch: Patch, result: Exported, to: Destination) -> str:
    objects, placement = target.trees.objects, Placement(target, tree, patch)
    outcome = placement.outcome()
    submodules = target.trees.submodules(tree)
    if inside := [file for file in outcome.files if file.startswith(submodules)]:
        raise BadInput(f"patch '{patch.name}' changes {inside[0]}, inside a submodule; give it the key 'submodule'")
    result.findings += [conflict_finding(patch, conflict) for conflict in outcome.conflicts]
    if outcome.there:
        result.left_out[patch.name] = f"already there: {outcome.there}"
    for part in placement.parts_to_apply() if outcome.diff else []:
        if isinstance(after := advance(objects, tree, part.step), str) and after != tree:
            tree, result.head = after, _commit(objects, after, result.head, patch, part.mail, to)
            result.commits.append((result.head, patch.name))
    return tree


def _commit(objects: Objects, tree: str, parent: str, patch: Patch, mail: Mail, to: Destination) -> str:
    trailers = [f"(cherry picked from commit {mail.commit})"] if mail.commit and not patch.file else []
    trailers += [f"Upstream: {patch.upstream}"] if patch.upstream and patch.upstream not in mail.message else []
    message = "\n\n".join(filter(None, [mail.message or patch.name, "\n".join(trailers)]))
    user = git.text(ask(to.folder if to.exists else objects.root, "var", "GIT_COMMITTER_IDENT").stdout)
    env = {"GIT_DIR": str(objects.repository)}
    for role, people in (("AUTHOR", [mail.field("From"), user]), ("COMMITTER", [user])):
        if who := next(filter(None, (re.match(r'"?(.+?)"? <(.*)>', person) for person in people)), None):
            env |= {f"GIT_{role}_NAME": who[1], f"GIT_{role}_EMAIL": who[2]}
    env |= {"GIT_AUTHOR_DATE": mail.field("Date")} if mail.field("Date") else {}
    done = git.attempt("commit-tree", "-p", parent, tree, cwd=objects.root, data=f"{message}\n".encode(), env=env)
    return git.output(done).decode().strip()


def _deliver(objects: Objects, module: Module, head: str, to: Destination) -> None:
    """A new repository starts at the pin, shallow. An existing one is never made shallow."""
    folder, fresh = to.folder.resolve(), not to.exists
    if fresh:
        folder.mkdir(parents=True, exist_ok=True)
        git.output(ask(folder, "init", "--quiet"))
    git_dir = Path(git.text(git.output(ask(folder, "rev-parse", "--absolute-git-dir"))).strip())
    if not fresh and ask(folder, "cat-file", "-e", module.commit).returncode:
        words = [*FETCH, "--", abspath(module.repository), module.commit]
        run_remote_git(objects, words, module.repository, git_dir)
    pin = f"{module.commit}\n".encode()
    with objects.scratch() as scratch:
        (bare_repository(scratch) / "shallow").write_bytes(pin)
        env = {"GIT_DIR": str(scratch), "GIT_OBJECT_DIRECTORY": str(objects.repository / "objects")}
        wanted = f"{head}\n".encode() + (b"" if fresh else b"^" + pin)
        pack = git.output(git.attempt("pack-objects", "--revs", "--stdout", cwd=scratch, data=wanted, env=env))
    git.output(git.attempt("index-pack", "--stdin", cwd=folder, data=pack))
    if fresh:
        (git_dir / "shallow").write_bytes(pin)
    done = ask(folder, *(("checkout", "--quiet", "-B") if fresh else ("branch", "--force")), to.branch, head)
    if done.returncode:
        raise BadInput(f"cannot write the branch '{to.branch}': {git.error_text(done)}", folder)
