"""The audit against LLVM's own tools, on what hipcc, Debian and PyPI really ship."""

import os
import re
import sys
import zipfile

import pytest
import yaml

from pipeline.binaries import gfx
from pipeline.binaries.audit import audit, findings
from pipeline.binaries.changes import kernel_changes
from pipeline.binaries.names import demangle
from pipeline.binaries.symbols import read_symbols
from pipeline.config.matrix import KernelLimits
from pipeline.executors.engine import connect
from pipeline.images.ensure import ensure_image
from pipeline.paths import shipped
from tests.binaries.tools import WINDOWS, reported_by_llvm, run

pytestmark = pytest.mark.slow
HIPIFY = shipped("kernels").parent / "pipeline" / "recipes" / "scripts" / "hipify.py"
HIP = "clang++ -x hip -O3 -std=c++17 -fPIC -w"
FREESTANDING = "-nogpuinc -nogpulib"
DECLARATIONS = """#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void*, dim3, dim3, void**, __SIZE_TYPE__, void*);
"""


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    """Runs a script in the HIP image, in a folder."""
    client, log = connect(), tmp_path_factory.mktemp("image") / "log"
    image = ensure_image(client, dockerfile=shipped("docker") / "hip.Dockerfile", log=log).id

    def shell(folder, script):
        options = ["--rm", "--network=none", f"--user={os.getuid()}", "-v", f"{folder}:/w", "-w", "/w"]
        return run("docker", "run", *options, image, "bash", "-euc", script)

    return shell


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")

    def download(name, version, platform="win_amd64"):
        options = ["--no-deps", "--only-binary=:all:", f"--platform={platform}", "--python-version=3.11"]
        run(sys.executable, "-m", "pip", "download", *options, "-d", folder, f"{name}=={version}")
        return next(folder.glob(f"{name}-{version}-*"))

    return download


def unpack(wheel, folder, *prefixes):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder, [name for name in archive.namelist() if name.startswith(prefixes)])


def figures(file):
    return {
        (k.target, k.name, k.vgprs, k.sgprs, k.scratch_bytes, k.lds_bytes, k.vgpr_spills, k.sgpr_spills, k.code_bytes)
        for k in file.kernels
    }


def figures_by_llvm(toolchain, library):
    """llvm-objdump takes the code objects out, and llvm-readelf reads them."""
    script = f"""llvm-objdump --offloading {library.name} >/dev/null
    for f in {library.name}*amdgcn*; do echo "@@@ $f"; llvm-readelf --notes --dyn-syms $f; done"""
    keys = "vgpr_count sgpr_count private_segment_fixed_size group_segment_fixed_size vgpr_spill_count sgpr_spill_count"
    found = set()
    for text in toolchain(library.parent, script).split("@@@ ")[1:]:
        target = re.search(r"gfx[0-9a-f]+", text)[0]
        sizes = {name: int(size) for size, name in re.findall(r"(\d+) FUNC .* (\S+)$", text, re.MULTILINE)}
        for note in re.findall(r"^amdhsa\.kernels:.*?^\.\.\.", text, re.DOTALL | re.MULTILINE):
            for k in yaml.load(note, yaml.CSafeLoader)["amdhsa.kernels"]:
                found.add((target, demangle(k[".name"]), *(k[f".{key}"] for key in keys.split()), sizes[k[".name"]]))
    return found


@pytest.mark.docker
def test_our_kernels(toolchain, wheel, tmp_path):
    run("cp", "-r", shipped("kernels"), tmp_path / "src")
    unpack(wheel("torch", "2.11.0"), tmp_path / "torch", "torch/include/", "torch/utils/hipify/")
    run(sys.executable, HIPIFY, "headers", tmp_path / "torch")
    run(sys.executable, HIPIFY, "project", tmp_path / "torch", tmp_path / "src")
    options = "-DCMAKE_BUILD_TYPE=Release -DUSE_ROCM=ON -DTORCH_INCLUDE_DIR=/w/torch/torch/include"
    toolchain(tmp_path, f"cmake -S src -B b -G Ninja {options} '-DCMAKE_HIP_ARCHITECTURES=gfx90a;gfx1100'; ninja -C b")
    [file] = audit([library := tmp_path / "b" / "libnative_kernels.so"])
    assert file.targets == ["gfx1100", "gfx90a"] and len(file.kernels) >= 6
    assert figures(file) == figures_by_llvm(toolchain, library)
    assert file.unresolved == ["at::hip::detail::group_gemm_ck(GroupedGemm const&)"]


@pytest.mark.docker
def test_what_each_driver_mode_writes(toolchain, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.hip").write_text(f"{DECLARATIONS}__global__ void {name}(int* p) {{ *p = 1; }}")
    script = f"""mkdir out; hip="{HIP} {FREESTANDING} --offload-arch=gfx942 --offload-arch=gfx11-generic -c"
    $hip a.hip --offload-compress -o a.o; $hip b.hip -o b.o
    COMPRESSED_BUNDLE_FORMAT_VERSION=2 $hip b.hip --offload-compress -o v2.o
    clang++ -shared a.o b.o -o out/mixed.so; clang++ -shared v2.o a.o -o out/compressed.so
    ${{hip/-fPIC}} a.hip {WINDOWS} --offload-compress -o out/windows.obj
    $hip a.hip --offload-new-driver -o out/new.o
    $hip a.hip -fgpu-rdc --no-offload-new-driver -o out/rdc.o
    $hip a.hip -fgpu-rdc --offload-new-driver -o out/rdc2.o"""
    toolchain(tmp_path, script)
    assert b"CCOB" in (tmp_path / "a.o").read_bytes()
    files = audit([tmp_path / "out"], root=tmp_path / "out")
    assert {tuple(file.targets) for file in files} == {("gfx11-generic", "gfx942")}
    counts = {"compressed.so": 4, "mixed.so": 4, "new.o": 2, "rdc.o": 0, "rdc2.o": 0, "windows.obj": 2}
    assert {file.path: len(file.kernels) for file in files} == counts


@pytest.mark.docker
def test_occupancy_and_target_numbers_agree_with_the_compiler(toolchain, tmp_path):
    bodies = [f'asm volatile("" ::: "v{n}");' for n in (0, 31, 40, 64, 84, 96, 127, 170, 255)]
    bodies += [f'asm volatile("" ::: "s{n}");' for n in (80, 90, 100)]
    bodies += [f"__attribute__((shared)) volatile char t[{n}]; t[n] = 1;" for n in (4000, 20000, 33000, 65536)]
    source = "".join(
        f'extern "C" __global__ __attribute__((amdgpu_flat_work_group_size(1, 256))) void k{n}(int n) {{ {body} }}\n'
        for n, body in enumerate(bodies)
    )
    (tmp_path / "k.hip").write_text(DECLARATIONS + source)
    toolchain(tmp_path, "clang --target=amdgcn-amd-amdhsa --print-supported-cpus >cpus 2>&1")
    known = set((tmp_path / "cpus").read_text().split())  # the table has newer targets than the image's compiler
    targets = [t for t in gfx.BY_ELF_FLAGS.values() if t in known and t not in ("gfx803", "gfx1250")]
    assert {"gfx900", "gfx942", "gfx1100", "gfx1201"} <= set(targets)
    script = f"""for t in {" ".join(targets)}; do
    {HIP} {FREESTANDING} --offload-arch=$t --cuda-device-only -S k.hip -o $t.s
    clang --target=amdgcn-amd-amdhsa -mcpu=$t $t.s -o $t.co; done"""
    toolchain(tmp_path, script)
    for target in targets:
        said = reported_by_llvm((tmp_path / f"{target}.s").read_text())
        [file] = audit([tmp_path / f"{target}.co"])
        assert len(said) == len(bodies)
        assert {k.name: k.occupancy for k in file.kernels} == {k: v["Occupancy"] for k, v in said.items()}, target
        assert gfx.BY_ELF_FLAGS[(tmp_path / f"{target}.co").read_bytes()[48]] == target


@pytest.mark.docker
def test_debians_rocm_libraries(toolchain, tmp_path):
    toolchain(tmp_path, "cp -L /usr/lib/*/lib{MIOpen,amdhip64,hsa-runtime64,hiprtc}.so.? .")
    run("apt-get", "download", "librocrand1", cwd=tmp_path)
    run("dpkg", "-x", next(tmp_path.glob("*.deb")), tmp_path / "deb")
    rocrand = next(tmp_path.glob("deb/usr/lib/*/librocrand.so.1")).resolve()
    for library in (rocrand, *tmp_path.glob("*.so.?")):
        assert findings(audit([library])) == []
    assert findings(audit([tmp_path])) == []
    [file] = audit([rocrand])
    assert len(file.kernels) > 100
    assert figures(file) == figures_by_llvm(toolchain, rocrand)


def test_torch_cpu_dll(wheel, tmp_path):
    unpack(wheel("torch", "2.11.0"), tmp_path, "torch/lib/torch_cpu.", "torch/lib/c10.dll")
    library = tmp_path / "torch" / "lib" / "torch_cpu.dll"
    found = read_symbols(library)
    exports, imports = (run("llvm-readobj", f"--coff-{table}", library) for table in ("exports", "imports"))
    assert set(found.defined) == set(re.findall(r"Name: (\S+)", exports)) and len(found.defined) > 10_000
    assert {name for name in found.needed if "#" not in name} == set(re.findall(r"Symbol: (\S+) \(", imports))
    assert found.libraries == re.findall(r"Name: (\S+)", imports)
    stubs = read_symbols(library.with_suffix(".lib")).defined
    listing = run("llvm-nm", "--defined-only", library.with_suffix(".lib"))
    assert {name for name in stubs if "__imp_" in name} == set(re.findall(r" (__imp_\S+)", listing))
    [alone], [with_c10] = audit([library]), audit([library], provided_by=[library.with_name("c10.dll")])
    assert alone.unresolved == with_c10.unresolved == [] and len(with_c10.external) < len(alone.external)


def test_a_real_cuda_extension(wheel):
    files = audit([wheel("torchaudio", "2.11.0", "manylinux_2_28_x86_64")])
    assert findings(files, targets=["sm_90", "sm_120"], kernels=["iir_cu_kernel"]) == []
    assert [finding.rule for finding in findings(files, targets=["gfx942"])] == ["audit-target"]
    iir = next(k for file in files for k in file.kernels if k.target == "sm_100" and "iir_cu_kernel<float>" in k.name)
    assert (iir.vgprs, iir.scratch_bytes) == (32, 0)  # as `cuobjdump -res-usage` has them


@pytest.mark.docker
def test_offset_calculator_before_and_after_it_was_unrolled(toolchain, wheel, tmp_path):
    (tmp_path / "add.hip").write_text("""#include <hip/hip_runtime.h>
    #include <ATen/hip/detail/OffsetCalculator.cuh>
    __global__ void add(float* out, const float* a, const float* b, OffsetCalculator<2> offsets) {
      const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
      const auto at = offsets.get(index);
      out[index] = a[at[0]] + b[at[1]];
    }""")
    header = "torch/include/ATen/cuda/detail/OffsetCalculator.cuh"
    for version in ("2.8.0", "2.11.0"):  # only that header differs
        unpack(wheel("torch", "2.11.0"), tmp_path / version, "torch/include/", "torch/utils/hipify/")
        unpack(wheel("torch", version), tmp_path / version, header)
        run(sys.executable, HIPIFY, "headers", tmp_path / version)
        flags = f"-DUSE_ROCM -D__HIP_PLATFORM_AMD__ -I{version}/torch/include"
        toolchain(tmp_path, f"{HIP} {flags} --offload-arch=gfx942 --offload-arch=gfx1100 -c add.hip -o {version}.o")
    limits = [KernelLimits(code_percent_increase=5, scratch_bytes_increase=0)]
    changes = kernel_changes(audit([tmp_path / "2.8.0.o"]), audit([tmp_path / "2.11.0.o"]), limits)
    print(*changes, sep="\n")
    assert [change.target for change in changes] == ["gfx1100", "gfx942"]
    for change in changes:
        [fault] = change.over_limit
        assert fault.startswith("code grew") and change.after.occupancy == change.before.occupancy
