"""The audit's record of a binary: its targets, kernels, libraries and symbols."""

from msgspec import Struct


class Kernel(Struct, kw_only=True):
    name: str  # demangled
    target: str
    features: str = ""  # those that the code was compiled for, such as ":sramecc+:xnack-"
    vgprs: int
    sgprs: int
    scratch_bytes: int
    code_bytes: int
    agprs: int = 0
    lds_bytes: int = 0
    vgpr_spills: int = 0
    sgpr_spills: int = 0
    occupancy: int | None = None  # waves per SIMD; None for a target whose limits are unknown


class LoadFault(Struct):
    library: str  # as the file names it
    reason: str


class Undecided(Struct):
    reason: str
    symbols: list[str] = []  # demangled; they are in `external` too


class FileAudit(Struct, kw_only=True):
    path: str  # a member of a wheel is `outer!member`
    targets: list[str] = []
    target_ids: list[str] = []  # the same with their features, such as gfx90a:xnack-
    kpack_paths: list[str] = []  # where a split library looks for its device code
    kernels: list[Kernel] = []
    unresolved: list[str] = []  # demangled; nothing will provide these
    external: list[str] = []  # demangled; left to libraries that the audit was not given
    missing_libraries: list[str] = []  # those libraries
    undecided: list[Undecided] = []
    not_linked: dict[str, str] = {}  # for an unresolved symbol, a file that defines it but is not loaded
    load_faults: list[LoadFault] = []  # libraries that the wheel ships and the loader cannot find
    preloads: list[str] = []  # globs on the libraries that its package loads with RTLD_GLOBAL
    unprovided_libraries: list[str] = []  # needed, but neither shipped, the system's nor a dependency's
    builder_paths: list[str] = []  # run paths that lead into the machine that built it
    system_versions: dict[str, str] = {}  # the newest that it needs, such as GLIBC: 2.28
    oldest_platform: str | None = None  # the oldest manylinux that has them
    platform_faults: list[str] = []  # the versions that its wheel's platform tag does not promise


class KernelChange(Struct, kw_only=True):
    name: str
    target: str
    cell: str | None = None
    component: str | None = None
    before: Kernel | None = None  # None: the kernel is new
    after: Kernel | None = None  # None: the kernel is gone
    over_limit: list[str] = []  # each limit of the matrix that the change breaks
