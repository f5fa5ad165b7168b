import pytest

from pipeline.config.load import find_matrix, load_matrix
from pipeline.errors import BadInput
from pipeline.plan.expand import plan_cells, select
from tests.config.samples import COMMIT, MATRIX, changed, with_axes

L90, L94, W90, W94 = (f"{system}-{gpu}" for system in ("linux", "windows") for gpu in ("gfx90a", "gfx94X-dcgpu"))
THREE = changed(
    "components:\n", "components:\n  audio: {recipe: torch-extension, needs: torch, source: {path: .}}\n"
) + (
    "  triton: {recipe: cmake, when: {system: linux}, source: {path: .}}\n"
    "suites: {unit: {component: torch}, port: {component: audio, when: {gpu: gfx90a}}}\n"
)


@pytest.fixture
def plan(write):
    return lambda text: {cell.id: cell for cell in plan_cells(load_matrix(write(text)))}


def test_the_command_lists_cells(write, cli):
    path = write(changed("gfx90a, gfx94X-dcgpu", "gfx120X-all, GFX942"))
    cells = cli("plan", path, "--cell", "Linux-*", "--json").json["cells"]
    assert [(cell["id"], cell["axes"], cell["targets"]) for cell in cells] == [
        ("linux-gfx120X-all", {"system": "linux", "gpu": "gfx120X-all"}, ["gfx1200", "gfx1201"]),
        ("linux-gfx942", {"system": "linux", "gpu": "gfx942"}, ["gfx942"]),
    ]
    assert cli("plan", path).out.splitlines()[2].split() == ["linux-gfx942", "gfx942", "rocm", "torch"]


@pytest.mark.parametrize(
    ("axes", "ids"),
    [
        ("python: 3.12", [L90, L94, W90, W94]),
        ("exclude: [{system: windows, gpu: gfx94*}]", [L90, L94, W90]),
        ("exclude: [{target: GFX942}]", [L90, W90]),
        ("exclude: [{gpu: gfx942}]", [L90, W90]),
        (f"python: 3.12\nexclude: [{{cell: {W90}}}]", [L90, L94, W94]),
        ("exclude: [{system: windows}]\ninclude: [{system: Windows, gpu: gfx90a}]", [L90, L94, W90]),
        ("include: [{gpu: GFX90A}, {backend: cpu}]", [L90, L94, W90, W94, "linux-cpu"]),
        ("python: [3.10, 3.1]\nexclude: [{system: windows}, {gpu: gfx94*}]", [f"{L90}-python3.10", f"{L90}-python3.1"]),
    ],
)
def test_axes_exclude_and_include(plan, axes, ids):
    assert list(plan(with_axes(axes))) == ids


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_axes("exclude: [{system: '*'}]"), "has no cells"),
        (with_axes("\n".join(f"axis{n}: [a, b]" for n in range(40))), "limit of 4,096 cells"),
        (with_axes("branch: [a/b, a_b]"), "would both be the cell"),
        (with_axes("backend: cuda"), "needs a 'gpu' such as sm_90"),
        (changed("toolchains:", "toolchains:\n  other: {executor: host}"), f"{L90} has no toolchain"),
        (MATRIX + "    when: {system: linux}\n", f"{W90} has no component"),
    ],
    ids=range(6),
)
def test_matrices_that_cannot_be_planned(plan, text, words):
    with pytest.raises(BadInput, match=words):
        plan(text)


def test_a_matrix_adds_its_own_families(plan):
    cells = plan(changed("gfx90a,", "mine, sm_90,") + "families: {Mine: [GFX942, ' gfx1399 ']}\n")
    assert (cells["linux-Mine"].targets, cells["linux-sm_90"].backend) == (("gfx942", "gfx1399"), "cuda")


def test_later_rules_and_overrides_win(plan):
    cells = plan(
        changed("toolchains:", "toolchains:\n  msvc: {executor: host}")
        + f"""\
    options: {{A: component, B: component, C: component}}
    patches: [{{name: guard, pull_request: 1, when: {{system: windows}}}}]
    overrides:
    - when: {{system: windows}}
      source: {{repository: https://github.com/ROCm/other, commit: {"c" * 40}}}
      options: {{C: override}}
cells:
- {{toolchain: rocm, options: {{B: rule, C: rule}}, required: false}}
- {{when: {{system: windows}}, toolchain: msvc}}
"""
    )
    linux, windows = cells[L90].components["torch"], cells[W90].components["torch"]
    assert (cells[L90].toolchain_name, cells[W90].toolchain_name, cells[W90].required) == ("rocm", "msvc", False)
    assert (linux.source.commit, linux.options["C"], linux.patches) == (COMMIT, "rule", [])
    assert (windows.source.commit, windows.patches[0].name) == ("c" * 40, "guard")
    assert windows.options == {"A": "component", "B": "rule", "C": "override"}


def test_axes_fill_in_variables(plan):
    text = (
        with_axes("python: 3.12").replace("example/rocm", "example/${python_tag}") + "    env:\n      T: ${targets}\n"
    )
    cell = plan(text)[L94]
    assert (cell.toolchain.image, cell.components["torch"].env) == ("example/cp312", {"T": "gfx942"})


def test_components_come_in_build_order_with_their_suites(plan):
    cells = plan(THREE)
    assert (list(cells[W94].components), list(cells[W94].suites)) == (["torch", "audio"], ["unit"])
    assert list(cells[L90].suites) == ["unit", "port"]


def test_selecting_a_component_keeps_what_it_needs(plan):
    cells = list(plan(THREE).values())
    [cell] = select(cells, [f" {L90.upper()} "], ["audio"])
    assert (list(cell.components), list(cell.suites)) == (["torch", "audio"], ["port"])
    assert [cell.id for cell in select(cells, [], ["triton"])] == [L90, L94]


@pytest.mark.parametrize(
    ("option", "word", "meant"), [("--cell", "linux-gfx90", L90), ("--component", "toch", "torch")]
)
def test_a_selection_that_matches_nothing_is_refused(write, cli, option, word, meant):
    result = cli("plan", write(MATRIX), option, word)
    assert result.status == 2
    assert f"did you mean '{meant}'?" in result.err


def test_the_cuda_matrix_carries_no_promise_about_rocm_code_which_would_stop_its_gate():
    (cell,) = plan_cells(load_matrix(find_matrix("cuda")))
    assert [patch.name for patch in cell.components["kernels"].patches if patch.promises] == []
