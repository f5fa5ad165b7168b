"""What both executors promise."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from pipeline.errors import MachineError
from pipeline.executors.base import Cancelled, Folder
from pipeline.executors.host import HostExecutor
from tests.support.steps import says, shell, wait_for

# A child, one in a process group of its own as under Ninja, and one that has left the session.
TREE = "sleep {0} & bash -c 'set -m; sleep {0} &'; setsid sleep {0} & echo started; wait"


@pytest.fixture(params=["host", pytest.param("docker", marks=pytest.mark.docker)])
def executor(request):
    return HostExecutor() if request.param == "host" else request.getfixturevalue("in_docker")


def sleepers(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", str(seconds)]]


def test_a_step_gets_its_words_folders_and_path(executor, work, log, tmp_path):
    tools = tmp_path / "tööls here"
    tools.mkdir()
    (tools / "cat").write_text('#!/bin/sh\nprintf "[%s]" "$@" "$WHERE"; echo made >out; echo; echo bad >&2; exit 7\n')
    (tools / "cat").chmod(0o755)
    step = shell("", work, folders={"needs.tools": Folder(tools)}, jobs=3, env={"WHERE": "${work}/x"})
    step = replace(step, argv=("cat", "-j${jobs}", "a b; $HOME 'é'"), path=("${needs.tools}",))
    log.parent.mkdir()
    log.write_text("earlier\n")

    outcome = executor.run(step, log)

    assert (outcome.exit_code, outcome.ok, outcome.timed_out, outcome.out_of_memory) == (7, False, False, False)
    seen_at = executor.locate("work", Folder(work))
    assert log.read_text().splitlines() == ["earlier", f"[-j3][a b; $HOME 'é'][{seen_at}/x]", "bad"]
    assert [file.name for file in work.iterdir()] == ["out"]


def test_only_declared_variables_arrive_and_secrets_stay_out_of_the_log(executor, work, log, monkeypatch):
    monkeypatch.setenv("UNDECLARED", "private")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("CACHE_TOKEN", "s3cret-token")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "")

    assert executor.run(shell("env | tee env", work, pass_env=("CACHE_TOKEN", "NOT_SET")), log).ok

    given = dict(line.split("=", 1) for line in (work / "env").read_text().splitlines())
    assert given["CACHE_TOKEN"] == "s3cret-token"
    assert given["HIP_VISIBLE_DEVICES"] == "-1"
    assert not {"UNDECLARED", "https_proxy", "NOT_SET"} & set(given)
    assert "CACHE_TOKEN=***\n" in log.read_text()


def test_a_large_output_arrives_whole(executor, work, log):
    assert executor.run(shell("seq 300000", work), log).ok
    assert log.read_text().split() == [str(number) for number in range(1, 300001)]


def test_the_time_limit_kills_the_whole_tree_and_later_steps_still_run(executor, work, log):
    with executor.session():
        outcome = executor.run(shell(TREE.format(7001), work, timeout=1.5), log)
        assert outcome.timed_out and not outcome.ok
        assert log.read_text() == "started\nrocm-pipeline: step 'try' timed out after 1.5 s and was killed\n"
        wait_for(lambda: not sleepers(7001), 5)
        assert executor.run(shell("true", work), log).ok


def test_what_a_step_leaves_running_is_killed(executor, work, log):
    with executor.session():
        assert executor.run(shell("sleep 7002 >/dev/null 2>&1 &", work), log).ok
        wait_for(lambda: not sleepers(7002), 5)


def test_cancel_stops_running_and_later_steps(executor, work, tmp_path):
    logs = [tmp_path / "a.log", tmp_path / "b.log"]
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(executor.run, shell(TREE.format(7003), work), log) for log in logs]
        for log in logs:
            wait_for(says(log, "started"))  # so logs are on disk while their step runs
        wait_for(lambda: len(sleepers(7003)) == 6)
        executor.cancel()
        assert [type(call.exception(30)) for call in running] == [Cancelled, Cancelled]
    wait_for(lambda: not sleepers(7003), 5)
    with pytest.raises(Cancelled):
        executor.run(shell("true", work), logs[0])


def test_a_program_that_was_not_built_fails_the_step(executor, work, log):
    assert executor.run(replace(shell("", work), argv=("${work}/absent",)), log).exit_code in (126, 127)
    assert "absent" in log.read_text()


def test_a_missing_folder_is_named(executor, work, log):
    with pytest.raises(MachineError, match=r"nowhere.*No such file"):
        executor.run(shell("true", work, folders={"source": Folder(work / "nowhere")}), log)


def test_a_full_disk_stops_the_step(executor, work):
    with pytest.raises(MachineError, match="No space left"):
        executor.run(shell("echo hello; sleep 7004", work), Path("/dev/full"))
    wait_for(lambda: not sleepers(7004), 5)


def test_interact_uses_the_callers_streams(executor, work, capfd):
    assert executor.interact(shell('echo "$SAID"; exit 5', work, env={"SAID": "hello"})) == 5
    assert capfd.readouterr().out.strip() == "hello"


def test_output_and_errors_keep_their_order(executor, work, log):
    executor.run(shell("for n in $(seq 300); do printf $n; echo . >&2; done", work), log)
    assert log.read_text().splitlines() == [f"{n}." for n in range(1, 301)]


def test_a_variable_whose_name_no_shell_takes_arrives(executor, work, log):
    executor.run(replace(shell("", work, env={"my.name-1": "here"}), argv=("printenv", "my.name-1")), log)
    assert log.read_text() == "here\n"
