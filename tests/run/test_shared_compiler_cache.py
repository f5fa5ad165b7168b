"""The real ccache and sccache against a real Redis on loopback. Another cache folder stands for another machine."""

import itertools
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from pipeline.executors.engine import connect
from pipeline.images.ensure import ensure_image
from pipeline.paths import CACHE_VARIABLE, shipped

STORAGE = {"ccache": "CCACHE_REMOTE_STORAGE", "sccache": "SCCACHE_REDIS_ENDPOINT"}
KERNEL = '__attribute__((global)) void scale(float *x) { *x *= 2; }\nextern "C" int hipLaunchKernel();\n'
# The host's clang makes real device code with no HIP runtime.
USER = """\
cmake_minimum_required(VERSION 3.20)
project(user C)
find_path(METER offset.h REQUIRED)
add_library(user STATIC user.c)
target_include_directories(user PRIVATE ${METER})
add_library(kernel OBJECT kernel.hip)
set_source_files_properties(kernel.hip PROPERTIES LANGUAGE C COMPILE_OPTIONS
  "-x;hip;--offload-arch=${GPU_TARGETS};-nogpuinc;-nogpulib;--cuda-device-only;--no-gpu-bundle-output")
install(TARGETS user)
install(FILES $<TARGET_OBJECTS:kernel> DESTINATION lib)
"""
both_tools = pytest.mark.parametrize("tool", STORAGE)
# sccache needs ten seconds and more to give up on its storage.
sccache_is_slow = pytest.mark.parametrize("tool", ["ccache", pytest.param("sccache", marks=pytest.mark.slow)])


@pytest.fixture
def redis(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = unused.getsockname()
    argv = ["redis-server", "--bind", address[0], "--port", str(address[1]), "--save", ""]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        server.url = "redis://{}:{}".format(*address)
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(address):
                break
            time.sleep(0.01)
        yield server
        server.kill()


@pytest.fixture
def on_new_machine(build, project, redis, tool, tmp_path, monkeypatch):
    project.toolchain["compiler_cache"] = {"tool": tool, "network": True, "pass_env": [STORAGE[tool]]}
    del project.matrix["suites"]
    monkeypatch.setenv(STORAGE[tool], redis.url)
    numbers = itertools.count()

    def run():
        monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / f"machine-{next(numbers)}"))
        return build()[1]

    return run


def of_components(record, key):
    return [component[key] for component in record["cells"][0]["components"]]


def assert_second_machine_compiles_nothing(on_new_machine, objects):
    first, second = on_new_machine(), on_new_machine()
    assert (first["findings"], second["findings"], second["notes"]) == ([], [], first["notes"])
    assert of_components(first, "compiler_cache") == [{"hits": 0, "misses": count} for count in objects]
    assert of_components(second, "compiler_cache") == [{"hits": count, "misses": 0} for count in objects]
    assert of_components(second, "manifest") == of_components(first, "manifest")


def assert_passed_without_the_storage(record):
    [counts] = of_components(record, "compiler_cache")
    assert (record["cells"][0]["verdict"], counts["hits"], counts["storage_errors"] > 0) == ("passed", 0, True)
    assert "The compiler cache's remote storage failed while meter was built." in record["notes"]


@both_tools
def test_a_second_machine_hits_for_host_and_hip_objects(on_new_machine, project, tmp_path):
    project.matrix["matrix"] = {"gpu": ["gfx90a"]}
    project.component["expect"] = {"targets": False}
    project.edit("CMakeLists.txt", "install(", "install(FILES second/offset.h DESTINATION include)\ninstall(")
    files = {"CMakeLists.txt": USER, "kernel.hip": KERNEL, "user.c": "#include <offset.h>\nint offset = OFFSET;\n"}
    (tmp_path / "user").mkdir()
    for name, text in files.items():
        (tmp_path / "user" / name).write_text(text)
    user = {"recipe": "cmake", "source": {"path": "user"}, "needs": ["meter"], "expect": {"kernels": ["scale"]}}
    project.matrix["components"]["user"] = user | {"options": {"CMAKE_C_COMPILER": "clang"}}
    assert_second_machine_compiles_nothing(on_new_machine, objects=[2, 2])


@pytest.mark.slow
@pytest.mark.docker
@both_tools
def test_a_second_machine_hits_in_the_hip_image(on_new_machine, project, tmp_path):
    hip = ensure_image(connect(), dockerfile=shipped("docker") / "hip.Dockerfile", log=tmp_path / "image.log")
    (tmp_path / "image").mkdir()
    shutil.copy(shutil.which("sccache"), tmp_path / "image")
    (tmp_path / "image/Dockerfile").write_text(f"FROM {hip.tag}\nCOPY sccache /usr/local/bin/\n")
    project.toolchain |= {"executor": "docker", "dockerfile": "image/Dockerfile", "python": "python3"}
    project.matrix["matrix"] = {"gpu": ["gfx942"]}
    project.write("kernel.hip", "#include <hip/hip_runtime.h>\n__global__ void scale(float *x) { *x *= 2; }\n")
    project.edit("CMakeLists.txt", "meter C)", "meter C HIP)")
    project.edit("CMakeLists.txt", "SHARED level.c", "SHARED level.c kernel.hip")
    assert_second_machine_compiles_nothing(on_new_machine, objects=[3])


@sccache_is_slow
def test_storage_that_is_down_at_the_start_is_a_note(on_new_machine, redis):
    redis.kill()
    assert_passed_without_the_storage(on_new_machine())


@sccache_is_slow
def test_storage_that_goes_down_half_way_is_a_note(on_new_machine, project, redis, tool, tmp_path):
    """Each library waits for the one before it, so the last is compiled when the outage has been noticed."""
    later = f"""\
add_custom_command(TARGET meter POST_BUILD COMMAND kill -9 {redis.pid})
foreach(name second third fourth fifth)
  file(WRITE ${{CMAKE_BINARY_DIR}}/${{name}}.in "int ${{name}};")
  add_custom_command(OUTPUT ${{name}}.c DEPENDS meter ${{before}} COMMAND cp ${{name}}.in ${{name}}.c)
  add_library(${{name}} ${{name}}.c)
  set(before ${{name}})
endforeach()
install("""
    project.edit("CMakeLists.txt", "install(", later)
    record = on_new_machine()
    assert_passed_without_the_storage(record)
    assert of_components(record, "compiler_cache")[0]["misses"] == 6
    assert list((tmp_path / "machine-0" / tool).glob("?/?/*")), "the local cache did not take over"


@pytest.mark.parametrize("tool", ["sccache"])
def test_a_compile_error_is_still_found_and_no_server_is_left(on_new_machine, project, redis):
    project.write("peak.c", "int peak(int sample) { return nothing; }\n")
    record = on_new_machine()
    [finding] = record["findings"]
    assert (finding["kind"], finding["location"]) == ("compile", {"file": "peak.c", "line": 1})
    assert "storage_errors" not in of_components(record, "compiler_cache")[0]
    servers = (process for process in psutil.process_iter(["name", "environ"]) if process.info["name"] == "sccache")
    assert [server for server in servers if redis.url in (server.info["environ"] or {}).values()] == []
