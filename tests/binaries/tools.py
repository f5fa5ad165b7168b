"""Real compilers and linkers for the tests of binaries."""

import re
import subprocess
import zipfile
from pathlib import Path

WINDOWS = "--target=x86_64-pc-windows-msvc"


def run(*argv, cwd=None):
    done = subprocess.run([str(word) for word in argv], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def compiled(output: Path, source, *flags, compiler="g++", suffix=".cpp"):
    """`output`, made from the text `source`."""
    output.parent.mkdir(parents=True, exist_ok=True)
    file = output.with_name(output.name + suffix)
    file.write_text(source)
    run(compiler, file.name, "-o", output.name, *flags, cwd=output.parent)
    return output


def shared(output, source, *flags):
    return compiled(output, source, "-shared", "-fPIC", f"-Wl,--no-as-needed,-soname,{output.name}", *flags)


def coff(output, source, *flags):
    return compiled(output, source, WINDOWS, "-c", *flags, compiler="clang++")


def dll(output, source, *inputs):
    run("lld-link", "/dll", "/noentry", f"/out:{output}", coff(output.with_suffix(".obj"), source), *inputs)
    return output


def reported_by_llvm(assembly):
    """The figures that the compiler writes as comments after each kernel, by mangled name."""
    kernels = re.findall(r"\.amdhsa_kernel (\S+).*?; Kernel info:(.*?)COMPUTE_PGM_RSRC2", assembly, re.DOTALL)
    return {name: {k: int(v) for k, v in re.findall(r"; (\w+) ?[:=] (\d+)", text)} for name, text in kernels}


def wheel(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        for name, content in members.items():
            out.writestr(name, content if isinstance(content, str | bytes) else content.read_bytes())
    return path
