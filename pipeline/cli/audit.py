"""`rocm-pipeline audit`."""

import argparse
from collections import Counter
from pathlib import Path

from pipeline.binaries.audit import audit, findings
from pipeline.cli.output import print_json, say
from pipeline.config.gpus import shipped_families
from pipeline.errors import BadInput, Exit
from pipeline.record.audit import FileAudit, Kernel
from pipeline.text import counted, listed

_KERNELS_SHOWN = 20
_ROW = "    {:<10} {:>5} {:>5} {:>7} {:>6} {:>6} {:>8} {:>5}  {}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="wheels, libraries, objects or folders")
    parser.add_argument(
        "--with",
        dest="provided_by",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a library, wheel or folder that provides symbols and is not audited itself",
    )
    parser.add_argument("--target", action="append", default=[], metavar="GFX", help="fail without code for this")
    parser.add_argument("--kernel", action="append", default=[], metavar="GLOB", help="fail if a target lacks this")
    parser.add_argument("--all", action="store_true", help="list every kernel and every external symbol")


def run(args: argparse.Namespace) -> Exit:
    files = audit(args.files, provided_by=args.provided_by)
    if not files:
        raise BadInput(f"there is no binary in {listed(map(str, args.files))}")
    words = [word for text in args.target for word in text.replace(",", " ").replace(";", " ").split()]
    families = {name.lower(): targets for name, targets in shipped_families().items()}
    targets = [target for word in words for target in families.get(word.lower(), [word])]
    found = findings(files, targets=targets, kernels=args.kernel)
    verdict = "failed" if found else "passed"
    if args.json:
        print_json({"verdict": verdict, "files": files, "findings": found})
    else:
        for file in files:
            _show(file, everything=args.all)
        for finding in found:
            say(f"{finding.kind}: {finding.message}")
        say(f"{verdict}: {counted(len(files), 'file')}, {counted(len(found), 'finding')}")
    return Exit.FAILED if found else Exit.PASSED


def _show(file: FileAudit, *, everything: bool) -> None:
    say(file.path)
    counts = Counter(kernel.target for kernel in file.kernels)
    targets = [f"{target} ({counted(counts[target], 'kernel')})" for target in file.targets]
    say(f"  targets: {', '.join(targets) or 'none'}")
    if file.kernels:
        _show_kernels(file.kernels, len(file.kernels) if everything else _KERNELS_SHOWN)
    for symbol in file.unresolved:
        say(f"  unresolved: {symbol}")
    if file.external:
        libraries = f" ({', '.join(file.missing_libraries)})" if file.missing_libraries else ""
        say(f"  external: {counted(len(file.external), 'symbol')} left to files not given{libraries}")
    for symbol in file.external if everything else ():
        say(f"    {symbol}")
    say()


def _show_kernels(kernels: list[Kernel], most: int) -> None:
    say(_ROW.format("target", "VGPRs", "SGPRs", "scratch", "spills", "LDS", "code", "waves", "kernel"))
    for k in sorted(kernels, key=lambda kernel: -kernel.scratch_bytes)[:most]:
        figures = k.vgprs, k.sgprs, k.scratch_bytes, k.vgpr_spills + k.sgpr_spills, k.lds_bytes, k.code_bytes
        say(_ROW.format(k.target, *figures, k.occupancy or "-", k.name))
    if len(kernels) > most:
        say(f"    and {len(kernels) - most:,} more (--all lists them)")
