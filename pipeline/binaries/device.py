"""Where each kind of file keeps its device code."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.binaries import amd, archive, coff, elf, kpack, nvidia
from pipeline.binaries.model import Data, cut
from pipeline.binaries.symbols import HEAD_BYTES

# A PE file cuts section names to eight letters.
_AMD_SECTIONS = (".hip_fat", ".llvm.offloading")
_NVIDIA_SECTIONS = (".nv_fatb", "__nv_rel")


def is_container(head: bytes) -> bool:
    """A bundle, offload package, kpack archive or fat binary in a file of its own."""
    compressed = head.startswith(amd.COMPRESSED_BUNDLE) and head[5:6] == b"\0"
    return compressed or kpack.is_archive(head) or head.startswith((amd.BUNDLE, amd.PACKAGE, nvidia.FATBIN))


def is_device_elf(head: bytes) -> bool:
    return head.startswith(elf.MAGIC) and int.from_bytes(head[18:20], "little") in (amd.MACHINE, nvidia.MACHINE)


def kpack_reference(data: Data) -> kpack.Reference | None:
    """Where the device code of a split library went."""
    markers = (section for section in _sections(data, data[:HEAD_BYTES]) if section.name in kpack.SECTIONS)
    return next((kpack.reference(cut(data, marker.offset, marker.size)) for marker in markers), None)


def device_code(data: Data, folder: Path) -> Iterator[amd.DeviceCode]:
    if data[:8] in archive.MAGICS:
        for _, content in archive.members(data, folder):
            yield from _in_file(content)
    else:
        yield from _in_file(data)


def _in_file(data: Data) -> Iterator[amd.DeviceCode]:
    head = data[:HEAD_BYTES]
    if is_container(head):
        yield from (nvidia.fatbins if head.startswith(nvidia.FATBIN) else amd.bundles)(data, 0, len(data))
    elif is_device_elf(head):
        yield amd.code_object(data) if head[18] == amd.MACHINE else nvidia.cubin(data)
    sections = _sections(data, head)
    is_split = any(section.name in kpack.SECTIONS for section in sections)  # what is left is no bundle
    for section in sections:
        if section.name.startswith(_AMD_SECTIONS) and not is_split:
            yield from amd.bundles(data, section.offset, section.size)
        elif section.name.startswith(_NVIDIA_SECTIONS):
            yield from nvidia.fatbins(data, section.offset, section.size)
        elif section.name.startswith(amd.BUNDLE.decode()) and (target := amd.target_in(section.name)):
            yield target, []  # -fgpu-rdc: bitcode, until the link


def _sections(data: Data, head: bytes) -> Sequence[elf.ElfSection | coff.CoffSection]:
    if head.startswith(elf.MAGIC):
        return [section for section in elf.Elf(data).sections if section.type != elf.NOBITS]
    if coff.is_image(head):
        return coff.PeImage(data).sections
    return coff.Object(data).sections if coff.is_object(head) and coff.has_sections(data) else []
