"""Runs git. The user's settings apply to the network, but never to the content of a source."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.errors import MachineError
from pipeline.redaction import without_credentials

Done = subprocess.CompletedProcess[bytes]

# Every other GIT_ variable, such as those that a hook inherits, could point git at another repository.
_USER_VARIABLES = re.compile(r"GIT_(SSH|SSL|PROXY|HTTP|CURL|ASKPASS|CONFIG_|EXEC_PATH|ALLOW_PROTOCOL|AUTHOR|COMMITTER)")
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "checkout.workers=0",  # one for each core
    "core.fsmonitor=false",
    "core.longpaths=true",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "safe.directory=*",
)
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def environment(*, isolated: bool) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or (_USER_VARIABLES.match(name) and not (isolated and "CONFIG" in name))
    }
    fixed = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
    return kept | fixed | (_ISOLATED if isolated else {})


def start(
    words: Iterable[str | Path], cwd: Path, *, isolated: bool = True, env: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *words]
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            argv, cwd=cwd, env={**environment(isolated=isolated), **(env or {})}, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except FileNotFoundError as error:
        if not cwd.is_dir():
            raise
        raise MachineError("git is not installed, or not on PATH; install git 2.32 or later") from error


def attempt(
    *words: str | Path, cwd: Path, data: bytes = b"", isolated: bool = True, env: Mapping[str, str] | None = None
) -> Done:
    """Runs git to its end. Unlike `output`, it does not raise if git fails."""
    with start(words, cwd, isolated=isolated, env=env) as process:
        try:
            out, err = process.communicate(data)
        except BaseException:
            process.kill()
            raise
    return Done(list(words), process.returncode, out, err)


def output(done: Done) -> bytes:
    if done.returncode:
        raise MachineError(f"git {done.args[0]} failed: {error_text(done)}")
    return done.stdout


def error_text(done: Done) -> str:
    """What git said, on one line and without credentials."""
    lines = [re.sub(r"^(fatal|error): ", "", line.strip()) for line in text(done.stderr).splitlines()]
    said = [line for line in dict.fromkeys(lines) if line and not line.startswith("hint:")]
    return without_credentials("; ".join(said[:4])) or f"exit status {done.returncode}"


def text(data: bytes) -> str:
    """Decodes output for display."""
    return data.decode(errors="replace")


def names(data: bytes) -> list[str]:
    """The fields of `-z` output. They encode back to the same bytes."""
    return [os.fsdecode(name) for name in data.split(b"\0") if name]


def joined(fields: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(field) + b"\0" for field in fields)
