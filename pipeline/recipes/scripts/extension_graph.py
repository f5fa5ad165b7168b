"""Writes build/compile_commands.json and build/build.ninja for a setup.py, without compiling anything.

setuptools cannot stop after configuring. So this runs `build_ext`, which also hipifies, and notes each compile and
link instead of starting it. Its arguments go to setup.py.
"""

import json
import runpy
import shlex
import shutil
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

BUILD = Path("build").absolute()
_NOTHING = [sys.executable, "-I", "-S", "-c", ""]


class Graph:
    def __init__(self) -> None:
        self.compiles: dict[str, dict[str, str]] = {}  # by object; two libraries may share one
        self.manifests: dict[str, tuple[str, str]] = {}  # by object, the folder and Ninja file that would compile it
        self.links: dict[str, tuple[list[str], str]] = {}

    def takes(self, argv: list[str], cwd: str) -> bool:
        if Path(argv[0]).stem == "ninja" and "-v" in argv:
            entries = json.loads(subprocess.check_output([argv[0], "-t", "compdb"], cwd=cwd))
            self.compiles |= {entry["output"]: entry for entry in entries if entry["command"]}
            # torch's builder overwrites build.ninja for each library.
            kept = shutil.copyfile(Path(cwd, "build.ninja"), Path(cwd, f"{len(self.manifests)}.build.ninja"))
            self.manifests |= {entry["output"]: (cwd, kept.name) for entry in entries if entry["command"]}
            return True
        outputs = [word[5:] for word in argv if word.startswith("/OUT:")] + after("-o", argv)
        if not outputs or not (output := Path(cwd, outputs[0])).is_relative_to(BUILD):
            return False
        command = subprocess.list2cmdline(argv) if sys.platform == "win32" else shlex.join(argv)
        if sources := after("-c", argv):
            file = str(Path(cwd, sources[0]))
            self.compiles[str(output)] = {"directory": cwd, "command": command, "file": file, "output": str(output)}
            self.manifests[str(output)] = cwd, str(BUILD / "build.ninja")
        else:
            self.links[str(output)] = [str(Path(cwd, word)) for word in argv if word.endswith((".o", ".obj"))], command
        return True

    def write(self) -> None:
        lines = [f"rule {rule}\n  command = $line" for rule in ("compile", "link")]
        edges = [("compile", path, [entry["file"]], entry["command"]) for path, entry in self.compiles.items()]
        edges += [("link", path, *link) for path, link in self.links.items()]
        for rule, output, inputs, command in edges:
            lines.append(f"build {escaped(output)}: {rule} {' '.join(map(escaped, inputs))}")
            values = dict(zip(("line", "directory", "manifest"), (command, *self.manifests.get(output, ()))))  # noqa: B905
            lines += [f"  {name} = {value.replace('$', '$$')}" for name, value in values.items()]
        BUILD.mkdir(exist_ok=True)
        (BUILD / "build.ninja").write_text("\n".join(lines) + "\n", "utf-8")
        (BUILD / "compile_commands.json").write_text(json.dumps(list(self.compiles.values()), indent=1), "utf-8")


def after(flag: str, argv: list[str]) -> list[str]:
    return argv[argv.index(flag) + 1 :][:1] if flag in argv else []


def escaped(path: str) -> str:
    return path.replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def main() -> None:
    graph, start = Graph(), subprocess.Popen.__init__

    def noting(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        cwd = str(Path(options.get("cwd") or ".").absolute())
        taken = isinstance(args, list | tuple) and graph.takes(list(map(str, args)), cwd)
        start(self, _NOTHING if taken else args, *rest, **options)

    if Path("setup.py").is_file():
        subprocess.Popen.__init__ = noting  # type: ignore[method-assign]
        sys.argv = ["setup.py", "--quiet", "build_ext", "--force", *sys.argv[1:]]
        sys.path[0] = str(Path.cwd())
        try:
            runpy.run_path("setup.py", run_name="__main__")
        except (Exception, SystemExit):
            # It may only have missed a file that was not made. If the fault is real, the build meets it too.
            print("warning: the build graph is incomplete:", traceback.format_exc().strip().splitlines()[-1])
    graph.write()
    print(f"{len(graph.compiles)} objects, {len(graph.links)} libraries")


if __name__ == "__main__":
    main()
