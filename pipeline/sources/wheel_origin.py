"""The commit and the ROCm release that a published torch wheel was built from."""

import re
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import BadInput

_READ_BYTES = 2**20  # both files state these facts at their start
_VERSION = r"\d+\.\d+\.\d+(?:(?:a|rc)\d+)?"
_FIRST_PIP_ROCM = (7, 9)


class WheelOrigin(NamedTuple):
    commit: str
    version: str
    rocm: str | None  # the version of AMD's pip packages, if the wheel uses them


def wheel_origin(wheel: Path, shown: str) -> WheelOrigin:
    """The wheel's `version.py` is read as text, and never run."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            if "torch/version.py" not in archive.namelist():
                raise BadInput("not a torch wheel: it has no torch/version.py", shown)
            metadata = [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
            text = "\n".join(
                archive.open(name).read(_READ_BYTES).decode(errors="replace")
                for name in ("torch/version.py", *metadata[:1])
            )
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise BadInput(f"not a readable wheel ({error})", shown) from error

    def first(pattern: str) -> str:
        return found[1] if (found := re.search(pattern, text, re.MULTILINE)) else ""

    if not (commit := first(r"""^git_version\b[^=\n]*= *['"]([0-9a-fA-F]{40})['"]""")):
        raise BadInput("the wheel does not name its commit: git_version in torch/version.py is not a full id", shown)
    version = first(r"""^__version__\b[^=\n]*= *['"]([^'"]+)""") or first(r"^Version: *(\S+)")
    rocm = first(r"^Requires-Dist: *rocm(?:\[[^\]\n]*\])? *\(?== *(\d[\w.+]*)")
    if not rocm and (local := re.search(rf"[+.]rocm({_VERSION})", version)):
        rocm = local[1] if tuple(map(int, local[1].split(".")[:2])) >= _FIRST_PIP_ROCM else ""
    return WheelOrigin(commit.lower(), version, rocm or None)
