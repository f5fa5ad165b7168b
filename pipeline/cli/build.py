"""`build`: fetch, patch, build and test the cells of a matrix."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from pipeline.cli.output import print_json, progress, say
from pipeline.cli.runs import add_history, add_machine_options, show
from pipeline.cli.selection import add_matrix, add_select, add_try, chosen_matrix, try_arguments, with_tries
from pipeline.errors import BadInput, Exit
from pipeline.record.folder import RunFolder
from pipeline.redaction import without_credentials
from pipeline.run.build import BuildRequest, accept, build, named_baseline
from pipeline.run.inputs import kept_matrix
from pipeline.run.retest import check_suites, run_tests
from pipeline.run.watching import watching
from pipeline.runtime.context import Context
from pipeline.stages.cell_work import Selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix(parser)
    add_select(parser)
    add_try(parser)
    add_machine_options(parser)
    add_history(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one in rocm-runs)")
    parser.add_argument("--baseline", metavar="RUN|unpatched|none", help="what to compare with")
    parser.add_argument(
        "--reuse",
        action="append",
        default=[],
        type=Path,
        metavar="RUN",
        help="take finished components from this run; may repeat",
    )
    parser.add_argument("--no-test", action="store_true", help="leave the suites for `test`")
    parser.add_argument("--test", action="append", default=[], metavar="ID", help="then run only this test; may repeat")
    parser.add_argument("--suite", action="append", default=[], metavar="NAME", help="with --test: only in this suite")
    parser.add_argument(
        "--until",
        type=lambda word: word.strip().lower(),
        choices=["configure"],
        help="stop once the configuration is checked and two objects are compiled",
    )
    parser.add_argument("--from", dest="origin", type=Path, metavar="RUN", help="build again from a run's inputs")
    parser.add_argument("--dry-run", action="store_true", help="print every command and run none")


def run(args: argparse.Namespace) -> Exit:
    origin = RunFolder.at(args.origin) if args.origin else None
    if origin and args.matrix:
        raise BadInput("--from takes the matrix from the run; do not name one too")
    if args.until and (args.baseline or "none").strip().lower() != "none":
        raise BadInput("--until builds nothing to compare, so it takes no --baseline")
    if args.test and (args.no_test or args.until or args.baseline or args.history):
        raise BadInput("--test runs only a few tests, so it takes no --no-test, --until, --baseline or --history")
    if args.suite and not args.test:
        raise BadInput("--suite narrows --test; for whole suites, give --no-test and then use 'test RUN --suite'")
    matrix = kept_matrix(origin) if origin else chosen_matrix(args)
    context = Context(progress, args.executor, args.jobs)
    request = BuildRequest(
        matrix=with_tries(matrix, args, None),
        cells=args.cell,
        components=args.component,
        baseline=None if args.until or args.test else named_baseline(args.baseline, matrix),
        origin=origin,
        reuse=args.reuse,
        history=args.history,
        out=args.out,
        test=not (args.no_test or args.test),
        until=args.until,
        arguments=_arguments(args),
    )
    if args.test:
        check_suites(request.selected(), args.suite)
    if args.dry_run:
        return _dry_run(context, request, as_json=args.json)
    if try_arguments(args):
        accept(context, request)
        request = replace(request, matrix=with_tries(matrix, args, context.trees))
    with watching(context, [cell.id for cell in request.selected()]) as shown:
        finished = build(context, request, shown)
    if args.test and finished.run.verdict != "failed" and not finished.faults:
        selection = Selection(args.suite, tests=args.test, reuse=False)
        finished = run_tests(context, finished.folder, args.cell, args.component, selection)
    return show(finished, as_json=args.json)


def _arguments(args: argparse.Namespace) -> list[str]:
    """Returns the arguments that decide what is built, for the command that reproduces a failure."""
    inputs = ["--from", str(args.origin)] if args.origin else [args.matrix] if args.matrix else []
    words = [*inputs, *try_arguments(args), *(["--executor", args.executor] if args.executor else [])]
    return [without_credentials(word) for word in words]


def _dry_run(context: Context, request: BuildRequest, *, as_json: bool) -> Exit:
    from pipeline.run.dry_run import dry_run

    cells = dry_run(context, request)
    if as_json:
        print_json({"cells": cells})
        return Exit.PASSED
    for cell in cells:
        say(f"# {cell.id}: {cell.toolchain}")
        for action in cell.actions:
            say(f"## {action.component}: {action.stage}{f' ({action.note})' if action.note else ''}")
            if action.argv:
                path = [f"PATH={shlex.quote(':'.join(action.path))}:$PATH"] if action.path else []
                env = [f"{name}={shlex.quote(value)}" for name, value in action.env.items()]
                say(" ".join([f"cd {shlex.quote(action.cwd)} &&", *path, *env, shlex.join(action.argv)]))
        say()
    return Exit.PASSED
