"""`rocm-pipeline diagnose`: the root cause in the log of a failed build."""

import argparse
import io
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from pipeline.cli.output import print_json, say
from pipeline.diagnose.inputs import logs_in, open_logs
from pipeline.diagnose.logs import diagnose_logs, in_order
from pipeline.diagnose.rulebook import Rule, load_rules
from pipeline.diagnose.source_tree import check_trees, with_sources
from pipeline.errors import Exit
from pipeline.record.findings import Finding
from pipeline.text import counted

_IN_FULL = 5
_FOLLOW_ON_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="a file, folder, .gz, .zip, - or an Actions run URL")
    parser.add_argument("--rules", action="append", default=[], type=Path, metavar="FILE", help="more rules, in YAML")
    parser.add_argument(
        "--source", type=Path, metavar="DIR", help="the sources, to explain missing symbols and hipified lines"
    )
    parser.add_argument(
        "--build", type=Path, metavar="DIR", help="the build directory, for the values of CMake's options"
    )
    parser.add_argument("--failed", action="store_true", help="the step is known to have failed, whatever its log says")


def run(args: argparse.Namespace) -> Exit:
    check_trees(args.source, args.build)
    rules = load_rules(args.rules)
    findings = in_order(
        finding for log in dict.fromkeys(args.logs) for finding in _diagnose(log, rules, failed=args.failed)
    )
    findings = with_sources(findings, args.source, args.build)
    if args.json:
        print_json({"verdict": "failed" if findings else "passed", "findings": findings})
    else:
        say("\n".join(_lines(findings)))
    return Exit.FAILED if findings else Exit.PASSED


def _diagnose(log: str, rules: Sequence[Rule], *, failed: bool) -> list[Finding]:
    if log == "-":
        stream = cast(io.BufferedReader, sys.stdin.buffer)
        return diagnose_logs(logs_in(stream, "<stdin>"), "<stdin>", rules, failed=failed)
    if not log.startswith(("https://", "http://")):
        return diagnose_logs(open_logs(Path(log), log), log, rules, failed=failed)
    from pipeline.sources.github import download_run_logs

    with tempfile.TemporaryDirectory() as folder:
        archive = download_run_logs(log, Path(folder, "logs.zip"))
        return diagnose_logs(open_logs(archive, log), log, rules, failed=failed)


def _lines(findings: list[Finding]) -> Iterator[str]:
    if not findings:
        yield "No failure found."
    for finding in findings[:_IN_FULL]:
        yield f"{finding.kind}: {finding.message}"
        yield from (f"  {label:<14}{value}" for label, value in _facts(finding) if value)
        yield from (f"  | {line}" for line in finding.excerpt)
        yield from (f"  {sentence}" for sentence in finding.explanation)
        yield ""
    if rest := findings[_IN_FULL:]:
        yield f"{counted(len(rest), 'more finding')}:"
        yield from (f"  {finding.input}:{finding.line}: {finding.kind}: {finding.message}" for finding in rest)


def _facts(finding: Finding) -> Iterator[tuple[str, object]]:
    times = f", {finding.repeats:,} times" if finding.repeats > 1 else ""
    yield "log", f"{finding.input}:{finding.line or 1}{times}"
    yield "confidence", "probable" if finding.confidence == "probable" else None
    yield "source", finding.location
    yield "hipified from", finding.origin
    yield "making", finding.output
    yield "wanted by", ", ".join(finding.referenced_by)
    for index, line in enumerate(finding.follow_on[:_FOLLOW_ON_SHOWN]):
        yield "" if index else "then", line
    if hidden := finding.follow_on[_FOLLOW_ON_SHOWN:]:
        yield "", f"and {len(hidden)} more (see --json)"
