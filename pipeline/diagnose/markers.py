"""The lines that begin and end the units of a log: steps, build edges, tests and the like."""

import functools
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import yaml

Outcome = Literal["passed", "failed", "quoted", "unknown"]


class Marker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`markers.yaml` describes each field."""

    unit: str
    event: Literal["start", "close", "whole", "end"]
    text: tuple[str, ...]
    match: tuple[str, ...] = ("",)
    outcome: Outcome = "unknown"
    frequent: bool = False


class UnitMark(NamedTuple):
    line: int
    marker: Marker
    name: str


@functools.cache
def markers() -> tuple[Marker, ...]:
    text = Path(__file__).with_name("markers.yaml").read_bytes()
    return msgspec.convert(yaml.load(text, yaml.CSafeLoader), tuple[Marker, ...])
