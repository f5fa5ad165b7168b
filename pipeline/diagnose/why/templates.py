"""Tells the specialisations of one template apart, though the source and the linker spell types differently."""

import re

from pipeline.binaries.names import qualified_name
from pipeline.record.evidence import Site

_SAME_TYPE = {
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long",
    "uint64_t": "unsigned long",
    "size_t": "unsigned long",
}
_BUILT_IN = re.compile(r"(?:\b(?:bool|char|short|int|long|float|double|signed|unsigned|const|\d+)\b|\W)+")


def arguments_in(name: str) -> str:
    """The template arguments of a class and its member, as one list: `A<int>::f<2>` gives `int, 2`."""
    found, depth, start = [], 0, 0
    for bracket in re.finditer("[<>]", name):
        depth += 1 if bracket[0] == "<" else -1
        if depth == 1 and bracket[0] == "<":
            start = bracket.end()
        elif depth == 0:
            found.append(" ".join(name[start : bracket.start()].split()))
    return ", ".join(filter(None, found))


def is_instance(site: Site, arguments: str) -> bool:
    """Trailing arguments may be left to their defaults, or deduced."""
    return bool(site.arguments) and f"{_comparable(arguments)},".startswith(f"{_comparable(site.arguments)},")


def is_other_instance(site: Site, arguments: str, specialisations: list[Site]) -> bool:
    """A use with arguments such as `T` or `scalar_t` may be any instance."""
    if not site.arguments or is_instance(site, arguments):
        return False
    is_known = any(_comparable(other.arguments) == _comparable(site.arguments) for other in specialisations)
    return is_known or _BUILT_IN.fullmatch(_comparable(site.arguments)) is not None


def _comparable(arguments: str) -> str:
    """Namespaces are dropped, since `using` gives one type several: `at::Half` is `c10::Half`."""
    bare = re.sub(r"(?:\w*::)+", "", arguments)
    bare = re.sub(r"\w+", lambda word: _SAME_TYPE.get(word[0], word[0]), bare)
    return qualified_name(f"f<{bare}>")[2:-1]
