"""The host's own compilers: the environment that they need, and a fingerprint of them."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeline.errors import MachineError
from pipeline.text import printable

_POSIX_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR")
_WINDOWS_VARIABLES = (
    *("PATH", "PATHEXT", "COMSPEC", "OS", "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "TEMP", "TMP"),
    *("USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "ALLUSERSPROFILE"),
    *("PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "COMMONPROGRAMFILES"),
    *("COMMONPROGRAMFILES(X86)", "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "PROCESSOR_IDENTIFIER"),
)
_TOOLS = (
    *("cc", "c++", "gcc", "g++", "clang", "clang++", "clang-cl", "cl", "hipcc", "amdclang++", "nvcc"),
    *("ld", "ld.lld", "lld-link", "link", "cmake", "ninja", "python", "python3"),
)
_PRINT_ENVIRONMENT = "import json, os; print(); print(json.dumps(dict(os.environ)))"
_SHELL_NOISE = ("_", "PWD", "OLDPWD", "SHLVL", "PROMPT", "ROCM_PIPELINE_SCRIPT", "ROCM_PIPELINE_PYTHON")
_SECONDS = 300


def minimal_environment() -> dict[str, str]:
    if sys.platform == "win32":
        return {"PYTHONUTF8": "1"} | {name: os.environ[name] for name in _WINDOWS_VARIABLES if name in os.environ}
    return {"PATH": os.defpath, "LANG": "C.UTF-8"} | {n: os.environ[n] for n in _POSIX_VARIABLES if n in os.environ}


def find_program(name: str, cwd: str, env: Mapping[str, str]) -> str | None:
    """Searches the step's PATH and working directory. Windows would search those of this process."""
    folders = [cwd] if Path(name).name != name else [entry for entry in env["PATH"].split(os.pathsep) if entry]
    suffixes = [""]
    if sys.platform == "win32":
        suffixes += env.get("PATHEXT", ".EXE").lower().split(";")
        suffixes = [""] if Path(name).suffix.lower() in suffixes[1:] else suffixes[1:]
    candidates = (str(Path(cwd, folder, name + suffix).absolute()) for folder in folders for suffix in suffixes)
    return next(filter(shutil.which, candidates), None)


def environment_after(script: str, env: Mapping[str, str]) -> dict[str, str]:
    """The environment after a batch file or shell script has run. `msvc` stands for Visual Studio's vcvars64.bat."""
    path = _vcvars(env) if script.lower() == "msvc" else Path(script).absolute()
    if not path.is_file():
        raise MachineError("The toolchain's set-up script does not exist on this machine.", path)
    # The paths travel as variables, so that no character in them means anything to the shell.
    env = {**env, "ROCM_PIPELINE_SCRIPT": str(path), "ROCM_PIPELINE_PYTHON": sys.executable}
    command: str | list[str]
    if sys.platform == "win32":
        line = f'call "%ROCM_PIPELINE_SCRIPT%" && "%ROCM_PIPELINE_PYTHON%" -I -c "{_PRINT_ENVIRONMENT}"'
        command = f'"{env["COMSPEC"]}" /d /s /c "{line}"'
    else:
        line = f'. "$ROCM_PIPELINE_SCRIPT" && "$ROCM_PIPELINE_PYTHON" -I -c "{_PRINT_ENVIRONMENT}"'
        command = [shutil.which("bash") or "/bin/sh", "-c", line]
    output = _output(command, env, f"The set-up script {path}")
    try:
        captured = json.loads(output.strip().rpartition("\n")[2])
    except json.JSONDecodeError as error:
        raise MachineError("The set-up script ended its shell. It must return, not exit.", path) from error
    return {name: value for name, value in captured.items() if name not in _SHELL_NOISE}


def fingerprint(env: Mapping[str, str], commands: Sequence[Sequence[str]]) -> str:
    """Hashes each tool's path, size and mtime, since asking for versions would be slower than a no-change build."""
    facts: list[object] = [sys.platform]
    for tool in _TOOLS:
        if found := find_program(tool, ".", env):
            real = Path(found).resolve()
            facts.append((tool, str(real), real.stat().st_size, real.stat().st_mtime_ns))
    inherited = minimal_environment()
    facts.append(sorted(item for item in env.items() if item[0] != "PATH" and item not in inherited.items()))
    for program, *arguments in commands:
        if not (found := find_program(program, ".", env)):
            raise MachineError(f"The toolchain needs '{program}', which is not on PATH. Install it, or use Docker.")
        facts.append(_output([found, *arguments], env, f"'{program}'"))
    return "host:" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _vcvars(env: Mapping[str, str]) -> Path:
    installer = Path(env.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer")
    vswhere = find_program("vswhere", ".", {**env, "PATH": f"{env['PATH']}{os.pathsep}{installer}"})
    query = ["-latest", "-products", "*", "-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64"]
    root = vswhere and _output([vswhere, *query, "-property", "installationPath", "-utf8"], env, "vswhere").strip()
    if not root:
        raise MachineError("No Visual Studio with the C++ tools was found. Install Visual Studio's Build Tools.")
    return Path(root, "VC", "Auxiliary", "Build", "vcvars64.bat")


def _output(command: str | Sequence[str], env: Mapping[str, str], subject: str) -> str:
    try:
        done = subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise MachineError(f"{subject} did not end within {_SECONDS} s.") from error
    except OSError as error:
        raise MachineError(f"{subject} could not be started: {error.strerror}.") from error
    if done.returncode:
        raise MachineError(f"{subject} failed with status {done.returncode}: {printable(done.stdout.strip()[-500:])}")
    return done.stdout
