"""`transfer`: pass runs between CI jobs, and fetch the last good one."""

import argparse
import os
from pathlib import Path

from pipeline.cli.output import print_json, progress, say
from pipeline.cli.subcommands import Subcommand
from pipeline.errors import BadInput, Exit
from pipeline.record.folder import RunFolder
from pipeline.run import transfer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, parser_class=Subcommand)
    pack = actions.add_parser("pack", help="write a run as one tar file")
    pack.add_argument("run", type=Path, metavar="RUN")
    pack.add_argument("archive", type=Path, metavar="FILE.tar")
    pack.add_argument("--no-artifacts", action="store_true", help="leave out the wheels and libraries")
    unpack = actions.add_parser("unpack", help="turn packed runs into folders again")
    unpack.add_argument("archives", nargs="+", type=Path, metavar="FILE.tar", help="a packed run, or a folder of them")
    unpack.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="each run is unpacked into a folder in it"
    )
    unpack.add_argument("--as-one", action="store_true", help="merge them, so that DIR itself is the run")
    last = actions.add_parser("last-good", help="download the packed run of a workflow's last success on a branch")
    history = actions.add_parser("history", help="download the newest history of a workflow on a branch")
    for action, file in ((last, "run-ID.tar"), (history, transfer.HISTORY)):
        action.add_argument("artifact", metavar="ARTIFACT", help="the name of the artifact that holds it")
        action.add_argument("--out", type=Path, required=True, metavar="DIR", help=f"gets {file}")
        action.add_argument("--repository", metavar="OWNER/NAME", help="(default in Actions: this one)")
        action.add_argument("--workflow", metavar="FILE", help="such as rocm.yml (default in Actions: this one)")
        action.add_argument("--branch", help="(default in Actions: a pull request's target, or else this one)")


def run(args: argparse.Namespace) -> Exit:
    paths = [str(path) for path in {"pack": _pack, "unpack": _unpack}.get(args.action, _fetch)(args)]
    if args.json:
        print_json({"paths": paths})
    elif paths:
        say("\n".join(paths))
    return Exit.PASSED if paths else Exit.INCOMPLETE


def _pack(args: argparse.Namespace) -> list[Path]:
    transfer.pack(RunFolder.at(args.run), args.archive, artifacts=not args.no_artifacts)
    return [args.archive]


def _unpack(args: argparse.Namespace) -> list[Path]:
    archives = transfer.find_archives(args.archives)
    if args.as_one:
        return [transfer.unpack_as_one(archives, args.out, progress).path]
    return [folder.path for folder in transfer.unpack(archives, args.out, progress)]


def _fetch(args: argparse.Namespace) -> list[Path]:
    from pipeline.report.actions import set_outputs

    fetch = transfer.fetch_history if args.action == "history" else transfer.fetch_last_good
    archive = fetch(
        _needed("--repository", args.repository or os.environ.get("GITHUB_REPOSITORY")),
        _needed("--workflow", args.workflow or transfer.calling_workflow()),
        _needed("--branch", args.branch or transfer.target_branch()),
        args.artifact,
        args.out,
        progress,
    )
    set_outputs({"name": archive.stem if archive else ""})
    return [archive] if archive else []


def _needed(option: str, value: str | None) -> str:
    if not value or not value.strip():
        raise BadInput(f"outside GitHub Actions, this command needs {option}")
    return value.strip()
