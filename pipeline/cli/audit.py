"""`rocm-pipeline audit`."""

import argparse
from collections import Counter
from pathlib import Path

from pipeline.binaries.request import audit_files
from pipeline.cli.output import print_json, say
from pipeline.errors import Exit
from pipeline.record.audit import FileAudit, Kernel
from pipeline.text import counted

_KERNELS_SHOWN, _SYMBOLS_SHOWN = 20, 5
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
    parser.add_argument("--target", action="append", default=[], metavar="GFX", help="fail if this target has no code")
    parser.add_argument(
        "--kernel", action="append", default=[], metavar="GLOB", help="fail if a target lacks this kernel"
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="CHECK",
        help="fail on what is otherwise only listed: libraries, run-paths, platform-tag or platform-tag=TAG",
    )
    parser.add_argument(
        "--preload",
        action="append",
        default=[],
        metavar="GLOB",
        help="a library that is loaded first, with RTLD_GLOBAL",
    )
    parser.add_argument("--all", action="store_true", help="list every kernel and every external symbol")


def run(args: argparse.Namespace) -> Exit:
    files, found = audit_files(
        args.files,
        provided_by=args.provided_by,
        targets=args.target,
        kernels=args.kernel,
        expect=args.expect,
        preloads=args.preload,
    )
    verdict = "failed" if found else "passed"
    if args.json:
        print_json({"verdict": verdict, "files": files, "findings": found})
    else:
        for file in files:
            _show(file, everything=args.all)
        for finding in found:
            say(f"{finding.kind}: {finding.message}")
        undecided = sum(bool(file.undecided) for file in files)
        caveat = f"; {counted(undecided, 'file')} could not be judged in full" if undecided else ""
        say(f"{verdict}: {counted(len(files), 'file')}, {counted(len(found), 'finding')}{caveat}")
    return Exit.FAILED if found else Exit.PASSED


def _show(file: FileAudit, *, everything: bool) -> None:
    say(file.path)
    counts = Counter(kernel.target + kernel.features for kernel in file.kernels)
    targets = [f"{target} ({counted(counts[target], 'kernel')})" for target in file.target_ids]
    say(f"  targets: {', '.join(targets) or 'none'}")
    if file.kpack_paths:
        say(f"  split: its device code is in {', '.join(file.kpack_paths)}")
    if file.kernels:
        _show_kernels(file.kernels, len(file.kernels) if everything else _KERNELS_SHOWN)
    for symbol in file.unresolved:
        say(f"  unresolved: {symbol}")
    if file.external:
        libraries = f" ({', '.join(file.missing_libraries)})" if file.missing_libraries else ""
        say(f"  external: {counted(len(file.external), 'symbol')} left to files not given{libraries}")
    for symbol in file.external if everything else ():
        say(f"    {symbol}")
    for undecided in file.undecided:
        count = f"{counted(len(undecided.symbols), 'symbol')}; " if undecided.symbols else ""
        say(f"  undecided: {count}{undecided.reason}")
        for symbol in undecided.symbols[: None if everything else _SYMBOLS_SHOWN]:
            say(f"    {symbol}")
    _show_libraries(file)
    say()


def _show_libraries(file: FileAudit) -> None:
    for fault in file.load_faults:
        say(f"  cannot load: {fault.library}")
    if file.unprovided_libraries:
        say(f"  neither shipped, the system's nor a dependency's: {', '.join(file.unprovided_libraries)}")
    if file.builder_paths:
        say(f"  run paths into the builder: {', '.join(file.builder_paths)}")
    if file.system_versions:
        versions = ", ".join(f"{prefix}_{number}" for prefix, number in file.system_versions.items())
        say(f"  needs: {versions}" + (f" ({file.oldest_platform} or newer)" if file.oldest_platform else ""))
    for text in file.platform_faults:
        say(f"  platform tag: {text}")


def _show_kernels(kernels: list[Kernel], most: int) -> None:
    say(_ROW.format("target", "VGPRs", "SGPRs", "scratch", "spills", "LDS", "code", "waves", "kernel"))
    for k in sorted(kernels, key=lambda kernel: -kernel.scratch_bytes)[:most]:
        figures = k.vgprs, k.sgprs, k.scratch_bytes, k.vgpr_spills + k.sgpr_spills, k.lds_bytes, k.code_bytes
        say(_ROW.format(k.target, *figures, k.occupancy or "-", k.name))
    if len(kernels) > most:
        say(f"    and {len(kernels) - most:,} more (--all lists them)")
