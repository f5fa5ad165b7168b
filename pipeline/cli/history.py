"""`history`: store many runs in one SQLite file, and show since when a test has failed or been flaky."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from pipeline.cli import positive
from pipeline.cli.output import print_json, progress, say
from pipeline.cli.subcommands import Subcommand
from pipeline.errors import BadInput, Exit
from pipeline.history.database import check_header
from pipeline.text import counted

_OUTCOMES = {"added": "added", "updated": "updated", "already-there": "already in the history, which is unchanged"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, parser_class=Subcommand)
    add = actions.add_parser("add", help="store runs, or the JUnit reports of any CI")
    show = actions.add_parser("show", help="say since when tests have failed, which are flaky, and what got slower")
    prune = actions.add_parser("prune", help="remove old runs")
    recover = actions.add_parser("recover", help="in GitHub Actions, add the branch's runs that the history lost")
    for action in (add, show, prune, recover):
        action.add_argument("file", type=Path, metavar="FILE.db")
    add.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run, a JUnit report, or a folder of either")
    add.add_argument("--name", help="the run's name, which reports need (default: the run's folder)")
    add.add_argument("--date", help="its ISO date or time, which reports need (default: the run's start)")
    add.add_argument("--cell", metavar="ID", help="the cell that the reports are of (default: none)")
    show.add_argument("--test", action="append", default=[], metavar="ID", help="only this test or glob; may repeat")
    show.add_argument("--cell", action="append", default=[], metavar="GLOB", help="only these cells; may repeat")
    show.add_argument("--finding", action="append", default=[], metavar="ID", help="only this finding; may repeat")
    show.add_argument("--all", action="store_true", help="print every entry, not the first ten of each list")
    show.add_argument(
        "--html", nargs="?", const=True, type=Path, metavar="FILE", help="also write a page (default: FILE.html)"
    )
    prune.add_argument("--keep", type=positive, metavar="N", help="keep the newest N runs")
    prune.add_argument("--before", metavar="DATE", help="keep the runs from this ISO date on")
    recover.add_argument("name", metavar="NAME", help="the `name` that build.yml was given")


def run(args: argparse.Namespace) -> Exit:
    {"add": _add, "show": _show, "prune": _prune, "recover": _recover}[args.action](args)
    return Exit.PASSED


def _add(args: argparse.Namespace) -> None:
    from pipeline.history.adding import add
    from pipeline.history.entries import entries_of

    if args.file.exists():
        check_header(args.file)
    _say_outcomes(args, add(args.file, entries_of(args.runs, args.name, args.date, args.cell)))


def _recover(args: argparse.Namespace) -> None:
    from tempfile import TemporaryDirectory

    from pipeline.history.adding import add
    from pipeline.history.entries import entries_of, workflow_run_name
    from pipeline.history.recovery import download_record, lost_runs
    from pipeline.run.transfer import calling_workflow, target_branch, unpack_as_one

    repository, workflow, branch = os.environ.get("GITHUB_REPOSITORY"), calling_workflow(), target_branch()
    if not (repository and workflow and branch):
        raise BadInput("`history recover` works only in GitHub Actions")
    outcomes = []
    for run_id in lost_runs(args.file, repository, workflow, branch, args.name):
        with TemporaryDirectory() as scratch:
            try:
                packed = download_record(repository, run_id, args.name, Path(scratch))
                folder = unpack_as_one([packed], Path(scratch, "run"), progress)
                outcomes += add(args.file, entries_of([folder.path], workflow_run_name(run_id), None, None))
            except BadInput as error:  # its gate may not have uploaded the record yet
                progress(f"Run {run_id} is left for a later gate: {error}")
    _say_outcomes(args, outcomes)


def _say_outcomes(args: argparse.Namespace, outcomes: Sequence[tuple[str, str]]) -> None:
    if args.json:
        print_json({"runs": [{"name": name, "outcome": outcome} for name, outcome in outcomes]})
    elif outcomes:
        say("\n".join(f"{name}: {_OUTCOMES[outcome]}" for name, outcome in outcomes))


def _prune(args: argparse.Namespace) -> None:
    from pipeline.history.adding import prune
    from pipeline.history.entries import utc

    if args.keep is None and args.before is None:
        raise BadInput("say which runs to keep, with --keep N or --before DATE")
    removed = prune(args.file, args.keep, None if args.before is None else utc(args.before, "--before"))
    if args.json:
        print_json({"removed": removed})
    else:
        say(f"Removed {counted(len(removed), 'run')}.")


def _show(args: argparse.Namespace) -> None:
    from pipeline.history.questions import answer

    page = args.file.with_suffix(".html") if args.html is True else args.html
    if page and page.is_file() and page.read_bytes().startswith(b"SQLite format"):
        raise BadInput("--html would replace a database; name another file", page)
    found = answer(args.file, args.test, args.cell, args.finding)
    if page:
        from pipeline.history.html import write_page

        write_page(page, found, args.file.name)
    if args.json:
        print_json({**asdict(found), **({"page": str(page)} if page else {})})
    else:
        from pipeline.history.text import answer_lines

        say("\n".join(answer_lines(found, everything=args.all)))
    if page:
        (progress if args.json else say)(f"Page: {page}")
