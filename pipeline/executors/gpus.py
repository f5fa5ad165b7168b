"""Which GPUs a step on this machine would see."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Literal

from pipeline.errors import MachineError

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
KFD_DEVICE = Path("/dev/kfd")
RENDER_DEVICES = Path("/dev/dri")
ISOLATION_VARIABLE = "ROCM_PIPELINE_GPU_ISOLATION"
ISOLATION_FILE = Path("/etc/podinfo/gha-gpu-isolation-settings")  # on the runners that AMD shares between jobs
_VISIBILITY = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_DEVICE_MEMORY = (1, 2)  # KFD's heap types for the public and the private frame buffer
_TOOL_SECONDS = 60


@dataclass(frozen=True)
class Gpu:
    vendor: Literal["amd", "nvidia"]
    target: str  # gfx942, sm_90
    memory_bytes: int
    name: str
    device: str = field(default="", compare=False)  # identifies this GPU, whichever others are visible


_Found = list[tuple[str, Gpu]]  # with the UUID by which a visibility variable may name each


def visibility() -> dict[str, str]:
    """The GPUs that the runner allows and the caller chose. Every step must respect it."""
    chosen = {name: os.environ[name] for name in _VISIBILITY if name in os.environ}
    for name, allowed in _isolation_settings().items():
        own = set(chosen[name].replace(",", " ").split()) if name in chosen else None
        if own is None or not own <= set(allowed.replace(",", " ").split()):  # the caller can only narrow it
            chosen[name] = allowed
    # An empty value means no GPU here, but HIP reads it as unset. Every runtime reads -1 as no GPU.
    return {name: value.strip() or "-1" for name, value in chosen.items()}


def _isolation_settings() -> dict[str, str]:
    """The file also sets GPU_DEVICE_ORDINAL, which must not be passed on: HIP would apply it on top of the others."""
    named = os.environ.get(ISOLATION_VARIABLE)
    path = Path(named) if named else ISOLATION_FILE
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not named:
            return {}
        raise MachineError(f"The runner's GPU isolation settings cannot be read: {error.strerror}.", path) from error
    pairs = (line.partition("=") for line in lines if "=" in line)
    return {name.strip(): value.strip(" \t\"'") for name, _, value in pairs if name.strip() in _VISIBILITY}


def detect_gpus() -> list[Gpu]:
    chosen = visibility()
    amd = _from_hipinfo() if sys.platform == "win32" else _visible_amd(_from_kfd(), chosen)
    nvidia = _visible(_from_nvidia_smi(), chosen.get("CUDA_VISIBLE_DEVICES"))
    return [gpu for _, gpu in amd + nvidia]


def amd_devices() -> list[Path]:
    """The device files that a container needs for AMD's GPUs."""
    return [KFD_DEVICE, *sorted(RENDER_DEVICES.glob("renderD*"))]


def _visible_amd(found: _Found, chosen: dict[str, str]) -> _Found:
    """HIP numbers the GPUs that the ROCr runtime below it has let through, and also obeys CUDA's variable."""
    below = _visible(found, chosen.get("ROCR_VISIBLE_DEVICES"))
    return _visible(below, chosen.get("HIP_VISIBLE_DEVICES", chosen.get("CUDA_VISIBLE_DEVICES")))


def _visible(found: _Found, choice: str | None) -> _Found:
    """As in the runtimes, the list ends at the first entry that names no GPU."""
    if choice is None:
        return found

    def index(word: str) -> int:
        named = (i for i, (uuid, _) in enumerate(found) if word == str(i) or (word[4:] and uuid.startswith(word)))
        return next(named, -1)

    indices = takewhile(lambda i: i >= 0, (index(word.strip().lower()) for word in choice.split(",")))
    return [found[i] for i in dict.fromkeys(indices)]


def _from_kfd() -> _Found:
    if not KFD_DEVICE.exists():
        return []
    found = []
    for node in sorted(KFD_NODES.glob("[0-9]*"), key=lambda node: int(node.name)):
        facts = _properties(node)
        # Processors are nodes too, and a container lists GPUs whose device it was not given.
        version = facts.get("gfx_target_version")
        if not version or not (RENDER_DEVICES / f"renderD{facts.get('drm_render_minor')}").exists():
            continue
        target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        banks = [_properties(bank) for bank in node.glob("mem_banks/*")]
        memory = sum(bank["size_in_bytes"] for bank in banks if bank.get("heap_type") in _DEVICE_MEMORY)
        gpu = Gpu("amd", target, memory, f"AMD {target}", f"renderD{facts['drm_render_minor']}")
        found.append((f"gpu-{facts.get('unique_id', 0):016x}", gpu))
    return found


def _properties(folder: Path) -> dict[str, int]:
    try:
        text = (folder / "properties").read_text()
    except PermissionError:  # how the kernel hides a GPU that belongs to another container
        return {}
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", text, re.MULTILINE)}


def _from_hipinfo() -> _Found:
    """hipInfo is a HIP program, so it lists only what the visibility variables allow."""
    search = os.pathsep.join([os.environ.get("PATH", ""), *([f"{sdk}/bin"] if (sdk := os.getenv("HIP_PATH")) else [])])
    return [("", gpu) for gpu in parse_hipinfo(_ask(shutil.which("hipInfo", path=search)))]


def parse_hipinfo(output: str) -> list[Gpu]:
    found = []
    for device in output.split("device#")[1:]:
        facts = dict(re.findall(r"^(\w+):\s+(.*?)\s*$", device, re.MULTILINE))
        memory = int(float(facts["totalGlobalMem"].split()[0]) * 2**30)
        found.append(Gpu("amd", facts["gcnArchName"].split(":")[0], memory, facts["Name"], facts.get("pciBusID", "")))
    return found


def _from_nvidia_smi() -> _Found:
    query = ("--query-gpu=uuid,compute_cap,memory.total,name", "--format=csv,noheader,nounits")
    rows = re.findall(r"^(\S+), (\d+)\.(\d+), ([^,]+), (.*?)\s*$", _ask(shutil.which("nvidia-smi"), query), re.M)
    found = []
    for uuid, major, minor, mebibytes, name in rows:
        memory = int(mebibytes) * 2**20 if mebibytes.isdigit() else 0
        found.append((uuid.lower(), Gpu("nvidia", f"sm_{major}{minor}", memory, name, uuid)))
    return found


def _ask(tool: str | None, arguments: Sequence[str] = ()) -> str:
    """The tool's output, or nothing where it or its driver is missing."""
    if tool is None:
        return ""
    try:
        answer = subprocess.run(
            [tool, *arguments],
            env={**os.environ, **visibility()},
            capture_output=True,
            errors="replace",
            timeout=_TOOL_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise MachineError(f"{tool} gave no answer in {_TOOL_SECONDS} s. The GPU's driver may be stuck.") from error
    return answer.stdout if answer.returncode == 0 else ""
