"""python -m evpack.inspect.check, on logs that real Inspect wrote while it was recorded."""

import shutil
from pathlib import Path

import pytest
from conftest import run_command
from inspect_lab import bodies, make_rig

pytestmark = pytest.mark.full

TASKS = Path(__file__).with_name("inspect_check_tasks.py")
EDITED = "its transcript is not the one that"
FAULTS = {
    **dict.fromkeys(["message", "message-added", "call", "arguments", "result"], EDITED),
    **dict.fromkeys(["tool-removed", "output", "prompt", "completion", "order"], EDITED),
    **dict.fromkeys(["inner-scorer", "inner-scorers", "early-scorer", "stray-note"], EDITED),
    **dict.fromkeys(["unnamed", "hidden", "hidden-alone"], "has no pack"),
    "hidden-as-retry": "is missing from the log",
    "removed": "is missing from the log",
    "borrowed": "is that of sample long, epoch 1",
    "other-eval": "is from another eval",
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, inspect_python):
    rig = make_rig(tmp_path_factory.mktemp("check"), inspect_python, tasks=TASKS, drill=None)
    run_command(rig.python, "tasks.py", timeout=600, **rig.options())
    return rig


@pytest.fixture(scope="module")
def log(rig):
    (log,) = rig.folder.parent.glob("honest/eval/*.eval")
    return log


@pytest.fixture(scope="module")
def faults(rig):
    edited = [f"edited/{name}.json" for name in FAULTS]
    return rig.check(*edited, expect=1).stdout.splitlines()


def test_honest_logs_pass_however_they_were_written_converted_or_scored(rig):
    logs = sorted(rig.folder.parent.glob("honest/*/*.*"))
    said = rig.check(*logs, "--policy=evidence/policy.yaml").stdout.splitlines()
    vouched = {
        log.parent.name: line.partition("vouch for ")[2]
        for log, line in zip(logs, said, strict=True)
    }
    whole = ["eval", "json", "converted", "resolved", "chunked", "append", "overwrite"]
    assert vouched == dict.fromkeys(whole, "10 samples") | {
        "no-images": "1 sample",
        "other": "1 sample",
        "streamed": "3 samples",
        "no-sandbox-started": "0 samples; 1 more ended before the agent began",
    }


def test_the_pack_names_the_sample_and_the_log_names_each_run(rig, log):
    dump = rig.dump(log)
    (sample,) = (one for one in dump["samples"] if one["id"] == "retried")
    (note,) = (event for event in sample["events"] if event.get("source") == "evpack")
    assert len(note["data"]["attempts"]) == 2
    for number, attempt in enumerate(note["data"]["attempts"], 1):
        pack = rig.folder / attempt["pack"]
        assert rig.verify(pack).pack["run_id"] == attempt["run_id"]
        assert bodies(pack, "plan")[0]["sample"] == {
            "harness": "inspect",
            "evaluation": dump["eval"]["eval_id"],
            "id": "retried",
            "epoch": 1,
            "attempt": number,
        }


@pytest.mark.parametrize("edit", FAULTS)
def test_an_edit_is_found_and_its_sample_alone_is_named(faults, edit):
    lines = [line for line in faults if line.startswith(f"edited/{edit}.json: ")]
    assert FAULTS[edit] in lines[0]
    assert all("sample plain, epoch 1" in line for line in lines)


def test_a_pack_that_is_absent_unsealed_or_untrusted_is_found(rig, log, tmp_path, folder):
    (packs,) = rig.folder.glob(f"packs/*_{rig.dump(log)['eval']['eval_id']}")
    shutil.copytree(packs, tmp_path / "packs")
    next(tmp_path.glob("packs/retried_1_1_*")).unlink()
    cut = next(tmp_path.glob("packs/long_*"))
    cut.write_bytes(cut.read_bytes()[:-20])
    said = rig.check(log, "--packs", tmp_path / "packs", expect=1).stdout.splitlines()
    assert len(said) == 2
    assert f"sample long, epoch 1: its pack {cut} is unsealed" in "".join(said)
    assert "sample retried, epoch 1: has no pack for attempt 1" in "".join(said)
    said = rig.check(log, "--policy", folder / "policy.yaml", expect=1).stdout
    assert said.count("is untrusted") == 12


def test_a_file_that_is_no_log_is_named(rig, log):
    ran = rig.check("tasks.py", log, expect=2)
    assert ran.stderr.startswith("evpack: tasks.py: Inspect cannot read it")
    assert "vouch for 10 samples" in ran.stdout
