"""How each kind of project configures and builds. A recipe only writes steps; it runs nothing."""

from pipeline.config.matrix import Component
from pipeline.recipes.base import Recipe
from pipeline.recipes.cmake import CMake
from pipeline.recipes.pytorch import PyTorch
from pipeline.recipes.torch_extension import TorchExtension
from pipeline.recipes.torch_headers import TorchHeaders
from pipeline.recipes.triton import Triton
from pipeline.recipes.wheel import Wheel

_RECIPES: dict[str, Recipe] = {
    "cmake": CMake(),
    "pytorch": PyTorch(),
    "torch-extension": TorchExtension(),
    "torch-headers": TorchHeaders(),
    "triton": Triton(),
    "wheel": Wheel(),
}


def recipe_of(component: Component) -> Recipe:
    return _RECIPES[component.recipe]
