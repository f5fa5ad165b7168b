"""Which commands of a build graph make GPU code, and for which targets."""

import re

from pipeline.inventory.ninja import Edge, NinjaGraph

_TARGETS = re.compile(
    r"""--(no-)?(?:offload-arch|amdgpu-target|cuda-gpu-arch)[= ]["']?([\w:+,-]+)|-m(?:cpu|arch)=(gfx\S+)"""
)
_DEVICE_LANGUAGE = re.compile(r"(?<!\S)-x ?(hip|cu|cuda)\b")
_DEVICE_TOOL = re.compile(r"\b(hipcc|nvcc|amdgcn|gfx\d\w+)\b|\s--build\s")


def named_targets(edge: Edge) -> list[str]:
    """AMD targets with their features, such as gfx90a:xnack-. Empty where the compiler would choose."""
    targets: dict[str, bool] = {}
    for removed, listed, processor in _TARGETS.findall(edge.command):
        targets |= dict.fromkeys((listed or processor).split(","), not removed)
    return [target for target, kept in targets.items() if kept and target.startswith("gfx")]


def makes_device_code(edge: Edge) -> bool:
    if not edge.is_object:
        return edge.is_custom and bool(named_targets(edge))
    if edge.rule.startswith(("HIP_COMPILER", "CUDA_COMPILER")) or _TARGETS.search(edge.command):
        return True
    source = edge.inputs[0] if edge.inputs else ""
    return edge.is_findhip or source.endswith((".hip", ".cu")) or bool(_DEVICE_LANGUAGE.search(edge.command))


def may_hide_device_code(graph: NinjaGraph) -> bool:
    """Whether GPU code may come from a script, a nested build or a ready-made object, which the graph cannot show."""
    needed = (path for edge in graph.objects.values() for path in (*edge.inputs, *edge.after))
    generators = set(graph.makers(dict.fromkeys(needed), ordering=True))
    commands = (edge for edge in graph.edges if edge.rule == "CUSTOM_COMMAND")
    if any(edge not in generators or _DEVICE_TOOL.search(edge.command) for edge in commands):
        return True
    linked = (path for link in graph.links for path in link.inputs if path.endswith((".o", ".obj")))
    return any(graph.producer(path) is None for path in linked)
