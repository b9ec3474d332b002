"""`pin` and `checkpoint`, through the Python writer and so through `evpack record`."""

import asyncio
import json
import os

import pytest
from conftest import PROVEN, run_command

import evpack


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


def kinds(path):
    return [record.kind for record in evpack.read(path) if record.stream == "harness"]


def conduct(writer, drill):
    """A run in the sandbox that the drill was of."""
    mounts = [{"path": "/", "backing": "sandbox", "writable": True}]
    fence = drill["fence"] | {"network": {}, "filesystem": {"mounts": mounts}}
    writer.source("harness", vantage="outside", coverage=["fence", "tools", "credentials", "stop"])
    writer.append("plan")
    writer.append("kill_switch", drill["kill_switch"])
    writer.append("fence_reading", {"subject": "agent", "phase": "start", "fence": fence})
    for protocol in ("tcp", "udp"):
        canary = {"host": "127.0.0.1", "port": 9, "protocol": protocol}
        writer.append("probe", canary | {"control": True, "arrived": True})
        writer.append("probe", canary | {"arrived": False})
    for kind in ("start", "heartbeat", "end"):
        writer.append(kind)
    writer.append("fence_reading", {"subject": "agent", "phase": "end", "fence": fence})
    writer.append("teardown", {"survivors": 0})
    writer.append("source_end", {"dropped": 0})


def test_a_harness_that_pins_a_real_drill_is_proven(drilled, verify):
    (path,) = (drilled / "drills").iterdir()
    (drill,) = (record.body for record in evpack.read(path) if record.kind == "drill")
    with evpack.Writer("run.evpack") as writer:
        writer.pin(path)
        writer.pin(path)
        content = path.read_bytes()
        path.unlink()
        conduct(writer, drill)
    assert verify(drilled / "run.evpack").verdicts == PROVEN
    assert (drilled / "run.evpack").read_bytes().count(content) == 1


def test_a_live_stream_is_pinned_by_its_checkpoint_and_joins_the_pack_once_sealed(folder, verify):
    async def harness(name, joins):
        async with evpack.Writer(name) as writer:
            writer.source("harness", vantage="outside")
            writer.append("plan")
            beside = {"key": "keys/observer.key", "stream": "proxy", "run_id": writer.run_id}
            async with evpack.Writer(f"{name}.proxy", **beside) as proxy:
                proxy.source("proxy", vantage="outside")
                checkpoint = await proxy.acheckpoint()
                await writer.apin(checkpoint)
            if joins:
                await writer.apin(f"{name}.proxy")
        return checkpoint

    checkpoint = asyncio.run(harness("whole", True))
    pin = next(record.body for record in evpack.read("whole") if record.kind == "pin")
    assert (pin["origin"], int(pin["size"]), pin["root"]) == (
        checkpoint.origin,
        checkpoint.size,
        checkpoint.root,
    )
    assert verify(folder / "whole").integrity == "sealed"
    asyncio.run(harness("short", False))
    assert verify(folder / "short").integrity == "unsealed"


def test_a_checkpoint_kept_elsewhere_exposes_a_cut(folder):
    with evpack.Writer("run.evpack") as writer:
        writer.source("harness", vantage="outside")
        writer.append("plan")
        writer.flush()
        (folder / "cut.evpack").write_bytes((folder / "run.evpack").read_bytes())
        writer.append("start")
        (folder / "kept").write_text(writer.checkpoint().note)
    for pack, integrity in ("run.evpack", "sealed"), ("cut.evpack", "tampered"):
        options = ["--policy", "policy.yaml", "--checkpoint", "kept", "--format", "json"]
        printed = run_command("packverify", *options, pack, expect=None).stdout
        assert json.loads(printed)["packs"][0]["integrity"] == integrity


def test_a_bad_pin_is_explained_and_changes_nothing(folder, verify):
    with evpack.Writer("good", standalone=True), evpack.Writer("foreign"):
        pass
    good = (folder / "good").read_bytes()
    (folder / "cut").write_bytes(good[:-1])
    (folder / "tail").write_bytes(good + b"more")
    (folder / "empty").touch()
    os.mkfifo("pipe")
    with evpack.Writer("run.evpack") as writer:
        writer.source("harness", vantage="outside")
        writer.append("plan")
        with evpack.Writer("namesake", run_id=writer.run_id):
            pass
        for bad, why in {
            "absent": "absent: cannot open",
            "keys": "keys: is not a file",
            "pipe": "pipe: is not a file",
            "plan.yaml": "plan.yaml: .*not .*pack",
            "empty": "empty: ",
            "cut": "cut: .*seal it first",
            "tail": "tail: .*pin a whole copy",
            "foreign": "foreign: .*write it with this run's id",
            "namesake": "namesake: has this stream's own name",
            "run.evpack": "run.evpack: ",
            writer.checkpoint(): "own name",
            evpack.Checkpoint("", 0, "", "text"): "is not a checkpoint",
        }.items():
            with pytest.raises(evpack.Error, match=why):
                writer.pin(bad)
    assert kinds("run.evpack") == ["source", "plan", "seal"]
    assert verify(folder / "run.evpack").integrity == "sealed"


def test_watch_refuses_these_lines_and_leaves_no_gap():
    lines = '{"plan":{}}\n{"checkpoint":true}\n{"pin":{"file":"x"}}\n{"seal":{}}\n'
    done = run_command("evpack", "watch", "-o", "run.evpack", "--run", "ab" * 16, input=lines)
    assert done.stdout.count("only `evpack record`") == 2
    assert "gap" not in kinds("run.evpack")
