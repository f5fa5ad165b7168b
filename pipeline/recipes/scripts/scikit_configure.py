"""Has scikit-build-core configure the current folder's project in build/, and stops before it compiles.

Plain `cmake` would miss the definitions that pyproject.toml and the backend add. Each argument is one more, NAME=VALUE.
"""

import importlib
import sys
import tempfile
from typing import Any


def stop_at_build(event: str, details: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen" and "--build" in details[1]:  # the arguments: a list, or on Windows one string
        sys.exit(0)


def main() -> None:
    defines = (word.partition("=") for word in sys.argv[1:])
    settings = {"build-dir": "build"} | {f"cmake.define.{name}": value for name, _, value in defines}
    sys.path[0] = ""  # a project's metadata providers are imported from its own folder
    sys.addaudithook(stop_at_build)
    with tempfile.TemporaryDirectory() as unused:
        importlib.import_module("scikit_build_core.build").build_wheel(unused, settings)


if __name__ == "__main__":
    main()
