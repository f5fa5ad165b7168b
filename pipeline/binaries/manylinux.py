"""What a wheel may take from the system, according to the policy file that auditwheel ships."""

import functools
import re
from collections.abc import Iterable
from importlib import resources

import msgspec

_ARCHITECTURES = {3: "i686", 21: "ppc64le", 40: "armv7l", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_LOADER_OR_MUSL = re.compile(r"ld-linux|ld64\.so|ld-musl|libc\.musl")


class _Policy(msgspec.Struct):
    name: str
    aliases: list[str]
    symbol_versions: dict[str, dict[str, list[str]]]  # by architecture, then by prefix, such as GLIBCXX
    lib_whitelist: list[str]

    def allows(self, version: str, architecture: str) -> bool:
        prefix, _, number = version.partition("_")
        allowed = self.symbol_versions[architecture]
        return prefix not in allowed or number in allowed[prefix]


@functools.cache
def _policies() -> list[_Policy]:
    """Oldest first. The file is read directly, because auditwheel has no public Python API."""
    content = (resources.files("auditwheel") / "policy" / "manylinux-policy.json").read_bytes()
    policies = (policy for policy in msgspec.json.decode(content, type=list[_Policy]) if policy.name != "linux")
    return sorted(policies, key=lambda policy: _numbers(policy.name))


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", text)))


def glibc_of(tag: str) -> tuple[int, ...] | None:
    """The glibc that a tag promises, with or without its architecture; None unless it is a manylinux tag."""
    tag = next((policy.name for policy in _policies() if tag.partition("_")[0] in policy.aliases), tag)
    found = re.match(r"manylinux_\d+_\d+(?=_|$)", tag)
    return _numbers(found[0]) if found else None


def tags_of(wheel_name: str) -> list[str]:
    return wheel_name.lower().removesuffix(".whl").rpartition("-")[2].split(".")


def is_system_library(name: str) -> bool:
    return name in _policies()[-1].lib_whitelist or bool(_LOADER_OR_MUSL.match(name))


def newest(versions: Iterable[str]) -> dict[str, str]:
    """`GLIBC: 2.28` for GLIBC_2.17 and GLIBC_2.28."""
    numbered = filter(None, (re.fullmatch(r"([A-Z]+)_([\d.]+)", version) for version in versions))
    return {found[1]: found[2] for found in sorted(numbered, key=lambda found: (found[1], _numbers(found[2])))}


def oldest_platform(versions: list[str], machine: int) -> str | None:
    architecture = _ARCHITECTURES.get(machine, "")
    for policy in _policies():
        if architecture in policy.symbol_versions and all(policy.allows(v, architecture) for v in versions):
            return f"{policy.name}_{architecture}"
    return None


def faults(versions: list[str], machine: int, tags: Iterable[str]) -> list[str]:
    """One sentence for each tag that is for another processor, or does not promise all the `versions`."""
    found, own = [], _ARCHITECTURES.get(machine)
    others = tuple(name for name in _ARCHITECTURES.values() if own and name != own)
    for tag in tags:
        if tag == "any" or tag.endswith(others):
            found.append(f"is built for {own or 'one processor'}, but its wheel's tag is {tag}")
        if refused := [version for version in versions if not _promises(tag, version, machine)]:
            shown = [f"{prefix}_{number}" for prefix, number in newest(refused).items()]
            shown += sorted(version for version in set(refused) if not newest([version]))
            found.append(f"needs {', '.join(shown)}, which {tag} does not promise")
    return found


def _promises(tag: str, version: str, machine: int) -> bool:
    glibc, architecture = glibc_of(tag), _ARCHITECTURES.get(machine, "")
    if glibc is None:
        return not (tag.startswith("musllinux") and version.startswith("GLIBC_"))
    if re.fullmatch(r"GLIBC_[\d.]+", version):
        return _numbers(version)[:2] <= glibc
    known = [policy for policy in _policies() if architecture in policy.symbol_versions]
    if not known or glibc > _numbers(known[-1].name):  # the tag is newer than this auditwheel
        return True
    older = [policy for policy in known if _numbers(policy.name) <= glibc] or known[:1]
    return older[-1].allows(version, architecture)
