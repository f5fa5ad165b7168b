"""An audit as a user asks for it, on the command line or from Python."""

import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.binaries import gfx, manylinux
from pipeline.binaries.audit import audit
from pipeline.binaries.checks import OPTIONAL_CHECKS, findings
from pipeline.config.gpus import shipped_families
from pipeline.errors import BadInput
from pipeline.record.audit import FileAudit
from pipeline.record.findings import Finding
from pipeline.text import listed, suggestion


def audit_files(
    paths: Sequence[Path],
    *,
    provided_by: Sequence[Path],
    targets: Sequence[str],
    kernels: Sequence[str],
    expect: Sequence[str],
    preloads: Sequence[str],
) -> tuple[list[FileAudit], list[Finding]]:
    wanted, checks = _targets(targets), _checks(expect)
    files = audit(paths, provided_by=provided_by, preloads=preloads, platform_tag=checks.get("platform-tag"))
    if not files:
        raise BadInput(f"there is no binary in {listed(map(str, paths))}")
    return files, findings(files, targets=wanted, kernels=kernels, expect=checks)


def _words(texts: Sequence[str]) -> list[str]:
    return [word for text in texts for word in text.lower().replace(",", " ").replace(";", " ").split()]


def _targets(texts: Sequence[str]) -> list[str]:
    families = {name.lower(): targets for name, targets in shipped_families().items()}
    targets = []
    for word in _words(texts):
        features = word.removeprefix(gfx.plain(word))
        if not re.fullmatch(f"({gfx.FEATURE})*", features) or not gfx.serves(word, word):
            raise BadInput(f"--target {word}: the features are xnack and sramecc, each with either + or -")
        targets += [target + features for target in families.get(gfx.plain(word), [gfx.plain(word)])]
    return targets


def _checks(texts: Sequence[str]) -> dict[str, str]:
    """Each check, with its value if it has one."""
    checks = {}
    for word in _words(texts):
        name, equals, value = word.partition("=")
        name = name.replace("_", "-")
        if name not in OPTIONAL_CHECKS:
            raise BadInput(f"--expect: unknown check '{name}'{suggestion(name, OPTIONAL_CHECKS)}")
        if equals and (name != "platform-tag" or not manylinux.glibc_of(value)):
            raise BadInput(f"--expect {word}: only platform-tag takes a value, such as manylinux_2_28")
        checks[name] = value
    return checks
