"""`bisect`: find the commit that broke a cell, or fixed it."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import asdict, replace

from pipeline.bisect.graph import short
from pipeline.bisect.request import Bisection, BisectRequest
from pipeline.bisect.search import bisect
from pipeline.bisect.subjects import rocm_version
from pipeline.cli.output import print_json, progress
from pipeline.cli.runs import add_machine_options
from pipeline.cli.selection import add_matrix, add_try, chosen_matrix, try_arguments, with_tries
from pipeline.errors import BadInput, Exit
from pipeline.preflight.without_inventory import matrix_for
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run
from pipeline.redaction import without_credentials
from pipeline.report.terminal import print_findings
from pipeline.run.verdicts import EXITS
from pipeline.runtime.context import Context
from pipeline.sources.fetch import resolve_ref
from pipeline.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without --rocm or --extension, the first --source has the form NAME=REPO and is what is bisected."
    add_matrix(parser)
    parser.add_argument("--cell", metavar="ID", help="the cell that fails")
    parser.add_argument("--good", required=True, type=_word, metavar="REF", help="a commit without the failure")
    parser.add_argument("--bad", required=True, type=_word, metavar="REF", help="a later one with it")
    parser.add_argument("--find-fix", action="store_true", help="--bad is the older; find the commit that fixed it")
    parser.add_argument(
        "--rocm", nargs="?", const="", metavar="INDEX", help="search ROCm's versions, which --good and --bad then name"
    )
    parser.add_argument("--test", type=_word, metavar="ID", help="follow this test, and run no other")
    parser.add_argument("--finding", type=_word, metavar="ID", help="follow this one (default: the first that is new)")
    parser.add_argument("--skip", action="append", default=[], metavar="REF", help="step over this commit; may repeat")
    parser.add_argument("--no-preflight", action="store_true", help="judge every commit by a real build")
    add_try(parser)
    add_machine_options(parser)
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the runs that confirm it (default: in rocm-runs)")
    alone = parser.add_argument_group("torch extensions, with no ROCm torch")
    alone.add_argument(
        "--preflight-only", action="store_true", help="judge by the extension's preflight; build nothing"
    )
    alone.add_argument("--extension", type=Path, metavar="DIR", help="its repository, in place of a matrix")
    alone.add_argument("--target", type=_word, metavar="GFX", help="the target or family, with --extension")
    alone.add_argument("--torch", metavar="WHEEL|PATH", help="the torch whose headers and builder to use")


def _word(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text.strip()


def run(args: argparse.Namespace) -> Exit:
    _check_options(args)
    new_context = partial(Context, progress, args.executor, args.jobs)
    request = _request(new_context(), args)
    found = bisect(new_context, request)
    if args.json:
        print_json(asdict(found))
    if request.preflight_only:
        shown = Run(matrix=request.matrix.name, inputs="", started="", cells=[], findings=[found.finding])
    else:
        failed = RunFolder(Path(found.parent_run if request.find_fix else found.run))
        shown = replace(failed.read(), findings=[found.finding])
    noun, file = "commit" if request.component else "version", sys.stderr if args.json else sys.stdout
    print_findings(shown, before=_steps(found, noun), after=list(_answer(found, noun, request.find_fix)), file=file)
    return EXITS[found.verdict]


def _check_options(args: argparse.Namespace) -> None:
    if args.extension and (args.matrix or args.cell or try_arguments(args)):
        raise BadInput("--extension takes the place of a matrix; give it --target, and no options of a matrix")
    if args.target and not args.extension:
        raise BadInput("--target goes with --extension; choose among a matrix's targets with --cell")
    if not (args.cell or args.extension):
        raise BadInput("name the cell that fails with --cell; `plan` lists them")
    if args.preflight_only or args.extension:
        for option, given in (("--test", args.test), ("--no-preflight", args.no_preflight), ("--rocm", args.rocm)):
            if given not in (None, False):
                raise BadInput(f"{option} needs real builds, so it cannot go with --preflight-only or --extension")
    elif args.torch:
        raise BadInput("--torch goes with --preflight-only or --extension")
    if args.rocm and "://" not in args.rocm:
        raise BadInput("--rocm takes the URL of an index, or nothing; put the matrix before it")


def _request(context: Context, args: argparse.Namespace) -> BisectRequest:
    def with_sources(*sources: str) -> argparse.Namespace:
        return argparse.Namespace(**{**vars(args), "source": sources})

    name, others = None, args.source
    written = matrix_for(args.extension, [args.target or ""]) if args.extension else chosen_matrix(args)
    if args.rocm is not None:
        good, bad, *skips = map(rocm_version, (args.good, args.bad, *args.skip))
        matrix = with_tries(written, args, context.trees)
    else:
        moving, *others = [f"{next(iter(written.components))}={args.extension}"] if args.extension else others or [""]
        name, _, place = (part.strip() for part in moving.partition("="))
        if not place or "#" in place:
            raise BadInput("name what to bisect as --source NAME=REPO, with no '#'; --good and --bad name its commits")
        matrix = with_tries(written, with_sources(f"{name}={place}#{args.good}", *others), context.trees)
        source = matrix.components[name].source
        refs = (resolve_ref(context.trees, source.repository or place, ref, progress) for ref in (args.bad, *args.skip))
        good, bad, *skips = source.commit or "", *refs
    words = [args.matrix, *try_arguments(with_sources(*others)), *(["--executor", args.executor] * bool(args.executor))]
    return BisectRequest(
        matrix=matrix,
        written=written,
        component=name,
        cell=(args.cell or "*").strip(),
        good=good,
        bad=bad,
        test=args.test,
        finding=args.finding and args.finding.lower(),
        skips=skips,
        preflight=not args.no_preflight,
        preflight_only=bool(args.preflight_only or args.extension),
        torch=args.torch,
        project=args.extension,
        find_fix=args.find_fix,
        index=args.rocm or None,
        out=args.out,
        arguments=[without_credentials(word) for word in words if word],
    )


def _steps(found: Bisection, noun: str) -> list[str]:
    rows = [f"  {short(step.commit)}  {step.verdict:<4}  {step.by:<9}  {step.subject}" for step in found.steps]
    return [f"Steps, over {counted(found.commits, noun)}:", *rows, *(f"Note: {note}" for note in found.notes)]


def _answer(found: Bisection, noun: str, find_fix: bool) -> Iterator[str]:
    latest, sought = {step.commit: step for step in found.steps}, f"{'fixed' if find_fix else 'bad'} {noun}"
    if answer := found.first_bad or found.first_fixed:
        yield f"First {sought}: {answer} {latest[answer].subject}"
    else:
        yield f"The first {sought} is one of these {len(found.candidates):,}; only the last could be judged:"
        for commit in found.candidates:
            yield from (f"  {commit} {latest[commit].subject}", f"    {latest[commit].reason}")
    yield f"Followed: {found.finding.id}: {found.finding.message}"
    yield f"Confirmed by: {found.run}"
    yield f"{'Bad' if find_fix else 'Good'} before it: {found.parent_run}"
