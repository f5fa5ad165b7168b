"""`patches`: check and maintain patch queues."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cli.output import print_json, progress, say
from pipeline.cli.subcommands import Subcommand
from pipeline.errors import VERDICTS, BadInput, Exit
from pipeline.text import counted

if TYPE_CHECKING:
    from pipeline.patches.queues import QueueFiles
    from pipeline.patches.status import Status
    from pipeline.sources.trees import Trees

_REF = "a branch, tag or commit; also URL#REF, COMPONENT=REF, or 'pin' (the default); may repeat"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, parser_class=Subcommand)
    status = actions.add_parser("status", help="say of each patch: applies, already there, or conflicts")
    status.add_argument("--ref", action="extend", nargs="+", default=[], metavar="REF", help=_REF)
    _add_arguments_of_add(actions.add_parser("add", help="add a file, a commit, a range or a pull request"))
    refresh = actions.add_parser("refresh", help="rewrite patches against the pin, and their checksums")
    resume = refresh.add_mutually_exclusive_group()
    resume.add_argument("--continue", action="store_true", help="go on after a conflict, as a plain refresh does too")
    resume.add_argument("--abort", action="store_true", help="discard the folders of unresolved conflicts")
    drop = actions.add_parser("drop", help="remove a patch from its queue")
    drop.add_argument("patch", metavar="PATCH")
    drop.add_argument("--component", metavar="NAME", help="needed if several have a patch of that name")
    drop.add_argument("--keep-file", action="store_true", help="do not delete the patch's file")
    export = actions.add_parser("export", help="write a queue as commits on a local branch")
    export.add_argument("component", metavar="COMPONENT")
    export.add_argument("--to", type=Path, required=True, metavar="REPO", help="a clone, or a folder for a new one")
    export.add_argument("--branch", metavar="NAME", help="(default: patches/COMPONENT)")
    export.add_argument("--submodule", default="", metavar="FOLDER", help="export the patches of this submodule")
    export.add_argument("--force", action="store_true", help="replace the branch")
    for action in (status, refresh):
        action.add_argument("--component", action="append", default=[], metavar="NAME", help="only this; may repeat")
        action.add_argument(
            "--hipified", type=Path, metavar="FOLDER", help="a hipified checkout, to check after-hipify patches"
        )
    for action in (status, refresh, export):
        action.add_argument("--cell", action="append", default=[], metavar="GLOB", help="only these cells; may repeat")
    for action in actions.choices.values():
        action.add_argument("matrix", nargs="?", metavar="MATRIX", help="(default: default)")


def _add_arguments_of_add(add: argparse.ArgumentParser) -> None:
    add.add_argument("component", metavar="COMPONENT")
    add.add_argument("change", metavar="CHANGE", help="FILE, COMMIT, FROM..TO, or a pull request's number or link")
    add.add_argument("--name", help="(default: from the file's name or the commit's subject)")
    add.add_argument("--repository", metavar="URL|PATH", help="where the change is, if not in the source's")
    add.add_argument("--as-file", action="store_true", help="carry commits as a patch file, not by their id")
    add.add_argument("--submodule", metavar="FOLDER", help="the submodule that it is for")
    add.add_argument("--stage", choices=("before-hipify", "after-hipify"))
    add.add_argument("--when", action="append", default=[], metavar="AXIS=GLOB", help="only these cells; may repeat")
    add.add_argument("--upstream", metavar="URL")
    add.add_argument("--remove-when", metavar="TEXT")
    add.add_argument("--promise-test", action="append", default=[], metavar="GLOB", help="tests that start passing")
    add.add_argument("--promise-symbol", action="append", default=[], metavar="NAME", help="symbols that start linking")


def run(args: argparse.Namespace) -> Exit:
    from pipeline.patches.queues import QueueFiles
    from pipeline.paths import cache_root
    from pipeline.sources.trees import Trees
    from pipeline.store.entries import Store

    action = {"status": _status, "add": _add, "refresh": _refresh, "drop": _drop, "export": _export}[args.action]
    return action(args, Trees(Store(cache_root())), QueueFiles(_matrix(args)))


def _matrix(args: argparse.Namespace) -> Path:
    """`--ref` takes any number of words, so argparse also gives it a MATRIX that follows them."""
    from pipeline.config.load import find_matrix

    if args.matrix is None and args.action == "status" and len(args.ref) > 1:
        with suppress(BadInput):
            if (matrix := find_matrix(args.ref[-1])).suffix.lower() in (".yaml", ".yml"):
                args.ref.pop()
                return matrix
    return find_matrix("default" if args.matrix is None else args.matrix)


def _status(args: argparse.Namespace, trees: "Trees", files: "QueueFiles") -> Exit:
    from pipeline.patches.status import patch_status

    chosen = files.queues(args.cell, args.component)
    return _show_status(args, patch_status(trees, chosen, args.ref, args.hipified, progress))


def _show_status(args: argparse.Namespace, status: "Status", **more: object) -> Exit:
    from pipeline.patches.status import exit_status

    result = exit_status({row.state for row in status.rows})
    if args.json:
        print_json({"verdict": VERDICTS[result], "patches": status.rows, "findings": status.findings, **more})
        return result
    width, heading = max((len(row.patch) for row in status.rows), default=0), None
    for row in status.rows:
        differs = any(other.component == row.component and other.cells != row.cells for other in status.rows)
        cells = f", for {', '.join(row.cells)}" if differs else ""
        title = f"{row.component} at {row.ref}{f' ({row.commit[:12]})' if row.commit else ''}{cells}"
        if title != heading:
            say(heading := title)
        say(f"  {row.patch:<{width}}  {row.state.replace('-', ' '):<13}  {row.detail}".rstrip())
    states = [row.state.replace("-", " ") for row in status.rows]
    counts = ", ".join(f"{state} ({states.count(state)})" for state in dict.fromkeys(states))
    say(f"{VERDICTS[result]}: {counts or 'no patches'}")
    return result


def _add(args: argparse.Namespace, trees: "Trees", files: "QueueFiles") -> Exit:
    from pipeline.patches.entries import Addition, add
    from pipeline.patches.status import Status, in_no_cell, patch_status

    addition = Addition(args.component, args.change, args.name, args.repository, args.as_file, _settings(args))
    names = add(trees, files, addition, progress)
    progress(f"added {', '.join(names)} to {args.component}")
    status = patch_status(trees, files.queues(components=[args.component]), [], None, progress)
    rows = [row for row in status.rows if row.patch in names] or [in_no_cell(args.component, name) for name in names]
    return _show_status(args, Status(rows, status.findings), added=names)


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    when: dict[str, list[str]] = {}
    for condition in args.when:
        axis, _, glob = condition.partition("=")
        if not glob:
            raise BadInput(f"--when takes AXIS=GLOB, such as system=windows, not '{condition}'")
        when.setdefault(axis.strip(), []).append(glob.strip())
    promises = {key: value for key, value in (("tests", args.promise_test), ("symbols", args.promise_symbol)) if value}
    settings = {key: getattr(args, key) for key in ("submodule", "stage", "upstream", "remove_when")}
    return {key: value for key, value in (settings | {"when": when, "promises": promises}).items() if value}


def _refresh(args: argparse.Namespace, trees: "Trees", files: "QueueFiles") -> Exit:
    from pipeline.patches.refresh import Refresher, abort
    from pipeline.patches.status import exit_status

    if args.abort:
        removed = [str(folder) for folder in abort(trees, files, files.queues(args.cell, args.component))]
        print_json({"removed": removed}) if args.json else say(f"removed {counted(len(removed), 'conflict folder')}")
        return Exit.PASSED
    rows = Refresher(trees, files, args.hipified, progress).refresh(args.cell, args.component)
    status = exit_status({row.state for row in rows})
    if args.json:
        print_json({"verdict": VERDICTS[status], "patches": rows})
        return status
    for row in rows:
        notes = [row.state.replace("-", " "), row.detail, "checksum written" if row.new_checksum else ""]
        say(f"{row.component}: {row.patch}: {'; '.join(filter(None, notes))}")
        if row.folder:
            say(f"Resolve it in {row.folder}: edit the files, remove the markers, and delete each .rej file.")
            say("\n".join(f"  {file}" for file in row.files))
            say("Then run the same command again.")
    return status


def _drop(args: argparse.Namespace, trees: "Trees", files: "QueueFiles") -> Exit:
    from pipeline.patches.entries import drop

    component, deleted = drop(files, args.patch, args.component, keep_file=args.keep_file)
    if args.json:
        print_json({"component": component, "dropped": args.patch, "deleted": deleted and str(deleted)})
    else:
        say(f"dropped {args.patch} from {component}" + (f", and deleted {deleted}" if deleted else ""))
    return Exit.PASSED


def _export(args: argparse.Namespace, trees: "Trees", files: "QueueFiles") -> Exit:
    from pipeline.patches.export import Destination, export

    to = Destination(args.to, args.branch or f"patches/{args.component}", args.force)
    chosen = files.queues(args.cell, [args.component])
    result = export(trees, chosen, to, args.submodule.replace("\\", "/").strip("/"), progress)
    status = Exit.FAILED if result.findings else Exit.PASSED
    if args.json:
        commits = [{"id": commit, "patch": patch} for commit, patch in result.commits]
        print_json({"verdict": VERDICTS[status], "branch": to.branch, **vars(result), "commits": commits})
    elif result.findings:
        say("\n".join(finding.message for finding in result.findings))
        say("no branch was written; run 'rocm-pipeline patches refresh' first")
    else:
        for patch, reason in result.left_out.items():
            say(f"left out {patch}: {reason}")
        say(f"{to.branch} in {to.folder}: {counted(len(result.commits), 'commit')} on {result.base[:12]}")
    return status
