"""What release 204d1ca offered. The files that say so were made by that release, and are never made again."""

import importlib
import json
from pathlib import Path

import pytest
import yaml

from pipeline.config.json_schema import matrix_schema
from tests.formats.interface import flags, tour

ROOT = Path(__file__).parents[2]
FROZEN = json.loads(Path(__file__).with_name("interface-204d1ca.json").read_text("utf-8"))


def lost(then, now):
    return {name: gone for name, items in then.items() if (gone := sorted(set(items) - set(now.get(name, ()))))}


def matrix_keys():
    schema = matrix_schema()
    return {name: sorted(part.get("properties", ())) for name, part in ({"Matrix": schema} | schema["$defs"]).items()}


def workflow_inputs():
    found = {"action.yml": sorted(yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))["inputs"])}
    for file in sorted(ROOT.glob(".github/workflows/*.yml")):
        call = yaml.safe_load(file.read_text("utf-8"))[True].get("workflow_call") or {}  # YAML reads `on` as true
        found[file.name] = [
            f"{kind} {name}" for kind in ("inputs", "secrets", "outputs") for name in call.get(kind, ())
        ]
    return found


def test_every_flag_is_still_taken():
    assert lost(FROZEN["flags"], flags()) == {}


def test_every_matrix_key_is_still_taken():
    assert lost(FROZEN["matrix keys"], matrix_keys()) == {}


def test_every_input_of_the_workflows_is_still_taken():
    assert lost(FROZEN["workflow inputs"], workflow_inputs()) == {}


def test_every_exit_status_and_json_key_is_still_given(cli, tmp_path):
    then, now = FROZEN["tour"], tour(cli, tmp_path)
    assert {label: now[label]["status"] for label in then} == {label: was["status"] for label, was in then.items()}
    assert lost(*({label: each["keys"] for label, each in side.items()} for side in (then, now))) == {}


@pytest.mark.parametrize("module", FROZEN["imports"])
def test_what_the_tests_and_benchmarks_imported_still_imports(module):
    imported = __import__(module, fromlist=FROZEN["imports"][module])
    assert [name for name in FROZEN["imports"][module] if not hasattr(imported, name)] == []
    assert importlib.import_module(module) is imported
