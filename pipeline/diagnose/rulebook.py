"""The rules in force: those shipped in `rules/`, and the user's."""

import functools
from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from pipeline.diagnose.rule import Rule, compiled

__all__ = ["Rule", "compiled", "load_rules", "shipped_rules"]


@functools.cache
def shipped_rules() -> tuple[Rule, ...]:
    """In order of precedence: by file name, then by place in the file."""
    files = sorted(Path(__file__).with_name("rules").glob("*.yaml"))
    loaded = [rule for file in files for rule in yaml.load(file.read_bytes(), yaml.CSafeLoader)["rules"]]
    return msgspec.convert(loaded, tuple[Rule, ...])


def load_rules(files: Sequence[Path] = ()) -> tuple[Rule, ...]:
    """The user's rules come first, so they take any line that a shipped rule would."""
    if not files:
        return shipped_rules()
    from pipeline.diagnose.rule_files import read_rules  # imports pydantic, which is slow

    return (*(rule for file in files for rule in read_rules(file)), *shipped_rules())
