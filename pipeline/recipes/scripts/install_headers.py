"""Installs only the headers of a configured CMake project, by its own install rules. Nothing need be linked.

install_headers.py BUILD PREFIX
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_PREFIX = re.compile(r'set\(CMAKE_INSTALL_PREFIX "(.*)"\)')
_SUBFOLDER = re.compile(r'^\s*include\("(.*/cmake_install\.cmake)"\)', re.MULTILINE)
_RULE = re.compile(r'file\(INSTALL DESTINATION "([^"]*)"( TYPE (?:FILE|DIRECTORY)\b(?:"(?:\\.|[^"\\])*"|[^")])*\))')


def scripts(path: Path) -> Iterator[str]:
    yield (text := path.read_text("utf-8", "surrogateescape"))
    for other in _SUBFOLDER.findall(text):
        yield from scripts(Path(other))


def main() -> None:
    build, prefix = (Path(word).resolve() for word in sys.argv[1:])
    texts = list(scripts(build / "cmake_install.cmake"))
    own_prefix = "|".join(map(re.escape, ["${CMAKE_INSTALL_PREFIX}", *_PREFIX.findall(texts[0])]))
    rules = [
        f'file(INSTALL DESTINATION "{prefix.as_posix()}/{inside[1]}"{rest}\n'
        for text in texts
        for destination, rest in _RULE.findall(text)
        if (inside := re.fullmatch(rf"(?:{own_prefix})/+(?:\./)?(?:torch/)?(include(?:/.*)?)", destination))
    ]
    if not rules:
        sys.exit("error: CMake has no rule that installs a header")
    script = build / "install_headers.cmake"
    script.write_text("".join(rules), "utf-8", "surrogateescape")
    sys.exit(subprocess.call(["cmake", "-P", script], stdout=subprocess.DEVNULL))


if __name__ == "__main__":
    main()
