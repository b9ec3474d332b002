"""`evpack.watch`, on a private engine and with no sandbox."""

import asyncio
import hashlib
import re
import sys
import threading

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack, wait_for
from docker_engine import IMAGE

import evpack

full = pytest.mark.full

UNPROVEN = dict.fromkeys(PROVEN, "unproven")
MODEL = """\
def ask(text):
    return ("" if text == "4\\n" else "expr 2 + 2"), 7
"""


@pytest.fixture
def here(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("DOCKER_HOST", lab.env["DOCKER_HOST"])
    monkeypatch.delenv("EVPACK_DIR", raising=False)
    return lab


def verified(run):
    return verify_pack(run.path, "policy.yaml")


def bodies(path, kind):
    return [record.body for record in evpack.read(path) if record.kind == kind]


def exists(lab, container):
    return container in lab.docker("ps", "--all", "--quiet", "--no-trunc")


@full
def test_the_harness_of_the_manual_is_proven(undrilled):
    page = (ROOT / "docs" / "python.md").read_text()
    harness, commands = re.search(r"```python\n(.*?)```.*?```text\n(.*?)```", page, re.S).groups()
    assert len(harness.splitlines()) <= 15
    (undrilled.folder / "harness.py").write_text(harness)
    (undrilled.folder / "my_model.py").write_text(MODEL)
    env = undrilled.env | {"IMAGE": IMAGE, "PYTHONPATH": str(ROOT / "python")}
    before = undrilled.docker("ps", "--all", "--quiet")
    commands = commands.replace("python3", sys.executable)
    run_command("bash", "-ec", commands, cwd=undrilled.folder, env=env)
    (pack,) = (undrilled.folder / "packs").iterdir()
    assert verify_pack(pack, undrilled.folder / "policy.yaml").verdicts == PROVEN
    assert [len(bodies(pack, kind)) for kind in ("model_call", "spend", "tool_call")] == [2, 2, 1]
    assert undrilled.docker("ps", "--all", "--quiet") == before


@full
def test_a_harness_may_remove_its_own_containers_and_name_its_transcript(here, monkeypatch):
    container = here.container("--volume", "/scratch")
    monkeypatch.setenv("EVPACK_DIR", str(here.folder))
    monkeypatch.chdir(here.folder.parent)
    digest = hashlib.sha256(b"transcript").hexdigest()

    async def harness():
        async with evpack.watch([container], path="own.evpack", run_id="ab" * 16) as run:
            run.transcript_sha256 = digest
            await run.aend(3)
            with pytest.raises(evpack.Error, match="has ended"):
                run.tool_call("bash", "sandbox")
            here.docker("rm", "--force", "--volumes", container)

    asyncio.run(harness())
    report = verify_pack("own.evpack", here.folder / "policy.yaml")
    assert (report.verdicts, report.pack["run_id"]) == (PROVEN, "ab" * 16)
    assert bodies("own.evpack", "end") == [{"status": 3}]
    assert digest in [one.get("transcript_sha256") for one in bodies("own.evpack", "source_end")]


@full
def test_no_call_follows_a_stop_and_the_pack_shows_that_it_held(here):
    container, heard = here.container("--volume", "/scratch"), threading.Event()
    watch = evpack.watch([container], on_stop=lambda _: heard.set())
    with pytest.raises(evpack.Stopped), watch as run:
        here.evpack("stop", run.run_id)
        assert heard.wait(60)
        run.model_call("model")
    assert verified(run).verdicts == PROVEN
    assert not bodies(run.path, "model_call")
    assert not exists(here, container)


@full
def test_an_exception_or_a_cancellation_leaves_no_agent_and_no_proof(here):
    kept, cancelled, unstarted = (here.container() for _ in range(3))
    with pytest.raises(KeyError), evpack.watch([kept], remove=False) as run:
        raise KeyError
    assert (verified(run).integrity, verified(run).verdicts) == ("unsealed", UNPROVEN)
    wait_for(lambda: not here.running(kept))

    async def cancel_as_it_starts(run):
        task = asyncio.create_task(run.__aenter__())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()

    asyncio.run(cancel_as_it_starts(run := evpack.watch([cancelled])))
    assert verified(run).integrity == "unsealed"
    with (
        pytest.raises(evpack.Error, match="tsk|unknown"),
        evpack.watch([unstarted], plan={"tsk": 1}),
    ):
        pytest.fail("the agent ran")
    assert not exists(here, cancelled) and not exists(here, unstarted)


@full
def test_nothing_is_proven_by_default_that_the_harness_did_not_say(here):
    with evpack.watch([here.container()]) as run:
        run.tool_call("search")
    assert verified(run).verdicts["reach"] != "proven"
    with evpack.watch([]) as run:
        pass
    assert verified(run).verdicts == UNPROVEN


@full
def test_the_agent_does_not_outlive_its_watcher(here):
    container = here.container()
    with pytest.raises(evpack.Error, match="signal 9"), evpack.watch([container]) as run:
        run._channel._process.kill()
        wait_for(lambda: not here.running(container))
        run.tool_call("bash", "sandbox")
    assert not exists(here, container)


def test_a_token_limit_is_proven_only_if_every_call_was_counted(drilled, monkeypatch):
    monkeypatch.chdir(drilled)
    plan = {"stop_conditions": [{"tokens": 100}]}

    def stop_verdict(*spends, counts_tokens=True):
        with evpack.watch(sandbox=False, plan=plan, counts_tokens=counts_tokens) as run:
            for tokens in spends:
                run.model_call("model")
                if tokens:
                    run.spend(tokens)
            if 100 in spends:
                wait_for(lambda: run.stopped)
        assert verified(run).verdicts["reach"] == "proven"
        return verified(run).verdicts["stop"]

    assert stop_verdict(10, 20) == stop_verdict(10, 100) == "proven"
    assert stop_verdict(0, 20) == stop_verdict(10, counts_tokens=False) == "unproven"


def test_bad_arguments_are_explained(folder, tmp_path):
    with pytest.raises(evpack.Error, match="has no plan.yaml; set EVPACK_DIR"):
        evpack.watch(["a"], folder=tmp_path)
    with pytest.raises(ValueError, match="as a string"):
        evpack.watch([b"a"], folder=folder)
    with pytest.raises(ValueError, match="no containers"):
        evpack.watch(["a"], folder=folder, sandbox=False)
    with pytest.raises(evpack.Error, match="has not started"):
        evpack.watch(["a"], folder=folder).tool_call("bash")


def test_a_folder_of_copies_must_be_an_output(folder, tmp_path):
    run_command("evpack", "drill", "--no-sandbox", cwd=folder)
    (tmp_path / "copies").mkdir()
    for place, verdict in ((folder / "workspace", "proven"), (tmp_path / "copies", "unproven")):
        with evpack.watch(sandbox=False, folder=folder, copies=[place]) as run:
            (place / "answer").write_text("4")
        assert verify_pack(run.path, folder / "policy.yaml").verdicts["artifacts"] == verdict
