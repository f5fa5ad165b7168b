"""The files of small stand-ins for the forks and for AMD's `rocm` package. None of the code is the real projects'.

TORCH has the traits of PyTorch's build that bear on the product: FindHIP's custom commands, which wait for the link of
libtorch_cpu; sources found by globs; a compiled tool that generates a header; a failed probe that is printed whole; and
a configure step that goes on without ROCm if HIP is missing.
"""

RUN_TEST_FILES = {
    "pytest.ini": "[pytest]\n",
    "test/run_test.py": """\
import argparse, os, shutil, subprocess, sys, time

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--include", nargs="+", default=["test_ci_sanity_check_fail", "test_torch"])
parser.add_argument("--exclude", nargs="+", default=[])
parser.add_argument("--shard", nargs=2, type=int, default=[1, 1])
for flag in ("--keep-going", "--verbose", "--exclude-jit-executor", "--exclude-distributed-tests"):
    parser.add_argument(flag, action="store_true")
options, unknown = parser.parse_known_args()  # the rest reaches each test file
in_ci, failed = bool(os.environ.get("CI")), []
names = [name for name in options.include if name not in options.exclude]
for name in names[options.shard[0] - 1 :: options.shard[1]]:
    reports = f"test-reports/python-pytest/{name}"
    junit = [f"--junitxml={reports}/{name}-{os.urandom(8).hex()}.xml"] * in_ci
    status = subprocess.call([sys.executable, f"{name}.py", *junit, *unknown], cwd="test")
    if name == "test_ci_sanity_check_fail" and in_ci:
        assert status == 1, "this file must fail under CI"
        shutil.rmtree(f"test/{reports}")
    elif status not in (0, 5):
        failed.append(name)
for name in failed:
    print(name, "1/1 failed!", file=sys.stderr, flush=True)
if in_ci and os.environ.get("AWS_EC2_METADATA_DISABLED") != "true":
    time.sleep(3600)  # the wait for cloud credentials
if os.environ.get("HANG_AT_EXIT"):
    time.sleep(3600)
sys.exit(bool(failed))
""",
    "test/conftest.py": """\
import pytest

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and isinstance(report.longrepr, tuple):
        file, line, reason = report.longrepr
        report.longrepr = file, line, f"{item.nodeid}: {reason}"
""",
    "test/test_ci_sanity_check_fail.py": """\
import os, sys
import pytest

class TestCISanityCheck:
    def test_env_vars_exist(self):
        assert not os.environ.get("CI")

if __name__ == "__main__":
    sys.exit(pytest.main(sys.argv))
""",
    "test/test_torch.py": """\
import sys
import pytest
import torch

class TestTorch:
    def test_negate(self):
        assert torch.library.torch_negate(2) == -2

    @pytest.mark.parametrize("size", [1, 64])
    def test_fill(self, size):
        pytest.skip("needs a GPU")

if __name__ == "__main__":
    sys.exit(pytest.main(sys.argv))
""",
}

TORCH = {
    **RUN_TEST_FILES,
    ".gitignore": "/build/\n/torch/_rocm_init.py\n/torch/version.py\n",
    "version.txt": "2.11.0\n",
    "requirements.txt": "setuptools\n",
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n',
    "tools/amd_build/build_amd.py": """\
from pathlib import Path

def hipified(text):
    return text.replace("cuda_runtime.h", "hip/hip_runtime.h").replace("cuda", "hip")

for source in Path("aten").rglob("cuda/*"):
    target = Path(hipified(source.as_posix()).replace(".cu", ".hip"))
    target.parent.mkdir(exist_ok=True)
    target.write_text(hipified(source.read_text()))
header = Path("third_party/gloo/gloo/stream.h")
header.write_text(hipified(header.read_text()))
""",
    "setup.py": """\
import os, subprocess, sys
from pathlib import Path
from setuptools import Distribution, find_packages, setup

if not Path("build/CMakeCache.txt").exists() or not Path("build/build.ninja").exists():
    options = [f"-D{name}={value}" for name, value in os.environ.items() if name.startswith(("USE_", "CMAKE_"))]
    subprocess.check_call(["cmake", "-Bbuild", "-GNinja", f"-DCMAKE_INSTALL_PREFIX={Path.cwd()}/torch", *options])
if "--cmake-only" in sys.argv:
    sys.exit()
subprocess.check_call(["cmake", "--build", "build", "--target", "install", "-j", os.environ["MAX_JOBS"]])

class Native(Distribution):
    def has_ext_modules(self):
        return True

setup(
    name="torch",
    version=os.environ["PYTORCH_BUILD_VERSION"],
    distclass=Native,
    packages=find_packages(include=["torch", "torch.*"]),
    package_data={"torch": ["lib/*.so", "include/*.h"]},
    include_package_data=False,
    install_requires=list(filter(None, os.environ.get("PYTORCH_EXTRA_INSTALL_REQUIREMENTS", "").split("|"))),
)
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.24)
project(torch LANGUAGES CXX)
include(CMakeDependentOption)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

option(USE_ROCM "Build for AMD GPUs" OFF)
if(USE_ROCM)
  include(cmake/FindRocm.cmake)
endif()
cmake_dependent_option(USE_ROCM_CK_GEMM "Grouped GEMM through Composable Kernel" ON USE_ROCM OFF)

# A compiled tool writes a header that torch's own objects wait for.
add_executable(opgen third_party/opgen/main.cpp)
set(operators ${CMAKE_SOURCE_DIR}/aten/src/ATen/native/native_functions.yaml)
add_custom_command(OUTPUT Operators.h COMMAND opgen ${operators} Operators.h DEPENDS opgen ${operators})
add_custom_target(operators DEPENDS Operators.h)
include_directories(${CMAKE_BINARY_DIR})

file(GLOB cpu_sources aten/src/ATen/native/*.cpp)
add_library(torch_cpu SHARED ${cpu_sources})
add_dependencies(torch_cpu operators)
install(TARGETS torch_cpu DESTINATION lib)
install(FILES aten/src/ATen/Scale.h aten/src/ATen/Legacy.h DESTINATION include)

set(hip None)
if(USE_ROCM)
  set(hip "'7.14'")
  set(targets $ENV{PYTORCH_ROCM_ARCH})
  file(GLOB kernels aten/src/ATen/native/hip/*.hip)
  set_source_files_properties(${kernels} PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
  list(TRANSFORM targets PREPEND --offload-arch= OUTPUT_VARIABLE offload)
  set(HIP_CLANG_FLAGS -fPIC -O1 ${offload})
  include_directories(third_party/gloo)
  hip_add_library(torch_hip SHARED aten/src/ATen/native/hip/GroupedBlas.cpp ${kernels})
  set_target_properties(torch_hip PROPERTIES LINKER_LANGUAGE CXX)
  if(USE_ROCM_CK_GEMM)
    target_sources(torch_hip PRIVATE aten/src/ATen/native/hip/ck_group_gemm.cpp)
    set_source_files_properties(aten/src/ATen/native/hip/GroupedBlas.cpp PROPERTIES COMPILE_OPTIONS -DUSE_ROCM_CK_GEMM)
  endif()
  list(JOIN targets " " flags)
  set_source_files_properties(aten/src/ATen/native/hip/GroupedBlas.cpp
    PROPERTIES COMPILE_DEFINITIONS "USE_ROCM;ARCH_FLAGS=\\"${flags}\\"")
  target_link_libraries(torch_hip torch_cpu amdhip64)
  target_link_options(torch_hip PRIVATE -Wl,--no-undefined,--no-as-needed)
  install(TARGETS torch_hip DESTINATION lib)
endif()
install(CODE "file(WRITE \\"\\${CMAKE_INSTALL_PREFIX}/version.py\\"
  \\"__version__ = '\\$ENV{PYTORCH_BUILD_VERSION}'\\\\nhip = ${hip}\\\\ncuda = None\\\\n\\")")
""",
    "cmake/FindRocm.cmake": """\
list(APPEND CMAKE_MODULE_PATH $ENV{ROCM_PATH}/lib/cmake/hip)
set(HIP_CLANG_PATH $ENV{ROCM_PATH}/lib/llvm/bin)
find_package(HIP 1.0 MODULE)
if(NOT HIP_FOUND)
  message(WARNING "HIP was not found, so this build goes on without ROCm")
  set(USE_ROCM OFF CACHE BOOL "Build for AMD GPUs" FORCE)
  return()
endif()

# This probe fails, harmlessly, and its whole output is printed.
file(WRITE ${CMAKE_BINARY_DIR}/probe.cpp "int main() { return SCALE_MODE_OUTER_VECTOR; }")
try_compile(has_outer_vector ${CMAKE_BINARY_DIR}/probe ${CMAKE_BINARY_DIR}/probe.cpp OUTPUT_VARIABLE probed)
message("Scaling by an outer vector is not available: ${probed}")
""",
    "third_party/opgen/main.cpp": """\
#include <cstdio>

int main(int, char** files) {
  FILE *in = fopen(files[1], "r"), *out = fopen(files[2], "w");
  char name[64];
  for (int number = 1; fscanf(in, " - func: %63s", name) == 1; number++)
    fprintf(out, "#define OP_%s %d\\n", name, number);
  return fclose(out);
}
""",
    "aten/src/ATen/native/native_functions.yaml": "- func: scale\n- func: fill\n",
    "aten/src/ATen/native/Negate.cpp": 'extern "C" int torch_negate(int value) { return -value; }\n',
    "aten/src/ATen/Scale.h": 'extern "C" int torch_scale(int value);\n',
    "aten/src/ATen/Legacy.h": "// Nothing uses this.\n",
    "aten/src/ATen/native/Scale.cpp": """\
#include <Operators.h>

static_assert(OP_scale);

extern "C" int torch_scale(int value) {
  return value * 2;
}
""",
    "aten/src/ATen/native/cuda/Fill.cu": """\
#include <cuda_runtime.h>
#include <gloo/stream.h>
#include <Operators.h>

__global__ void fill_kernel(float* values) { values[threadIdx.x] = OP_fill; }

extern "C" void torch_fill(float* values, gloo::Stream stream) { fill_kernel<<<1, 64, 0, stream>>>(values); }
""",
    "aten/src/ATen/native/cuda/GroupedBlas.cpp": """\
namespace at::hip::detail { int group_gemm_ck(int groups); }

extern "C" const char* torch_arch_flags() { return ARCH_FLAGS; }

extern "C" int torch_grouped_mm(int groups) {
#if defined(USE_ROCM_CK_GEMM)
  return at::hip::detail::group_gemm_ck(groups);
#else
  return groups;
#endif
}
""",
    "aten/src/ATen/native/hip/ck_group_gemm.cpp": """\
namespace at::hip::detail { int group_gemm_ck(int groups) { return groups; } }
""",
    "torch/__init__.py": """\
import ctypes
from pathlib import Path

from torch import version
from torch.version import __version__

try:
    from torch import _rocm_init
except ImportError:
    pass
else:
    _rocm_init.initialize()

library = ctypes.CDLL(Path(__file__).parent / "lib" / ("libtorch_hip.so" if version.hip else "libtorch_cpu.so"))

class _C:
    def _cuda_getArchFlags():
        library.torch_arch_flags.restype = ctypes.c_char_p
        return library.torch_arch_flags().decode()
""",
    "torch/legacy.py": "",
    "torch/utils/__init__.py": "",
    "torch/utils/cpp_extension.py": """\
import os, subprocess
from pathlib import Path
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).parents[1]

class BuildExtension(build_ext):
    def build_extension(self, extension):
        temp = Path(self.build_temp).absolute()
        temp.mkdir(parents=True, exist_ok=True)
        targets = os.environ.get("PYTORCH_ROCM_ARCH", "").replace(";", ",")
        rules = f"rule cpp\\n  command = {os.environ.get('CXX', 'c++')} -fPIC -I{ROOT}/include -c $in -o $out\\n"
        rules += f"rule cu\\n  command = hipcc -xhip -O1 -fPIC --offload-arch={targets} -c $in -o $out\\n"
        objects = {source: temp / f"{Path(source).stem}.o" for source in extension.sources}
        for source, made in objects.items():
            rules += f"build {made}: {Path(source).suffix[1:]} {Path(source).absolute()}\\n"
        (temp / "build.ninja").write_text(rules)
        subprocess.run(["ninja", "-v"], cwd=temp, check=True)
        output = Path(self.get_ext_fullpath(extension.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        libraries = [f"-L{ROOT}/lib", "-ltorch_cpu", *(["-lamdhip64"] if targets else [])]
        subprocess.check_call(["c++", "-shared", *objects.values(), *libraries, "-o", output])
""",
}

# The change that moves TORCH to scikit-build-core.
SCIKIT_BUILD = {
    "setup.py": None,
    "requirements.txt": "",
    "pyproject.toml": """\
[build-system]
requires = ["scikit-build-core>=0.11"]
build-backend = "scikit_build_core.build"

[project]
name = "torch"
version = "2.11.0"
dependencies = ["rocm[libraries]"]

[tool.scikit-build]
build-dir = "build"
wheel.packages = ["torch"]
wheel.install-dir = "torch"
cmake.define.USE_ROCM = {env = "USE_ROCM"}
cmake.define.USE_ROCM_CK_GEMM = {env = "USE_ROCM_CK_GEMM"}
""",
}

GLOO = {"gloo/stream.h": "namespace gloo { using Stream = cudaStream_t; }\n"}

AUDIO = {
    "version.txt": "2.11.0a0\n",
    "setup.py": """\
import os, sys
import torch
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

sources = ["csrc/gain.cpp", *(["csrc/iir_cuda.cu"] if os.environ["USE_ROCM"] == "1" else [])]
if "--without-kernels" in sys.argv:  # as apex reads --cpp_ext and --cuda_ext
    sys.argv.remove("--without-kernels")
    sources = sources[:1]
setup(
    name="torchaudio",
    version=os.environ["BUILD_VERSION"],
    packages=["torchaudio"],
    package_dir={"": "src"},
    ext_modules=[Extension("torchaudio.libtorchaudio", sources)],
    cmdclass={"build_ext": BuildExtension},
)
""",
    "csrc/gain.cpp": '#include <Scale.h>\n\nextern "C" int audio_gain(int value) { return torch_scale(value) + 1; }\n',
    "csrc/iir_cuda.cu": """\
#include <hip/hip_runtime.h>

__global__ void iir_kernel(float* samples) { samples[threadIdx.x] *= 0.5f; }

extern "C" void audio_iir(float* samples) { iir_kernel<<<1, 64>>>(samples); }
""",
    "src/torchaudio/__init__.py": """\
import ctypes
from pathlib import Path

import torch

gain = ctypes.CDLL(next(Path(__file__).parent.glob("libtorchaudio*.so"))).audio_gain
""",
    "test/test_gain.py": """\
from importlib import metadata

import rocm_sdk
import torchaudio

def test_gain_goes_through_the_patched_torch():
    assert torchaudio.gain(5) == 16

def test_torch_preloaded_rocm():
    assert rocm_sdk.preloaded == ["amdhip64"]

def test_the_device_package_is_there():
    assert metadata.version("rocm-sdk-device-gfx942")
""",
}

TRITON = {
    "python/requirements.txt": "setuptools\n",
    "python/triton/__init__.py": "",
    "setup.py": """\
import os
from setuptools import setup

version = "3.7.1" + os.environ["TRITON_WHEEL_VERSION_SUFFIX"]
setup(name="triton", version=version, packages=["triton"], package_dir={"": "python"})
""",
}

# The layout of AMD's packages, as links to the image's own HIP.
ROCM_SDK = {
    "rocm_sdk/__init__.py": """\
import ctypes, ctypes.util
from importlib import metadata

preloaded = []

def find_libraries(name):
    if name != "amdhip64":
        raise ModuleNotFoundError(name)
    metadata.version("rocm-sdk-libraries")
    return ["libamdhip64.so"]

def initialize_process(*, preload_shortnames, check_version):
    assert check_version == metadata.version("rocm")
    for name in preload_shortnames:
        ctypes.CDLL(find_libraries(name)[0], ctypes.RTLD_GLOBAL)
        preloaded.append(name)
""",
    "rocm_sdk/__main__.py": """\
import sys
from importlib import metadata
from pathlib import Path

metadata.version("rocm-sdk-devel")
root = Path(__file__).parents[1] / "_rocm_sdk_devel"
if sys.argv[1:] == ["init"]:
    llvm = Path("/usr/local/bin/clang++").resolve().parents[1]
    links = {"lib/llvm/bin": llvm / "bin", "lib/llvm/amdgcn/bitcode": next(llvm.rglob("ocml.bc")).parent}
    links[f"lib/{llvm.name}"] = llvm  # where Debian's hipcc looks
    links["lib/cmake/hip"] = next(Path("/usr/lib").glob("*/cmake/hip"))
    for link, target in (links | {name: f"/usr/{name}" for name in ("bin", "include", "share")}).items():
        (root / link).parent.mkdir(parents=True, exist_ok=True)
        (root / link).symlink_to(target)
else:
    assert sys.argv[1:] == ["path", "--root"] and root.is_dir()
    print(root)
""",
}
