"""Splits captured commands into host and device passes, so that all targets share one host pass."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pipeline.preflight.extension.capture import Command

_ARCH = re.compile(r"--(?:offload-arch|amdgpu-target|cuda-gpu-arch)=(.*)")
_INCLUDE = re.compile(r"-(?:I|iquote|isystem)(.*)")
_OUTPUTS = ("-o", "-MF", "-MT", "-MQ")
_LAUNCHERS = ("ccache", "sccache")
# Debug information is much of a compile's cost and finds no fault. Colours would hide the lines that name one.
_QUIET = ("-g0", "-fdiagnostics-color=never")


@dataclass(frozen=True)
class Pass:
    """One run of a compiler. A HIP source has one for its host side, and one for each target."""

    source: str  # as the compiler sees it
    directory: str
    flags: tuple[str, ...]  # the compiler first; no source and no output
    target: str | None = None

    @property
    def name(self) -> str:
        return f"{PurePosixPath(self.source).name} ({self.target or 'host'})"

    @property
    def include_folders(self) -> list[str]:
        pairs = zip(self.flags, (*self.flags[1:], ""), strict=True)
        return [found[1] or following for flag, following in pairs if (found := _INCLUDE.fullmatch(flag))]


def passes_of(command: Command, targets: Sequence[str], host_arch: str) -> list[Pass]:
    """The host's pass, and then those of the targets that the command builds for."""
    flags = _flags(command)
    named = [arch for flag in flags if (found := _ARCH.fullmatch(flag)) for arch in found[1].split(",")]
    common = (*(flag for flag in flags if not _ARCH.fullmatch(flag)), *_QUIET)

    def run(target: str | None, *more: str) -> Pass:
        return Pass(command.file, command.directory, (*common, *more), target)

    if not named:
        return [run(None)]
    if any(flag.startswith("-Werror") for flag in flags):  # each side alone leaves the other's flags unused
        common = (*common, "-Qunused-arguments")
    # `native` is whichever GPU the builder has. A target may carry features, as in gfx942:xnack-.
    arches = dict.fromkeys(each for arch in named for each in (targets if arch == "native" else [arch]))
    return [run(None, "--offload-host-only", f"--offload-arch={host_arch}")] + [
        run(target, "--offload-device-only", f"--offload-arch={arch}")
        for arch in arches
        if (target := arch.partition(":")[0]) in targets
    ]


def _flags(command: Command) -> list[str]:
    argv, source = command.argv, posixpath.normpath(command.file)
    kept, words = [], iter(argv[1:] if PurePosixPath(argv[0]).name in _LAUNCHERS else argv)
    for word in words:
        if word in _OUTPUTS:
            next(words, None)
        elif (
            word not in ("-c", "-MD", "-MMD") and posixpath.normpath(posixpath.join(command.directory, word)) != source
        ):
            kept.append(word)
    return kept
