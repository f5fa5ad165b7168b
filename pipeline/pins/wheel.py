"""The pins that a published torch wheel stands for."""

import re
import tempfile
from pathlib import Path

from pipeline.pins.model import Pin
from pipeline.retries import silent
from pipeline.sources.downloads import obtain, shown_url
from pipeline.sources.wheel_origin import wheel_origin

_URL = re.compile(r"((?:https?|file)://[^?#]+\.whl(?:\?[^#]*)?)(?:#sha256=([0-9a-f]{64}))?", re.IGNORECASE)


def is_wheel(name: str) -> bool:
    return name.lower().endswith(".whl") or bool(_URL.fullmatch(name))


def wheel_pins(name: str) -> list[Pin]:
    """Torch's commit, and then the version of ROCm if the wheel names one. `name` is a file or a URL."""
    wheel, shown = Path(name).expanduser(), name
    with tempfile.TemporaryDirectory() as folder:
        if url := _URL.fullmatch(name):
            wheel, shown = Path(folder, "torch.whl"), shown_url(url[1])
            obtain(url[1], wheel, url[2] and url[2].lower(), silent, lambda: None)
        origin = wheel_origin(wheel, shown)
    release = re.match(r"(\d+\.\d+)\.\d+(?:\+|$)", origin.version)  # a nightly comes from no release branch
    torch = Pin(
        name="torch", value=origin.commit, branch=f"release/{release[1]}" if release else None, file=Path(shown)
    )
    return [torch, *([Pin(name="rocm", kind="rocm", value=origin.rocm, file=torch.file)] if origin.rocm else [])]
