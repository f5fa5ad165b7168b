"""The command line. Each command is a module with `add_arguments` and `run`, imported only when it is used."""

import argparse
import errno
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from pipeline.console import inert, write_line
from pipeline.errors import BadInput, DamagedCache, MachineError, PipelineError, Problem
from pipeline.redaction import reset_secrets
from pipeline.text import suggestion

COMMANDS = {
    "init": "write a first matrix and workflow for the project in this folder",
    "build": "fetch, patch, build and test the cells of a matrix",
    "test": "run the suites of a run, which may come from another machine",
    "plan": "list the cells of a matrix",
    "preflight": "say whether a change will compile and link, without building it",
    "bisect": "find the commit that broke a cell",
    "pins": "check, update, import, export or compare pins",
    "patches": "check and maintain patch queues",
    "skips": "import skip lists",
    "diagnose": "name the root cause in the log of a failed build",
    "compare": "list the test transitions between two runs or JUnit reports",
    "audit": "list the targets, kernels and missing symbols of binaries",
    "report": "merge runs, write their report, and gate a release",
    "history": "store many runs, and say since when a test has failed or been flaky",
    "comment": "put a run's verdict on its pull request",
    "release": "gather the wheels, checksums and notes of a passed run",
    "transfer": "pass runs between CI jobs, and fetch the last good one",
    "doctor": "say what this machine can build and test",
    "shell": "enter a cell as its build left it",
    "clean": "trim the cache",
}
INTERRUPTED = 130
_MACHINE_FAULTS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO, errno.ENOMEM}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message} (see '{self.prog} --help')")


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def run_and_exit() -> NoReturn:
    """Runs `main` with less garbage collection, since start-up makes over 100,000 objects that live to the end."""
    gc.set_threshold(250_000)
    status = main()
    gc.freeze()
    raise SystemExit(status)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    reset_secrets(words, os.environ)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so SIGTERM cleans up as Ctrl-C does
    try:
        return _dispatch(words)
    except PipelineError as error:
        return _refuse(error, as_json="--json" in words)
    except BrokenPipeError:
        return INTERRUPTED
    except OSError as error:
        return _refuse(_as_pipeline_error(error), as_json="--json" in words)
    except UnicodeEncodeError as error:
        name = error.object[max(0, error.start - 80) : error.end + 80]
        return _refuse(BadInput(f"the name {name!a} is not UTF-8; rename it"), as_json="--json" in words)
    except RecursionError:
        message = "a file or folder that this command reads is nested too deeply, so it is probably damaged"
        return _refuse(BadInput(message), as_json="--json" in words)
    except KeyboardInterrupt:
        return _stop([Problem("interrupted; finished stages are kept")], INTERRUPTED, as_json="--json" in words)
    finally:
        signal.signal(signal.SIGTERM, previous)
        reset_secrets()


def _as_pipeline_error(error: OSError) -> PipelineError:
    import shutil

    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):  # copytree's, one for each file
        _, target, reason = error.args[0][0]
        return MachineError(f"the file could not be copied here: {reason}", target)
    message, file = error.strerror or str(error), error.filename2 or error.filename
    if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a failed write does not know its file
        message += "; make room for the output and for the cache, which 'rocm-pipeline clean' trims"
    kind = MachineError if error.errno in _MACHINE_FAULTS else BadInput
    return kind(message, None if isinstance(file, int) else file)


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["--json"] and words[1:]:
        words = [words[1], "--json", *words[2:]]
    if not words or words[0] not in COMMANDS:
        return _without_command(words)
    command = importlib.import_module(f"pipeline.cli.{words[0]}")
    parser = _Parser(prog=f"rocm-pipeline {words[0]}", description=COMMANDS[words[0]], allow_abbrev=False)
    parser.add_argument("--json", action="store_true", help="print one JSON document; progress goes to standard error")
    command.add_arguments(parser)
    try:
        return int(command.run(parser.parse_args(words[1:])))
    except DamagedCache:
        write_line(sys.stderr, "rocm-pipeline: removed damaged files from the source cache; starting again")
        return int(command.run(parser.parse_args(words[1:])))


def _without_command(words: list[str]) -> int:
    if words == ["--version"]:
        from importlib.metadata import version

        print("rocm-pipeline", version("rocm-pipeline"))
    elif words[:1] in (["-h"], ["--help"]):
        print("usage: rocm-pipeline COMMAND [--json] [--help] ...\n")
        print("\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items()))
        print("\nexit status: 0 passed, 1 failed, 2 bad input, 3 this machine cannot do it, 4 incomplete")
    elif words:
        raise BadInput(f"unknown command '{words[0]}'{suggestion(words[0], COMMANDS)}")
    else:
        raise BadInput("no command given (see 'rocm-pipeline --help')")
    return 0


def _refuse(error: PipelineError, *, as_json: bool) -> int:
    return _stop(error.problems, error.status, as_json=as_json)


def _stop(problems: Sequence[Problem], status: int, *, as_json: bool) -> int:
    for problem in problems:
        write_line(sys.stderr, inert(f"rocm-pipeline: {problem}"))
    if as_json:
        from pipeline.cli.output import print_json

        print_json({"error": problems[0], "errors": problems})
    return status
