"""Whether a suite can run here and if not why, and which GPUs it gets."""

from collections.abc import Mapping, Sequence

from pipeline import keep_old_names
from pipeline.config.suites import Gate, Suite
from pipeline.config.values import matches_any
from pipeline.executors.gpus import Gpu
from pipeline.plan.cells import Cell
from pipeline.record.suites import Status

_SWITCHES = dict.fromkeys(("1", "on", "true", "yes", "y"), "on") | dict.fromkeys(
    ("0", "off", "false", "no", "n"), "off"
)


def unmet_gate(
    cell: Cell, suite: Suite, *, gpus: Sequence[Gpu], system: str, earlier: Mapping[str, Status]
) -> str | None:
    """The reason that the suite is not run. `system` is the one that steps run on."""
    gate = suite.gate
    if gate.system and cell.system not in gate.system:
        return f"needs {_either(gate.system)}"
    if gpus_needed(gate) and suite.component in cell.without_kernels:
        return f"needs GPU kernels, which {suite.component} lacks in this cell"
    if system != cell.system:
        return f"needs {cell.system}"
    options = cell.components[suite.component].options
    for option, wanted in gate.options.items():
        if option not in options or _setting(options[option]) != _setting(wanted):
            return f"needs {option}={wanted}"
    if reason := _unmet_gpus(cell, suite, gpus):
        return reason
    return next((f"needs suite {name} to pass" for name in gate.after if earlier.get(name) != "passed"), None)


def usable_gpus(cell: Cell, suite: Suite, gpus: Sequence[Gpu]) -> list[int]:
    """Indices into `gpus`, since GPUs of one model compare equal. A GPU counts only if the cell was built for it."""
    gate = suite.gate
    if not (gpus_needed(gate) or gate.optional_gpus):
        return []
    return [index for index in _built_for(cell, gate, gpus) if gpus[index].memory_bytes >= (gate.gpu_memory or 0)]


def gpus_taken(gate: Gate, usable: int) -> int:
    return min(usable, gpus_needed(gate)) if gate.limit_gpus else usable


def gpus_needed(gate: Gate) -> int:
    return max(gate.gpus, 1 if gate.targets or gate.gpu_memory else 0)


def _unmet_gpus(cell: Cell, suite: Suite, gpus: Sequence[Gpu]) -> str | None:
    gate, needed = suite.gate, gpus_needed(suite.gate)
    if not needed:
        return None
    if not (targets := _targets(cell, gate)):
        return f"needs a build for {_either(gate.targets or ['a GPU'])}"
    if not (matching := _built_for(cell, gate, gpus)):
        return f"needs {_either(targets)}"
    if len(matching) < needed:
        return f"needs {needed} GPUs"
    if len(usable_gpus(cell, suite, gpus)) < needed:
        return f"needs {(gate.gpu_memory or 0) / 2**30:g} GiB of GPU memory"
    return None


def _targets(cell: Cell, gate: Gate) -> list[str]:
    return [target for target in cell.targets if not gate.targets or matches_any(target, gate.targets)]


def _built_for(cell: Cell, gate: Gate, gpus: Sequence[Gpu]) -> list[int]:
    # sm_90a is code for the GPU sm_90, whereas gfx90a is a GPU of its own.
    chips = {target.rstrip("af") if target.startswith("sm_") else target for target in _targets(cell, gate)}
    return [index for index, gpu in enumerate(gpus) if gpu.target in chips]


def _setting(value: str) -> str:
    return _SWITCHES.get(value.strip().lower(), value.strip())


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


keep_old_names(__name__)
