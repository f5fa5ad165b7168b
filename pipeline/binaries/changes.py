"""How each kernel's machine code differs between two builds."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from pipeline.binaries.checks import kernel_matches
from pipeline.config.matrix import KernelLimits
from pipeline.record.audit import FileAudit, Kernel, KernelChange


def kernel_changes(
    before: Sequence[FileAudit], after: Sequence[FileAudit], limits: Sequence[KernelLimits] = ()
) -> list[KernelChange]:
    """Kernels that changed, came or went, those over a limit first. Moving to another file is no change."""
    old, new = _by_name(before), _by_name(after)
    changes = [
        KernelChange(name=name, target=target, before=old.get((name, target)), after=new.get((name, target)))
        for name, target in sorted(old.keys() | new.keys())
        if old.get((name, target)) != new.get((name, target))
    ]
    for change in changes:
        applying = (limit for limit in limits if any(kernel_matches(change.name, glob) for glob in limit.kernels))
        change.over_limit = list(dict.fromkeys(fault for limit in applying for fault in _faults(change, limit)))
    return sorted(changes, key=lambda change: not change.over_limit)


def _by_name(audits: Sequence[FileAudit]) -> dict[tuple[str, str], Kernel]:
    """Static kernels and xnack variants can share a name; the costliest stands for them."""
    kernels = sorted((kernel for file in audits for kernel in file.kernels), key=_cost)
    return {(kernel.name, kernel.target): structs.replace(kernel, features="") for kernel in kernels}


def _cost(kernel: Kernel) -> tuple[int, ...]:
    return kernel.scratch_bytes, _spills(kernel), kernel.vgprs, kernel.sgprs, kernel.code_bytes, kernel.lds_bytes


def _spills(kernel: Kernel) -> int:
    return kernel.vgpr_spills + kernel.sgpr_spills


def _faults(change: KernelChange, limit: KernelLimits) -> Iterator[str]:
    old, new = change.before, change.after
    if new is None and not limit.removed:
        yield "the kernel is gone, which the matrix does not allow"
    if old is None or new is None:
        return
    for what, was, now, most in (
        ("VGPRs", old.vgprs, new.vgprs, limit.vgprs_increase),
        ("SGPRs", old.sgprs, new.sgprs, limit.sgprs_increase),
        ("scratch bytes", old.scratch_bytes, new.scratch_bytes, limit.scratch_bytes_increase),
        ("spills", _spills(old), _spills(new), limit.spills_increase),
    ):
        if most is not None and now - was > most:
            yield f"{what} rose from {was:,} to {now:,}; the limit is +{most:,}"
    percent = limit.code_percent_increase
    if percent is not None and 100 * (new.code_bytes - old.code_bytes) > percent * old.code_bytes:
        yield f"code grew from {old.code_bytes:,} to {new.code_bytes:,} bytes; the limit is +{percent:g}%"
    drop = limit.occupancy_decrease
    if drop is not None and old.occupancy and new.occupancy and old.occupancy - new.occupancy > drop:
        yield f"occupancy fell from {old.occupancy} to {new.occupancy} waves; the limit is -{drop}"
