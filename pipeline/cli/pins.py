"""`pins`: check, update, import, export and compare pins."""

import argparse
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.cli.output import print_json, progress, say
from pipeline.cli.subcommands import Subcommand
from pipeline.errors import VERDICTS, Exit
from pipeline.text import counted

if TYPE_CHECKING:
    from pipeline.pins.diff import Difference
    from pipeline.pins.move import Moves

_ANY_PINS = "a matrix, related_commits, a PyTorch checkout, ci_commit_pins, a TheRock manifest, a torch wheel or a run"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, parser_class=Subcommand)
    check = actions.add_parser("check", help="find floating, untrusted and inconsistent pins")
    check.add_argument("file", nargs="?", default="default", metavar="FILE", help=f"{_ANY_PINS} (default: default)")
    check.add_argument("--trust", action="append", default=[], metavar="OWNER", help="trust this owner too; may repeat")
    update = actions.add_parser("update", help="move pins to the heads of their branches and to the newest ROCm")
    take = actions.add_parser("import", help="take the matrix's pins from another file")
    take.add_argument("file", metavar="FROM", help=_ANY_PINS)
    export = actions.add_parser("export", help="write the matrix's pins into the rows of related_commits")
    export.add_argument("file", type=Path, metavar="RELATED_COMMITS")
    diff = actions.add_parser("diff", help="list the commits between two sets of pins")
    diff.add_argument("before", metavar="BEFORE", help=_ANY_PINS)
    diff.add_argument("after", metavar="AFTER")
    for action in (check, diff):
        action.add_argument("--offline", action="store_true", help="contact no repository")
    for action in (update, take, export):
        action.add_argument("matrix", nargs="?", default="default", metavar="MATRIX", help="(default: default)")
        action.add_argument("--cell", action="append", default=[], metavar="GLOB", help="only these cells' pins")
        action.add_argument(
            "--component", action="append", default=[], metavar="NAME", help="only this component or toolchain"
        )
        action.add_argument("--dry-run", action="store_true", help="list the changes, and write nothing")


def run(args: argparse.Namespace) -> Exit:
    return {"check": _check, "diff": _diff}.get(args.action, _move)(args)


def _check(args: argparse.Namespace) -> Exit:
    from pipeline.pins.check import check_pins
    from pipeline.pins.hosts import Hosts
    from pipeline.pins.read import read_pins

    hosts = None if args.offline else Hosts(progress)
    found = read_pins(args.file, hosts)
    result = check_pins(found.pins, found.trusted_owners + args.trust, hosts, datetime.now(UTC).date())
    status = Exit.FAILED if result.findings else Exit.INCOMPLETE if result.not_checked and hosts else Exit.PASSED
    if args.json:
        print_json({"verdict": VERDICTS[status], "pins": len(found.pins), **vars(result)})
        return status
    for finding in result.findings:
        say(f"{finding.location}: {finding.kind}: {finding.message}")
    for finding in result.allowed:
        say(f"{finding.location}: allowed: {finding.message}")
    for item in result.not_checked:
        say(f"not checked: {item.pin}, {item.what}: {item.reason}")
    counts = counted(len(found.pins), "pin"), counted(len(result.findings), "finding")
    say(f"{VERDICTS[status]}: {', '.join(counts)}, {counted(len(result.not_checked), 'check')} not made")
    return status


def _move(args: argparse.Namespace) -> Exit:
    from pipeline.config.load import find_matrix
    from pipeline.pins import move
    from pipeline.pins.hosts import Hosts
    from pipeline.pins.read import matrix_pins, read_pins
    from pipeline.pins.wheel import is_wheel

    found = matrix_pins(find_matrix(args.matrix))
    pins, hosts = move.chosen(found, args.cell, args.component), Hosts(progress)
    if args.action == "update":
        moves = move.plan_update(found, pins, hosts)
    elif args.action == "import" and is_wheel(args.file):
        moves = move.plan_wheel_import(found, pins, read_pins(args.file).pins, hosts, overrides=bool(args.cell))
    elif args.action == "import":
        moves = move.plan_import(found, pins, read_pins(args.file, hosts).pins, overrides=bool(args.cell))
    else:
        moves = move.plan_export(pins, args.file, overrides=bool(args.cell))
    if not args.dry_run:
        move.write_moves(moves, None if args.action == "export" else found.path)
    if args.json:
        print_json({"changed": bool(moves.changes), "changes": moves.changes, "kept": moves.kept})
    else:
        _say_moves(moves, dry_run=args.dry_run)
    return Exit.PASSED


def _label(name: str, scope: str) -> str:
    return f"{name} ({scope})" if scope else name


def _say_moves(moves: "Moves", *, dry_run: bool) -> None:
    for change in moves.changes:
        what = f"{_label(change.name, change.scope)} {change.key}"
        say(f"{change.file}:{change.line}: {what}: {change.before or 'none'} -> {change.after}")
    for kept in moves.kept:
        say(f"kept {_label(kept.name, kept.scope)}: {kept.reason}")
    say(f"{counted(len(moves.changes), 'value')} {'would change' if dry_run else 'changed'}")


def _diff(args: argparse.Namespace) -> Exit:
    from pipeline.pins.diff import diff_pins
    from pipeline.pins.hosts import Hosts
    from pipeline.pins.read import read_pins

    hosts = None if args.offline else Hosts(progress)
    differences = diff_pins(read_pins(args.before, hosts), read_pins(args.after, hosts), hosts)
    status = Exit.INCOMPLETE if hosts and any(one.not_listed for one in differences) else Exit.PASSED
    if args.json:
        print_json({"verdict": VERDICTS[status], "changes": differences})
        return status
    for difference in differences:
        _say_difference(difference)
    say(counted(len(differences), "difference"))
    return status


def _say_difference(one: "Difference") -> None:
    from pipeline.sources.addresses import Address

    say(f"{_label(one.name, one.scope)}: {one.before or 'none'} -> {one.after or 'none'}")
    if one.repository_before and one.repository and Address.of(one.repository_before) != Address.of(one.repository):
        say(f"  {one.repository_before} -> {one.repository}")
    for sign, commits in (("+", one.added), ("-", one.removed)):
        for commit in commits:
            say(f"  {sign} {commit.id[:12]} {commit.subject}")
    if one.not_listed:
        say(f"  commits not listed: {one.not_listed}")
