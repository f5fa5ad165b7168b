"""Interruptions and faults of the machine."""

import re
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.support.histories import LINK_BREAK
from tests.support.project import FILES


def probed(progress):
    return set(re.findall(r"^(?:building|preflight of) \w{12}$", progress, re.MULTILINE))


@pytest.mark.parametrize("stop", [pytest.param(signal.SIGINT, marks=pytest.mark.slow), signal.SIGKILL])
def test_it_resumes_without_judging_a_commit_twice(history, bisect, stop):
    ids, said = history.grow(8, {3: LINK_BREAK}), ""
    argv = [sys.executable, "-m", "pipeline", *history.command()]
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's `&` has it ignored
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as process:
        for line in process.stderr:
            said += line
            if " of 4 commits: " in line:
                process.send_signal(stop)
                break
        process.communicate()
    assert process.returncode in (130, -signal.SIGKILL)

    result = bisect()

    assert result.json["first_bad"] == ids[3]
    assert [step["commit"] for step in result.json["steps"] if step["resumed"]][:4] == [ids[n] for n in (8, 0, 4, 2)]
    assert len(probed(said)) == 4
    assert not probed(said) & probed(result.err)


@pytest.fixture
def full_disk(history, tmp_path):
    """While the file exists, commit 2 of 4 fails as it would on a full disk. The link breaks at 4."""
    mark = tmp_path / "full"
    fault = f'if(EXISTS "{mark.as_posix()}")\n  message(FATAL_ERROR "No space left on device")\nendif()\n'
    lists = "CMakeLists.txt"
    history.grow(4, {2: {lists: FILES[lists] + fault}, 3: {lists: FILES[lists]}, 4: LINK_BREAK})
    mark.touch()
    return mark


def test_a_fault_of_the_machine_stops_the_search_and_is_not_remembered(history, bisect, full_disk):
    stopped = bisect()
    assert stopped.status == 3
    assert f"stopped at {history.ids[2][:12]}: the disk is full" in stopped.json["error"]["message"]

    full_disk.unlink()
    answer = bisect().json
    assert answer["first_bad"] == history.ids[4]
    assert [step["verdict"] for step in answer["steps"] if step["commit"] == history.ids[2]] == ["good"]
    assert [step["resumed"] for step in answer["steps"][:2]] == [True, True]


@pytest.mark.slow
def test_skip_gets_past_such_a_commit_and_an_answer_ends_the_search(history, bisect, full_disk):
    assert bisect("--skip", history.ids[2][:12]).json["first_bad"] == history.ids[4]
    assert f"building {history.ids[4][:12]}" in bisect().err


@pytest.mark.slow
def test_other_inputs_start_anew(history, bisect, full_disk):
    assert bisect().status == 3
    history.project.component["options"]["GAIN"] = "3"
    assert f"building {history.ids[4][:12]}" in bisect().err
