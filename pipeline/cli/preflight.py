"""`preflight`: say whether a change will compile and link, without building it."""

import argparse
import sys
from pathlib import Path

import msgspec

from pipeline.cli.output import print_json, progress
from pipeline.cli.runs import add_machine_options, shard
from pipeline.cli.selection import add_matrix, add_select, add_try, chosen_matrix, try_arguments, with_tries
from pipeline.config.values import parse_seconds
from pipeline.errors import BadInput, Exit
from pipeline.preflight.command import PreflightRequest, PreflightResult, preflight
from pipeline.preflight.examine import DEFAULT_BUDGET
from pipeline.preflight.without_inventory import NoInventoryRequest, matrix_for, preflight_without_inventory
from pipeline.record.folder import RunFolder
from pipeline.record.preflight import find_preflights
from pipeline.redaction import without_credentials
from pipeline.report.preflight import print_preflight, publish_preflight
from pipeline.run.watching import watching
from pipeline.runtime.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix(parser)
    add_select(parser)
    add_try(parser)
    add_machine_options(parser)
    parser.add_argument("--inventory", type=Path, metavar="RUN", help="an earlier build of the same cells")
    parser.add_argument(
        "--budget",
        type=_seconds,
        metavar="TIME",
        help=f"for compiling each component of a cell, such as 10m (default with --inventory: {DEFAULT_BUDGET}s)",
    )
    parser.add_argument("--shard", type=shard, metavar="N/M", help="compile this part of the stale objects")
    parser.add_argument(
        "--from-shards",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="a shard's --out, or a folder of them: link what they compiled, and compile the rest; may repeat",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the logs (default: a new folder in rocm-runs)")
    alone = parser.add_argument_group("torch extensions, which need no inventory and no ROCm torch")
    alone.add_argument("--extension", type=Path, metavar="DIR", help="a project with a setup.py, in place of a matrix")
    alone.add_argument("--target", action="extend", nargs="+", default=[], metavar="GFX", help="targets or families")
    alone.add_argument("--torch", metavar="WHEEL|PATH", help="the torch whose headers and builder to use")


def run(args: argparse.Namespace) -> Exit:
    if args.extension and (args.matrix or args.inventory or args.cell or args.component or try_arguments(args)):
        raise BadInput("--extension takes the place of a matrix; give it --target, and no options of a matrix")
    if args.target and not args.extension:
        raise BadInput("--target goes with --extension; choose among a matrix's targets with --cell")
    if args.torch and args.inventory:
        raise BadInput("--torch is for checking an extension without --inventory; give one of them")
    if (args.shard or args.from_shards) and not args.inventory:
        raise BadInput("--shard and --from-shards go with --inventory, which says which objects are stale")
    if args.shard and args.from_shards:
        raise BadInput("--from-shards finishes what the shards began, so it takes no --shard")
    return _check_matrix(args) if args.inventory else _check_without_inventory(args)


def _seconds(text: str) -> float:
    try:
        return float(parse_seconds(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _arguments(args: argparse.Namespace) -> list[str]:
    options = {"--extension": args.extension, "--torch": args.torch, "--executor": args.executor}
    words = [word for option, value in options.items() if value for word in (option, str(value))]
    return [without_credentials(word) for word in (*filter(None, [args.matrix]), *try_arguments(args), *words)]


def _check_without_inventory(args: argparse.Namespace) -> Exit:
    matrix = matrix_for(args.extension, args.target) if args.extension else chosen_matrix(args)
    context = Context(progress, args.executor, args.jobs)
    request = NoInventoryRequest(
        matrix=with_tries(matrix, args, context.trees),
        written=matrix,
        cells=args.cell,
        components=args.component,
        torch=args.torch,
        project=args.extension,
        budget=args.budget,
        out=args.out,
        arguments=_arguments(args),
    )
    with watching(context, [cell.id for cell in request.selected()]) as shown:
        result = preflight_without_inventory(context, request, shown)
    return show_preflight(result, args)


def _check_matrix(args: argparse.Namespace) -> Exit:
    inventory, matrix = RunFolder.at(args.inventory), chosen_matrix(args)
    from_shards = find_preflights(args.from_shards)
    if args.from_shards and not from_shards:
        raise BadInput("not a preflight: it has no preflight.json; give the --out of a shard", args.from_shards[0])
    context = Context(progress, args.executor, args.jobs)
    request = PreflightRequest(
        matrix=with_tries(matrix, args, context.trees),
        inventory=inventory,
        cells=args.cell,
        components=args.component,
        budget=DEFAULT_BUDGET if args.budget is None else args.budget,
        shard=args.shard,
        from_shards=from_shards,
        out=args.out,
        arguments=_arguments(args),
    )
    with watching(context, [cell.id for cell in request.selected()]) as shown:
        result = preflight(context, request, shown)
    return show_preflight(result, args)


def show_preflight(result: PreflightResult, args: argparse.Namespace) -> Exit:
    for fault in dict.fromkeys(map(str, result.faults)):
        progress(f"rocm-pipeline: {fault}")
    publish_preflight(result.record, result.run)
    if args.json:
        print_json(msgspec.structs.asdict(result.record))
    print_preflight(result.record, result.run, sys.stderr if args.json else sys.stdout)
    return result.status
