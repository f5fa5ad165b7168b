"""Facts about AMD targets, as LLVM's AMDGPU back end has them."""

import re
from math import ceil
from typing import NamedTuple

# The low byte of e_flags, for code objects whose metadata does not name the target.
BY_ELF_FLAGS = {
    0x2A: "gfx803", 0x2C: "gfx900", 0x2D: "gfx902", 0x2E: "gfx904", 0x2F: "gfx906", 0x30: "gfx908", 0x31: "gfx909",
    0x32: "gfx90c", 0x33: "gfx1010", 0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031",
    0x38: "gfx1032", 0x39: "gfx1033", 0x3D: "gfx1035", 0x3E: "gfx1034", 0x3F: "gfx90a", 0x41: "gfx1100",
    0x42: "gfx1013", 0x43: "gfx1150", 0x44: "gfx1103", 0x45: "gfx1036", 0x46: "gfx1101", 0x47: "gfx1102",
    0x48: "gfx1200", 0x49: "gfx1250", 0x4A: "gfx1151", 0x4C: "gfx942", 0x4E: "gfx1201", 0x4F: "gfx950",
    0x50: "gfx1310", 0x55: "gfx1152", 0x57: "gfx1154", 0x58: "gfx1153", 0x5A: "gfx1251", 0x5C: "gfx1172",
    0x5D: "gfx1170", 0x5E: "gfx1171",
}  # fmt: skip
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx942|gfx950",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11[05].",
    "gfx11-7-generic": "gfx117.",
    "gfx12-generic": "gfx120.",
    "gfx12-5-generic": "gfx125.",
    "gfx13-generic": "gfx131.",
}
FEATURE = r":(?:sramecc|xnack)[+-]"


class _Limits(NamedTuple):
    waves: int  # per SIMD
    vgprs: int  # per SIMD lane, for waves of 64
    granule: int
    lds_bytes: int  # shared by four SIMDs


_LIMITS = {
    "gfx950": _Limits(8, 512, 8, 160 << 10),
    "gfx90a|gfx94.|gfx9-4-generic": _Limits(8, 512, 8, 64 << 10),
    "gfx90.|gfx9-generic": _Limits(10, 256, 4, 64 << 10),
    "gfx101.|gfx10-1-generic": _Limits(20, 512, 4, 128 << 10),
    "gfx110[01]|gfx1151|gfx120[01]": _Limits(16, 768, 12, 128 << 10),
    "gfx103.|gfx11[05].|gfx(10-3|11|12)-generic": _Limits(16, 512, 8, 128 << 10),
}


def plain(target: str) -> str:
    """Without features: `gfx90a` for `gfx90a:xnack-`."""
    return target.partition(":")[0].strip().lower()


def features(target: str) -> str:
    """`:sramecc+:xnack-` for `gfx90a:xnack-:sramecc+`, in LLVM's order."""
    return "".join(sorted(re.findall(FEATURE, target.lower())))


def serves(built: str, wanted: str) -> bool:
    """Whether machine code for `built` runs on `wanted`. A feature that either leaves out may be on or off."""
    settings = set(re.findall(FEATURE, features(built) + features(wanted)))
    if len(settings) > len({setting[:-1] for setting in settings}):
        return False
    built, wanted = plain(built), plain(wanted)
    if built.startswith("sm_"):
        return built in (wanted, f"{wanted}a", f"{wanted}f")
    return built == wanted or (built in _GENERIC and re.fullmatch(_GENERIC[built], wanted) is not None)


def occupancy(target: str, *, vgprs: int, sgprs: int, lds_bytes: int, wave_size: int, group_size: int) -> int | None:
    """The most waves per SIMD that registers and static LDS allow."""
    limits = next((limits for pattern, limits in _LIMITS.items() if re.fullmatch(pattern, target)), None)
    if limits is None or wave_size not in (32, 64):
        return None
    scale = 64 // wave_size
    granule = limits.granule * scale
    bounds = [limits.waves, limits.vgprs * scale // (ceil(max(vgprs, 1) / granule) * granule)]
    if target.startswith("gfx9"):  # later targets give every wave all its SGPRs
        bounds.append(10 - sum(sgprs > most for most in (80, 88, 100)))
    if lds_bytes:
        bounds.append(ceil(limits.lds_bytes // lds_bytes * ceil(group_size / wave_size) / 4))
    return max(1, min(bounds))
