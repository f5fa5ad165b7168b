"""The pins, patches, options and toolchain that a component was built from, in a form that can be compared."""

from collections.abc import Iterator

from pipeline.record.run import CellRecord, ComponentRecord

Inputs = dict[str, str | None]


def component_inputs(cell: CellRecord, component: ComponentRecord) -> Inputs:
    """Empty for a component that was not fetched."""
    source, toolchain = component.source, cell.toolchain
    if source is None:
        return {}
    pin = source.commit if source.commit and not source.uncommitted else source.sha256 or f"tree {source.tree}"
    return {
        "source": pin,
        **({"toolchain": toolchain.image_id or toolchain.fingerprint} if toolchain else {}),
        **{f"option {name}": value for name, value in component.options.items()},
        **{f"patch {p.name}": f"{p.state} {(p.sha256 or p.commit or '')[:12]}".strip() for p in component.patches},
    }


def input_differences(before: Inputs, after: Inputs) -> Iterator[tuple[str, str | None, str | None]]:
    for what in (before | after) if before and after else ():
        if before.get(what) != after.get(what) and (what != "toolchain" or what in before.keys() & after.keys()):
            yield what, before.get(what), after.get(what)
