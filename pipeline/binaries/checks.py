"""What fails an audit."""

import fnmatch
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import structs

from pipeline.binaries import gfx
from pipeline.binaries.names import qualified_name, scopes
from pipeline.record.audit import FileAudit, Kernel
from pipeline.record.findings import Finding, finding_id, merge_findings, missing_symbol_id
from pipeline.text import listed

OPTIONAL_CHECKS = ("libraries", "run-paths", "platform-tag")


def findings(
    audits: Sequence[FileAudit],
    *,
    targets: Iterable[str] = (),
    kernels: Iterable[str] = (),
    expect: Collection[str] = (),
) -> list[Finding]:
    """What cannot load, then what is expected and missing. `expect` holds some of the `OPTIONAL_CHECKS`.

    With no `targets`, the `kernels` must exist for each target that was found.
    """
    built = sorted({target for file in audits for target in file.target_ids or file.targets})
    wanted = list(dict.fromkeys(gfx.plain(target) + gfx.features(target) for target in targets))
    present = [target for target in wanted if any(gfx.serves(have, target) for have in built)]
    found = _load_faults(audits) + _unresolved(audits) + merge_findings(_optional(audits, expect))
    found += [_missing_target(target, built, audits) for target in wanted if target not in present]
    found += _without_archives(audits) if present else ()
    if present or not wanted:
        due = present or [target for target in built if target.startswith(("gfx", "sm_"))]
        found += _missing_kernels([kernel for file in audits for kernel in file.kernels], due, kernels)
    return found


def kernel_matches(name: str, glob: str) -> bool:
    """A glob may give the whole demangled name, the qualified name, or the bare one."""
    if fnmatch.fnmatchcase(name, glob):
        return True
    parts = scopes(name)
    return any(fnmatch.fnmatchcase(form, glob) for form in (parts[-1], "::".join(parts), qualified_name(name)))


def _load_faults(audits: Sequence[FileAudit]) -> list[Finding]:
    return merge_findings(
        _of_file(file, "load", "library", fault.library, f"cannot load {fault.library}: {fault.reason}")
        for file in audits
        for fault in file.load_faults
    )


def _optional(audits: Sequence[FileAudit], expect: Collection[str]) -> Iterator[Finding]:
    for file in audits:
        for name in file.unprovided_libraries if "libraries" in expect else ():
            message = f"needs {name}, which is neither shipped, the system's nor a dependency's"
            yield _of_file(file, "audit", "unprovided-library", name, message)
        if file.builder_paths and "run-paths" in expect:
            message = f"has run paths into the builder: {listed(file.builder_paths)}"
            yield _of_file(file, "audit", "run-path", "", message)
        for fault in file.platform_faults if "platform-tag" in expect else ():
            yield _of_file(file, "audit", "platform-tag", fault, fault)


def _of_file(file: FileAudit, kind: str, rule: str, identity: str, text: str) -> Finding:
    return Finding(
        id=finding_id(kind, rule, identity),
        kind=kind,
        rule=f"audit-{rule}",
        message=f"{file.path} {text}",
        input=file.path,
        referenced_by=[file.path],
        output=file.path,
    )


def _unresolved(audits: Sequence[FileAudit]) -> list[Finding]:
    found = [
        Finding(
            id=missing_symbol_id(name := qualified_name(symbol)),
            kind="link",
            rule="audit-unresolved",
            message=f"undefined symbol {name}: {file.path} needs it, and nothing will provide it when it is loaded"
            + (f"; {file.not_linked[symbol]} defines it, but is not linked" if symbol in file.not_linked else ""),
            input=file.path,
            symbols=[symbol],
            referenced_by=[file.path],
            output=file.path,
        )
        for file in audits
        for symbol in file.unresolved
    ]
    overloads: dict[str, list[str]] = {}
    for finding in found:
        overloads.setdefault(finding.id, []).extend(finding.symbols)
    return [structs.replace(first, symbols=sorted(set(overloads[first.id]))) for first in merge_findings(found)]


def _missing_target(target: str, built: list[str], audits: Sequence[FileAudit]) -> Finding:
    has = f"only for {listed(built)}" if built else "nor for any other target"
    if split := next((file for file in audits if file.kpack_paths), None):
        has += f"; {split.path} is split, so give its archive {listed(split.kpack_paths)} too"
    return _expectation("target", target, f"no file has device code for {target}, {has}")


def _without_archives(audits: Sequence[FileAudit]) -> Iterator[Finding]:
    """Another file's code cannot stand in for a split library's."""
    for file in audits:
        if file.kpack_paths and not file.targets:
            message = f"is split, and no file has its device code; give its archive {listed(file.kpack_paths)} too"
            yield _of_file(file, "audit", "archive", file.path.rpartition("!")[2], message)


def _missing_kernels(kernels: list[Kernel], targets: list[str], globs: Iterable[str]) -> Iterator[Finding]:
    names = {kernel.name for kernel in kernels}
    for glob in dict.fromkeys(globs):
        matching = {name for name in names if kernel_matches(name, glob)}
        having = sorted({kernel.target + kernel.features for kernel in kernels if kernel.name in matching})
        lacking = [target for target in targets if not any(gfx.serves(have, target) for have in having)]
        if lacking or not having:
            where = f" for {listed(lacking)}" if lacking else ""
            elsewhere = f"; it is there for {listed(having)}" if having else ""
            yield _expectation("kernel", glob, f"no kernel matches '{glob}'{where}{elsewhere}")


def _expectation(what: str, name: str, message: str) -> Finding:
    return Finding(id=finding_id("audit", what, name), kind="audit", rule=f"audit-{what}", message=message)
