"""What well-known Linux libraries can define, for judging a file without them.

A pattern that is too wide only moves a symbol from unresolved to external. One that is too narrow fails a good file.
"""

import functools
import re
from dataclasses import dataclass

from pipeline.binaries.names import scopes

_NOTHING, _ANYTHING = "(?!)", ".*"


@dataclass(frozen=True)
class Name:
    text: str  # a C name, or a C++ name without template arguments
    is_cpp: bool

    @classmethod
    def of(cls, raw: str) -> "Name":
        is_cpp = re.match(r"_Z(?!GV[a-z])", raw) is not None  # glibc's vector maths only looks mangled
        return cls("::".join(scopes(raw)) if is_cpp else raw, is_cpp)


@dataclass(frozen=True)
class Family:
    libraries: str  # matches a library's name without `lib`, `.so` and what follows
    c: str = _NOTHING  # these match the start of a name
    cpp: str = _NOTHING
    loads: tuple["Family", ...] = ()

    def may_define_any(self, name: Name) -> bool:
        """Whether the family matches only because its C names follow no pattern."""
        return self.c == _ANYTHING and not name.is_cpp

    def may_define(self, name: Name) -> bool:
        own = re.match(self.cpp if name.is_cpp else self.c, name.text)
        return bool(own) or any(family.may_define(name) for family in self.loads)


# A file linked against glibc takes its symbols with versions. These are the ones that files take without linking.
GLIBC = Family(
    r"c\.so\.6|m|mvec|dl|rt|util|pthread|resolv|anl|ld-linux.*|ld64",
    c=r"(pthread|sem|shm|clock|timer|aio|mq)_|fe(get|set|clear|test|raise|hold|update)|_ZGV"
    r"|__(stack_chk|tls_get_addr|errno|libc|ctype|assert|isoc)|__\w+_(chk|finite)$"
    r"|(dl(open|close|sym|vsym|addr|error|info)|openpty|forkpty|environ|std(in|out|err)|abort|exit|getenv|puts"
    r"|v?s?n?f?printf|(m|c|re)alloc|free|mem(cpy|move|set|cmp|chr)|bcmp|str(n?(len|cmp|cpy|cat)|r?chr|str|dup))$"
    r"|(c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt|abs)|atan2|sincos|exp(2|10|m1)|log(2|10|1p|b)|cbrt|hypot|erfc?"
    r"|[lt]gamma|ceil|floor|trunc|l{0,2}(round|rint)|nearbyint|f(abs|ma|max|min|mod|dim)|remainder|nextafter"
    r"|ldexp|frexp|modf|copysign)[fl]?$",
)
CPP_RUNTIME = Family(
    r"stdc\+\+|c\+\+(abi)?|gcc_s|unwind|atomic",
    c=r"__cxa_|__gxx_|__gcc_|_Unwind_|__dynamic_cast$|__once_|__atomic_|__emutls_|__\w+[sdtxhb][fic]\d?$|_ITM_",
    cpp=r"(std|__gnu_\w+|__cxxabiv1)::|operator (new|delete)|_Z(N?K?S[tsaiod]|T[IS]P?K?[a-z]$)"
    r"|(|void|bool|char|short|int|long|float|double)$",
)
_PYTHON = Family(r"python[\d.]*\w*", c=r"_?Py[A-Z_]")
_INSTRUMENTS = Family(r"(a|ub|t|l|hwa)san|clang_rt\..*", c=r"__((a|ub|t|l|m|hwa)san|sanitizer|gcov|llvm)_")
_OPENMP = Family(r"gomp|omp|iomp5", c=r"GOMP_|GOACC_|omp_|_*kmpc?_")
_ROCM_NAMES = (
    r"_*hip(?!_fatbin|_gpubin)([A-Z_]|blas|dnn|fft|rand|rtc|solver|sparse|tensor)|miopen|[nr]ccl|p[nr]ccl|hsa|HSA|rsmi_"
    r"|roc(alution|blas|Dec|fft|Jpeg|m|profiler|rand|shmem|solver|sparse|tracer|tx)|amd(_|smi|gpu|::)"
    r"|kpack_|aqlprofile_|__gnu_[fh]2[fh]_ieee"
)
_ROCM = Family(
    r"amdhip64|amd_(comgr\w*|smi)|MIOpen|miopen|rccl|hsa-.*|hsakmt|aotriton\w*|origami"
    r"|hip(blas|dnn|fft|file|rand|rtc|solver|sparse|tensor).*"
    r"|roc(alution|blas|decode|fft|jpeg|m_kpack|m_smi|m-core|profiler|rand|roller|shmem|solver|sparse|tracer|tx).*",
    c=_ROCM_NAMES,
    cpp=rf"{_ROCM_NAMES}|(ck|ck_tile|Tensile\w*|aotriton\w*|origami|rocRoller)::",
)
_CUDA_NAMES = r"_*cu(da)?[A-Z]|cu(blas|dnn|dss|fft|pti|rand|solver|sparse|tensor)|p?nccl|nv(rtc|tx|ml|Jit|jpeg|shmem)"
_CUDA = Family(
    r"cu(dart|blas|dnn|dss|fft|file|pti|rand|solver|sparse|tensor).*"
    r"|nccl|nv(rtc|ToolsExt|JitLink|jpeg|shmem).*",
    c=_CUDA_NAMES,
    cpp=_CUDA_NAMES,
)
# These come with the machine's driver, so no toolchain or image has them.
_DRIVER = Family(r"cuda|nvidia-(ml|encode)|nvcuvid", c=r"cu([A-Z]|dbg|vid)|nvml|NvEnc")
# ROCm's packages bring their own builds of these, as librocm_sysdeps_NAME.
_C_WITH_A_PREFIX = tuple(
    Family(f"(rocm_sysdeps_(lib)?)?{library}", c=names)
    for library, names in {
        "lzma": "lzma_",
        "zstd": "ZSTD_|ZDICT_",
        "bz2": "BZ2_",
        "z": "(de|in)flate|gz|z(lib|Error)|(un)?compress|crc32|adler32|get_crc_table",
        "numa": "numa_|copy_(node|bit)mask|mbind|[gs]et_mempolicy|m(ove|igrate)_pages",
        "elf": r"g?elf\d*_|nlist",
        r"drm(_amdgpu)?": "drm|amdgpu_",
        "sqlite3": "sqlite3",
    }.items()
)
_BLAS = Family(
    r"(rocm-)?openblas.*|c?blas|lapacke?",
    c=r"(scipy_)?(cblas_|LAPACKE?_|lapack_|openblas_|goto|blas_|\w+_(64_?)?$)",  # Fortran names end in an underscore
)
_C_ONLY = Family(
    r"c|c\.musl.*|ld-musl.*|rocm_sysdeps_.*|uv|mpi|gfortran|mkl_\w+|tinfo"
    r"|sndfile|sox|av(codec|device|filter|format|util)|jpeg|png\d*|webp",
    c=_ANYTHING,
)
_MAGMA = Family("magma", c=_ANYTHING, cpp="magma")
_TORCH_NAMES = (
    r"(at|c10d?|torch|caffe2|ao|sdp|fbgemm\w*|mslk|gloo|tensorpipe|onnx\w*|libkineto|google|fmt|ideep|dnnl|asmjit|qnnpack"
    r"|pybind11|pytorch_flash|at_cuda_detail|cutlass\w*|thrust|cub|nlohmann)::"
    r"|_?TH|Packed|PyTorch|DynamicLibrary|libshm_|register_\w+_params|operator"
)
_TORCH_LOADS = (_ROCM, _CUDA, _DRIVER, _OPENMP)
_TORCH = Family(r"torch(_(hip|cuda|python|cuda_linalg|nvshmem))?", _ANYTHING, _TORCH_NAMES, _TORCH_LOADS)
# Only libtorch_hip and libtorch_cuda define at::hip and at::cuda. The libraries that they link do not.
_GPU_ONLY = r"(?!at::(hip|cuda)::)"
_TORCH_CORE = Family(
    r"torch_cpu|torch_global_deps|c10(_hip|_cuda)?|shm|caffe2_nvrtc",
    _ANYTHING,
    f"{_GPU_ONLY}({_TORCH_NAMES})",
    _TORCH_LOADS,
)

_TORCH_FAMILIES = (_TORCH, _TORCH_CORE)
FROM_THE_PROGRAM = (_PYTHON, _INSTRUMENTS)  # no library links these
_RUNTIMES = (GLIBC, CPP_RUNTIME, *FROM_THE_PROGRAM, _OPENMP)
_FAMILIES = (*_RUNTIMES, _ROCM, _CUDA, _DRIVER, *_C_WITH_A_PREFIX, _BLAS, _C_ONLY, _MAGMA, *_TORCH_FAMILIES)


@functools.cache
def family_of(library: str) -> Family | None:
    name = re.sub(r"-[0-9a-f]{8}(?=[.-])", "", library.removeprefix("lib"))  # auditwheel adds a hash
    stem = name.partition(".so")[0]
    return next((f for f in _FAMILIES if re.fullmatch(f.libraries, name) or re.fullmatch(f.libraries, stem)), None)


def shares_internals(library: str, family: Family, name: Name) -> bool:
    """torch's libraries call more of each other than its headers declare."""
    return family in _TORCH_FAMILIES and is_torch(library) and bool(re.match(_GPU_ONLY, name.text))


def only_torch_defines(library: str, name: Name) -> bool:
    """torch takes nothing in its own namespaces from other projects' libraries."""
    return is_torch(library) and bool(re.match(r"(at|c10d?|torch|caffe2)::", name.text))


def is_torch(library: str) -> bool:
    return family_of(library) in _TORCH_FAMILIES


def is_loaded_by_torch(library: str) -> bool:
    return family_of(library) in _TORCH_LOADS


def is_driver(library: str) -> bool:
    return family_of(library) is _DRIVER


def is_gpu_stack(library: str) -> bool:
    """Whether ROCm or the CUDA toolkit brings the library."""
    return family_of(library) in (_ROCM, _CUDA) or library.startswith(("librocm_", "librocm-"))
