"""The command line as users see it: every flag, and every JSON key that one tour of the commands prints."""

import importlib
import json

from pipeline.cli import COMMANDS, _Parser
from tests.support.histories import LINK_BREAK, History
from tests.support.project import ADD_CLIP

WHEEL = "meter-1.0-py3-none-any.whl"
MAKE_WHEEL = f"""
file(COPY meter-1.0.dist-info DESTINATION .)
file(WRITE ${{CMAKE_BINARY_DIR}}/meter.py "GAIN = ${{GAIN}}")
add_custom_target(wheel ALL ${{CMAKE_COMMAND}} -E tar cf {WHEEL} --format=zip meter.py meter-1.0.dist-info)
install(FILES ${{CMAKE_BINARY_DIR}}/{WHEEL} DESTINATION .)
"""


def make_it_a_wheel(project):
    project.edit("CMakeLists.txt", "install(", MAKE_WHEEL + "install(")
    project.write("meter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: meter\nVersion: 1.0\n")
    project.write("meter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    project.write("meter-1.0.dist-info/RECORD", "")


def flags():
    """For each command and subcommand, its arguments with their number of values and their choices."""
    found = {}
    for name in COMMANDS:
        parser = _Parser(prog=name)
        importlib.import_module(f"pipeline.cli.{name}").add_arguments(parser)
        found |= _flags_of(name, parser)
    return found


def _flags_of(command, parser):
    found, positions = {command: []}, iter(range(1, 9))
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for name, inner in action.choices.items():
                found |= _flags_of(f"{command} {name}", inner)
            continue
        for name in action.option_strings or [f"argument {next(positions)}"]:
            found[command] += [name + (" (no value)" if action.nargs == 0 else "")]
            found[command] += [f"{name} {choice}" for choice in action.choices or ()]
    return found


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, prefix + "[]")}
    if not isinstance(value, dict) or prefix.endswith((".versions", ".env")):  # those keys are the machine's
        return set()
    return {path for key, item in value.items() for path in {f"{prefix}.{key}"} | key_paths(item, f"{prefix}.{key}")}


def tour(cli, root):
    """Runs each command on a small project, and gives its exit status and JSON keys."""
    history = History(root)
    project, run, broken = history.project, root / "run", root / "broken"
    make_it_a_wheel(project)
    pin = history.repo.commit(message="Make a wheel")
    project.component["source"] |= {"commit": pin, "branch": "main"}
    project.add_patch("clip", ADD_CLIP, promises={"tests": ["*test_clip"]})
    matrix, cell = project.file, "cells/linux-cpu/meter"
    bad = history.repo.commit(LINK_BREAK, "Break the link")
    (root / "generic.py").write_text('skip_tests = {"common": {"nn": ["test_dropout"]}}\n')
    (root / "note.patch").write_text("--- /dev/null\n+++ b/NOTE\n@@ -0,0 +1 @@\n+note\n")
    tried = ["--source", f"meter={history.repo}#{bad}"]
    commands = {
        "plan": ["plan", matrix],
        "plan --github": ["plan", matrix, "--github"],
        "doctor": ["doctor", matrix],
        "build --dry-run": ["build", matrix, "--dry-run"],
        "build": ["build", matrix, "--baseline", "unpatched", "--out", run],
        "build, failing": ["build", matrix, *tried, "--baseline", run, "--out", broken],
        "build, refused": ["build", root / "absent.yaml"],
        "test": ["test", run],
        "preflight": ["preflight", matrix, *tried, "--inventory", run, "--out", root / "preflight"],
        "bisect": history.command(good=pin, bad=bad),
        "diagnose": ["diagnose", broken / cell / "logs/build.log"],
        "compare": ["compare", run / "baseline", run],
        "audit": ["audit", run / cell / "artifacts"],
        "report": ["report", run, "--gate"],
        "release": ["release", run, "--out", root / "release"],
        "transfer pack": ["transfer", "pack", run, root / "run.tar"],
        "transfer unpack": ["transfer", "unpack", root / "run.tar", "--out", root / "unpacked"],
        "pins check": ["pins", "check", matrix],
        "pins diff": ["pins", "diff", run, broken],
        "pins update": ["pins", "update", matrix, "--dry-run"],
        "patches status": ["patches", "status", matrix],
        "patches refresh": ["patches", "refresh", matrix],
        "patches export": ["patches", "export", "meter", matrix, "--to", history.repo, "--branch", "patched"],
        "patches add": ["patches", "add", "meter", root / "note.patch", matrix],
        "patches drop": ["patches", "drop", "note", matrix],
        "skips import": ["skips", "import", root / "generic.py", "--out", root / "skips.yaml"],
        "clean": ["clean", "--all", "--dry-run"],
    }
    results = {label: cli(*words, "--json") for label, words in commands.items()}
    return {
        label: {"status": result.status, "keys": sorted(key_paths(json.loads(result.out)))}
        for label, result in results.items()
    }
