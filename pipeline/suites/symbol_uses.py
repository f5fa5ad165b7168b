"""What the objects of a build do with a symbol. They show the hidden ones, which its libraries do not."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.binaries.names import qualified_name, scopes
from pipeline.errors import BadInput
from pipeline.record.inventory import Inventory, read_inventory


def use_of(symbol: str, inventory_file: Path) -> str | None:
    """In words, an object that defines the qualified name, or else one that needs it."""
    try:
        inventory = read_inventory(inventory_file)
    except (BadInput, FileNotFoundError):
        return None
    # A mangled name holds each identifier as it is written, which spares demangling all the others.
    word = next((part.lstrip("~") for part in reversed(scopes(symbol)) if part.lstrip("~").isidentifier()), "")
    numbers = {n for n, name in enumerate(inventory.names) if word in name and qualified_name(name) == symbol}
    return next(_uses(inventory, numbers), None) if numbers else None


def _uses(inventory: Inventory, numbers: set[int]) -> Iterator[str]:
    shapes = [(name.rpartition("/")[2], entry.shape) for name, entry in inventory.objects.items() if entry.shape]
    for name, shape in shapes:
        if any(numbers.intersection(group) for group in shape.defined.values()):
            yield f"{name} defines it"
    for name, shape in shapes:
        if any(numbers.intersection(group) for traits, group in shape.needed.items() if "weak" not in traits):
            yield f"{name} refers to it"
