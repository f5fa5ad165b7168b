"""The check of extensions: capture each one's commands, run every distinct pass once, and give each its verdict."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from pipeline.binaries import checks
from pipeline.config.matrix import Expect
from pipeline.plan.cells import Cell
from pipeline.preflight.extension.capture import Captured, capture
from pipeline.preflight.extension.compiling import HipifiedCopy, Outcome
from pipeline.preflight.extension.passes import Pass, passes_of
from pipeline.preflight.extension.toolchain import ExtensionToolchain
from pipeline.preflight.results import ComponentResult
from pipeline.recipes.job import Job, workspace
from pipeline.record.audit import FileAudit, Kernel
from pipeline.record.findings import Finding
from pipeline.record.preflight import Checked
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput
from pipeline.store.entries import empty_folder
from pipeline.text import listed

_Key = tuple[str, Pass]  # with the identity of the copy that it compiles


@dataclass
class Extension:
    """One component of one cell, patched."""

    cell: Cell
    name: str
    tree: str
    output: CellOutput
    toolchain: ExtensionToolchain
    has_gpu: bool  # what setup.py is told
    captured: Captured = field(default_factory=Captured)
    objects: list[list[_Key]] = field(default_factory=list)  # the passes of each, the host's first
    copy: HipifiedCopy = field(init=False)

    @property
    def expect(self) -> Expect:
        return self.cell.components[self.name].expect

    @property
    def host_objects(self) -> list[Path]:
        return [self.copy.object_of(keys[0][1]) for keys in self.objects]


def check_extensions(
    context: Context, matrix: str, extensions: Sequence[Extension], budget: float | None
) -> list[ComponentResult]:
    """A finding's `input` is relative to the folder of the run."""
    jobs = [_job(context, matrix, extension) for extension in extensions]
    with ExitStack() as locks:
        for name in sorted(job.root.name for job in jobs):
            locks.enter_context(context.store.lock(name))
        context.each(
            lambda pair: _configure(context, *pair), zip(extensions, jobs, strict=True), context.resources.cores
        )
        deadline = time.monotonic() + (math.inf if budget is None else budget)
        # The first extension that has a pass runs it, and keeps its log and its object.
        owners = {key: each for each in reversed(extensions) for keys in each.objects for key in keys}
        objects = [keys for extension in extensions for keys in extension.objects]
        outcomes = _run(context, {host: owners[host] for host, *_ in objects}, deadline)
        # The host's pass parses the kernels too, so what fails there would fail again for every target.
        devices = (key for host, *keys in objects if outcomes[host] is None for key in keys)
        outcomes |= _run(context, {key: owners[key] for key in devices}, deadline)
        return [_result(extension, outcomes, owners) for extension in extensions]


def _job(context: Context, matrix: str, extension: Extension) -> Job:
    cell, toolchain = extension.cell, extension.toolchain
    root = workspace(context.store.root, "extension", matrix, cell.id, extension.name)
    borrowed = replace(cell, toolchain=toolchain.cell.toolchain, toolchain_name=toolchain.cell.toolchain_name)
    return Job(cell=borrowed, name=extension.name, root=root, needs=toolchain.folders, writable_source=True)


def _configure(context: Context, extension: Extension, job: Job) -> None:
    toolchain, rocm = extension.toolchain, extension.cell.toolchain.rocm
    for name in ("build", "out"):
        empty_folder(job.folders[name].path)
    job.make_folders()
    context.trees.checkout(extension.tree, job.folders["src"].path)
    captured = extension.captured = capture(toolchain, job, extension.output, has_gpu=extension.has_gpu)
    wanted = rocm.version if rocm and not (toolchain.torch and toolchain.torch.is_exact) else None
    other_rocm = wanted if wanted and wanted.split(".")[:2] != captured.hip.split(".")[:2] else None
    extension.copy = HipifiedCopy(context, toolchain.executor, job, extension.output, other_rocm, toolchain.torch)
    host_arch = next(iter(toolchain.cell.targets), "")
    extension.objects = [
        [(extension.copy.identity, run) for run in passes_of(command, job.cell.targets, host_arch)]
        for command in captured.commands
    ]


def _run(context: Context, owners: Mapping[_Key, Extension], deadline: float) -> dict[_Key, Outcome]:
    def check(key: _Key) -> Outcome:
        context.stop_if_cancelled()
        owner = owners[key]
        owner.output.announce(f"compile {key[1].name}")
        outcome = owner.copy.check(key[1], deadline)
        if isinstance(outcome, Finding):
            outcome.input = f"cells/{owner.cell.id}/{outcome.input}"
        return outcome

    workers = min((context.resources.jobs(owner.copy.job.component, 1) for owner in owners.values()), default=1)
    return dict(zip(owners, context.each(check, owners, workers), strict=True))


def _result(
    extension: Extension, outcomes: Mapping[_Key, Outcome], owners: Mapping[_Key, Extension]
) -> ComponentResult:
    by_object = [[outcomes[key] for key in keys if key in outcomes] for keys in extension.objects]
    flat = [outcome for passes in by_object for outcome in passes]
    findings = [structs.replace(each, cells=[extension.cell.id]) for each in flat if isinstance(each, Finding)]
    reasons = list(dict.fromkeys([*extension.captured.reasons, *(each for each in flat if isinstance(each, str))]))
    judged = sum(not any(isinstance(each, str) for each in passes) for passes in by_object)
    checked = Checked(objects=len(by_object), stale=len(by_object), compiled=judged)
    if extension.expect.kernels and not (findings or reasons):
        compiled = [owners[key].copy.kernels(key[1]) for keys in extension.objects for key in keys[1:]]
        if None in compiled:
            reasons.append("its kernels get their code only when it is linked, so 'expect.kernels' is not checked")
        else:
            findings = _missing_kernels(extension, [kernel for found in compiled for kernel in found or ()])
    if findings:
        return ComponentResult("will-fail", findings=findings, checked=checked)
    if not extension.captured.reasons:
        reasons += _missing_targets(extension)
    return ComponentResult("incomplete" if reasons else "no-fault-found", reasons, checked=checked)


def _missing_kernels(extension: Extension, kernels: list[Kernel]) -> list[Finding]:
    """The audit's own findings, as the build would give them."""
    targets = extension.cell.targets if extension.expect.targets else sorted({kernel.target for kernel in kernels})
    objects = FileAudit(path=extension.name, targets=list(targets), kernels=kernels)
    found = checks.findings([objects], kernels=extension.expect.kernels)
    return [structs.replace(each, cells=[extension.cell.id], component=extension.name) for each in found]


def _missing_targets(extension: Extension) -> list[str]:
    """Detects a setup.py that leaves out its GPU sources, since the rest would compile without an error."""
    built = {run.target for keys in extension.objects for _, run in keys}
    missing = [target for target in extension.cell.targets if target not in built]
    if not missing or not extension.expect.targets:
        return []
    return [f"setup.py compiles no GPU source for {listed(missing)}; look at what it makes its kernels depend on"]
