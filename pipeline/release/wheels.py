"""What a wheel says about itself."""

import zipfile
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from pipeline.recipes.scripts.finish_wheel import METADATA


@dataclass(frozen=True)
class WheelFile:
    path: Path
    project: str  # normalised, as in an index's addresses
    name: str  # as its metadata spells it; pip before 23.3 refuses any other spelling
    version: Version
    metadata: bytes
    requirements: list[Requirement]
    requires_python: str | None


def read_wheel(path: Path) -> WheelFile | None:
    """None if pip could not install it. A `cmake` component can call any file a wheel."""
    try:
        project, version, _, _ = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as archive:
            (metadata,) = (archive.read(name) for name in archive.namelist() if METADATA.fullmatch(name))
        fields = BytesHeaderParser().parsebytes(metadata)
        requirements = [Requirement(" ".join(str(text).split())) for text in fields.get_all("Requires-Dist", [])]
        name = Requirement(str(fields.get("Name", "")).strip()).name
    except (ValueError, zipfile.BadZipFile):
        return None
    python = fields.get("Requires-Python")
    return WheelFile(path, project, name, version, metadata, requirements, python and str(python))
