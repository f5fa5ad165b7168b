"""`bisect`: find the commit that broke a cell."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from pipeline.bisect.request import Bisection, BisectRequest
from pipeline.bisect.search import bisect
from pipeline.cli.output import print_json, progress
from pipeline.cli.runs import add_machine_options
from pipeline.cli.selection import add_matrix, add_try, chosen_matrix, try_arguments, with_tries
from pipeline.errors import BadInput, Exit
from pipeline.record.folder import RunFolder
from pipeline.redaction import without_credentials
from pipeline.report.terminal import print_findings
from pipeline.runtime.context import Context
from pipeline.sources.fetch import resolve_ref
from pipeline.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The first --source is required, has the form NAME=REPO, and is the one that is bisected."
    add_matrix(parser)
    parser.add_argument("--cell", required=True, metavar="ID", help="the cell that fails")
    parser.add_argument("--good", required=True, type=_word, metavar="REF", help="a commit without the failure")
    parser.add_argument("--bad", required=True, type=_word, metavar="REF", help="a later one with it")
    parser.add_argument("--test", type=_word, metavar="ID", help="follow this test, and run no other")
    parser.add_argument("--finding", type=_word, metavar="ID", help="follow this one (default: the first that is new)")
    parser.add_argument("--skip", action="append", default=[], metavar="REF", help="step over this commit; may repeat")
    parser.add_argument("--no-preflight", action="store_true", help="judge every commit by a real build")
    add_try(parser)
    add_machine_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the runs that confirm it (default: in rocm-runs)")


def _word(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()


def run(args: argparse.Namespace) -> Exit:
    new_context = partial(Context, progress, args.executor, args.jobs)
    found = bisect(new_context, _request(new_context(), args))
    if args.json:
        print_json(asdict(found))
    shown = replace(RunFolder(Path(found.run)).read(), findings=[found.finding])
    print_findings(
        shown, before=_steps(found), after=list(_answer(found)), file=sys.stderr if args.json else sys.stdout
    )
    return Exit.FAILED if found.first_bad else Exit.INCOMPLETE


def _request(context: Context, args: argparse.Namespace) -> BisectRequest:
    moving, *others = args.source or [""]
    name, _, place = (part.strip() for part in moving.partition("="))
    if not place or "#" in place:
        raise BadInput("name what to bisect as --source NAME=REPO, with no '#'; --good and --bad name its commits")

    def with_sources(*sources: str) -> argparse.Namespace:
        return argparse.Namespace(**{**vars(args), "source": sources})

    matrix = with_tries(chosen_matrix(args), with_sources(f"{name}={place}#{args.good}", *others), context.trees)
    repository = matrix.components[name].source.repository or place
    bad, *skips = (resolve_ref(context.trees, repository, ref, progress) for ref in (args.bad, *args.skip))
    words = [args.matrix, *try_arguments(with_sources(*others)), *(["--executor", args.executor] * bool(args.executor))]
    return BisectRequest(
        matrix=matrix,
        component=name,
        cell=args.cell.strip(),
        bad=bad,
        test=args.test,
        finding=args.finding and args.finding.lower(),
        skips=skips,
        preflight=not args.no_preflight,
        out=args.out,
        arguments=[without_credentials(word) for word in words if word],
    )


def _steps(found: Bisection) -> list[str]:
    rows = [f"  {step.commit[:12]}  {step.verdict:<4}  {step.by:<9}  {step.subject}" for step in found.steps]
    return [f"Steps, over {counted(found.commits, 'commit')}:", *rows, *(f"Note: {note}" for note in found.notes)]


def _answer(found: Bisection) -> Iterator[str]:
    latest = {step.commit: step for step in found.steps}
    if found.first_bad:
        yield f"First bad commit: {found.first_bad} {latest[found.first_bad].subject}"
    else:
        yield f"The first bad commit is one of these {len(found.candidates):,}; only the last could be judged:"
        for commit in found.candidates:
            yield from (f"  {commit} {latest[commit].subject}", f"    {latest[commit].reason}")
    yield f"Followed: {found.finding.id}: {found.finding.message}"
    yield f"Confirmed by: {found.run}"
    yield f"Good before it: {found.parent_run}"
