"""The compiler commands that a project's setup.py and torch's builder would run on ROCm."""

import re
import shlex
from dataclasses import dataclass, field, replace

from msgspec import Struct

from pipeline.executors.base import Step
from pipeline.preflight.extension.toolchain import TORCH, ExtensionToolchain
from pipeline.recipes.job import Job
from pipeline.recipes.torch_extension import TorchExtension
from pipeline.record.folder import read_json
from pipeline.runtime.steps import CellOutput, run_steps
from pipeline.text import listed

_REPORT = "stand-in.json"
_STOPPED = re.compile(r"^warning: the build graph is incomplete: (.*)", re.MULTILINE)


class Command(Struct):
    directory: str
    command: str
    file: str

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.command)


class _CaptureReport(Struct):
    torch: str
    hip: str
    lacked: list[str]


@dataclass
class Captured:
    commands: list[Command] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)  # why these may not be all
    torch: str = ""
    hip: str = ""


def capture(toolchain: ExtensionToolchain, job: Job, output: CellOutput, *, has_gpu: bool) -> Captured:
    """Runs setup.py in the job's `src`, which is left hipified."""
    source = job.folders["src"].path
    if not (source / "setup.py").is_file():
        return Captured(reasons=["it has no setup.py, and only torch's builder for setuptools can be followed"])
    done = run_steps(toolchain.executor, [_step(toolchain, job, has_gpu)], output, job.name)
    if not done.ok:
        return Captured(reasons=[f"setup.py could not be run: {done.findings[0].message}"])
    report = read_json(job.folders["build"].path / _REPORT, _CaptureReport)
    captured = Captured(torch=report.torch, hip=report.hip)
    if report.lacked:
        captured.reasons.append(f"setup.py asks for {listed(report.lacked)}, which only a whole torch has")
        return captured
    commands = read_json(source / "build" / "compile_commands.json", list[Command])
    captured.commands = sorted(commands, key=lambda command: (command.file, command.command))
    if stopped := _STOPPED.search((output.folder / str(done.stages[0].log)).read_text("utf-8", "replace")):
        captured.reasons.append(f"setup.py stopped here, where it has no network and few modules: {stopped[1].strip()}")
    elif not commands:
        captured.reasons.append("setup.py compiles nothing through setuptools")
    return captured


def _step(toolchain: ExtensionToolchain, job: Job, has_gpu: bool) -> Step:
    env = TorchExtension().environment(job) | {"PYTORCH_ROCM_ARCH": ";".join(job.cell.targets), "MAX_JOBS": "1"}
    file = job.folders["src"].path / "version.txt"  # the part after the `+` is known only to a real build
    stated = file.read_text("utf-8-sig", "replace").split() if file.is_file() else []
    env["BUILD_VERSION"] = job.component.version or next(iter(stated), "0.0.0")
    env |= {"PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1", **job.component.options}
    words = [f"${{needs.{TORCH}}}", f"${{build}}/{_REPORT}", "${scripts}/extension_graph.py"]
    words += [f"--modules=${{needs.{name}}}" for name in toolchain.folders if name != TORCH]
    words += [f"--argument={word}" for word in job.component.setup_args]
    words += ["--gpu"] if has_gpu else []
    step = job.step("configure", job.cell.toolchain.python, "${scripts}/stand_in_torch.py", *words, env=env)
    return replace(step, network=False)
