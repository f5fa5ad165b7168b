"""FindHIP compiles through `cmake -P X.o.cmake`. That script holds the flags, and `X.o.depend` lists the headers."""

import re

_SETTING = re.compile(r"^set\((\w+) (.*)\)(?: *#.*)?\r?$", re.MULTILINE)
_CONFIGURATION = re.compile(r"build_configuration:STRING=(\w+)")


def compiler_command(script: str, ninja_command: str) -> str | None:
    """The hipcc line that the script runs on AMD's platform. None if FindHIP did not write the script."""
    settings = {name: value.strip('"') for name, value in _SETTING.findall(script)}
    if not {"HIP_HIPCC_EXECUTABLE", "source_file", "cmake_dependency_file"} <= settings.keys():
        return None
    kinds = ["HIP_HIPCC_FLAGS", "HIP_CLANG_FLAGS"]
    kinds += [f"{kind}_{name}" for name in _CONFIGURATION.findall(ninja_command) for kind in kinds]
    names = ("HIP_CLANG_PARALLEL_BUILD_COMPILE_OPTIONS", *kinds, "HIP_HIPCC_INCLUDE_ARGS")
    flags = " ".join(filter(None, map(settings.get, names))).replace(";", " ")
    return f"{settings['HIP_HIPCC_EXECUTABLE']} -c {settings['source_file']} {flags}"


def listed_headers(depend: str) -> list[str]:
    return re.findall(r'^ +"(.+)"\r?$', depend, re.MULTILINE)
