"""The commands and headers of objects that Ninja's own files do not describe."""

import subprocess
import sys

from pipeline.config.load import load_matrix
from pipeline.executors.host import HostExecutor
from pipeline.inventory.ninja import NinjaGraph
from pipeline.inventory.setuptools_headers import setuptools_headers
from pipeline.plan.expand import plan_cells
from pipeline.recipes.job import SCRIPTS, Job
from tests.preflight.projects import Project


def test_the_compiler_lists_the_headers_of_setuptools_objects(cli, tmp_path):
    job = Job(cell=plan_cells(load_matrix(Project(cli, tmp_path).write()))[0], name="tiny", root=tmp_path / "a b")
    job.make_folders()
    source = job.folders["src"].path
    files = {
        "setup.py": "from setuptools import Extension, setup\n"
        "setup(name='p', ext_modules=[Extension('p', ['good.c', 'bad.c'], extra_compile_args=['-MMD'])])\n",
        "good.c": '#include "my header.h"\n#include <stdio.h>\n',
        "my header.h": "",
        "bad.c": '#include "absent.h"\n',
    }
    for name, text in files.items():
        (source / name).write_text(text)
    subprocess.run([sys.executable, SCRIPTS / "extension_graph.py"], cwd=source, check=True, capture_output=True)
    graph = NinjaGraph(source / "build", str(source / "build"))

    ((output, headers),) = setuptools_headers(HostExecutor(), job, graph).items()

    assert output.endswith("/good.o") and len(graph.objects) == 2
    assert {f"{source}/good.c", f"{source}/my header.h", "/usr/include/stdio.h"} <= set(headers)
    assert not (graph.folder / output).exists(), "the build's own objects are left alone"


def test_findhips_flags_come_from_its_script_and_its_headers_from_a_whole_list(tmp_path):
    settings = {
        "HIP_HIPCC_EXECUTABLE": '"/usr/bin/hipcc"',
        "HIP_CLANG_FLAGS": "--offload-arch=gfx942;-fPIC",
        "HIP_CLANG_FLAGS_RELEASE": "-O2",
        "HIP_CLANG_FLAGS_DEBUG": "-fno-pic",
        "HIP_HIPCC_INCLUDE_ARGS": "-I/src",
        "source_file": '"/src/k.cu"',
        "cmake_dependency_file": '"/build/k.o.depend"',
    }
    (tmp_path / "k.o.cmake").write_text("".join(f"set({name} {value}) # note\n" for name, value in settings.items()))
    (tmp_path / "build.ninja").write_text(
        "rule CUSTOM_COMMAND\n  command = $COMMAND\nbuild k.o: CUSTOM_COMMAND /src/k.cu k.o.depend k.o.cmake\n"
        "  COMMAND = cmake -D build_configuration:STRING=RELEASE -P /build/k.o.cmake\n"
    )
    graph = NinjaGraph(tmp_path, "/build")
    edge = graph.objects["k.o"]
    assert edge.command.endswith("/usr/bin/hipcc -c /src/k.cu --offload-arch=gfx942 -fPIC -O2 -I/src")
    assert edge.inputs == ["/src/k.cu", "k.o.cmake"]
    (tmp_path / "k.o.depend").write_text('SET(HIP_HIPCC_DEPEND\n  "/build/made.h"\n "/src/k.cu"\n)\n')
    assert graph.headers() == {"k.o": ["made.h", "/src/k.cu"]}
    (tmp_path / "k.o.depend").write_text('SET(HIP_HIPCC_DEPEND\n  "/usr/include/stdio.h"\n)\n')
    assert graph.headers() == {}
