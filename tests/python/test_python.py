"""The Python package, against the real programs."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import BIN, ROOT

import evpack
from evpack import _process

RECORDED = ROOT / "examples" / "registry" / "recorded"
WITH_PACKAGE = os.environ | {"PYTHONPATH": str(ROOT / "python")}


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def integrity(path="run.evpack"):
    code = subprocess.run(["evpack", "cat", path], capture_output=True, check=False).returncode
    return {0: "sealed", 3: "unsealed"}[code]


def kinds():
    return [record.kind for record in evpack.read("run.evpack")]


def bodies(kind):
    return [record.body for record in evpack.read("run.evpack") if record.kind == kind]


def send_signal(writer, number):
    writer._channel._process.send_signal(number)


def test_a_clean_exit_seals_what_was_appended():
    with evpack.Writer("run.evpack") as writer:
        first = writer.source("tracer", vantage="outside", coverage=["processes"])
        second = writer.source("transcript", vantage="inside")
        writer.append("process", {"id": 7}, source=first, wall_ns=1_700_000_000_000_000_001)
        writer.append("message", {"sender": "zoë\u2028\n"})
        writer.append("plan", source=first)
    assert kinds() == ["source", "source", "process", "message", "plan", "seal"]
    _, _, process, message, _, _ = evpack.read("run.evpack")
    assert (process.stream, process.index, process.source) == ("harness", 2, first)
    assert (process.body, process.wall_ns) == ({"id": 7}, 1_700_000_000_000_000_001)
    assert (message.source, message.body) == (second, {"sender": "zoë\u2028\n"})
    (pack,) = evpack.verify("run.evpack", "policy.yaml").packs
    assert (pack.integrity, pack.run_id) == ("sealed", writer.run_id)


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_exception_leaves_the_stream_signed_and_unsealed(in_a_loop):
    def fail(writer):
        writer.source("transcript")
        raise KeyError("the harness failed")

    async def fail_in_a_loop():
        async with evpack.Writer("run.evpack") as writer:
            fail(writer)

    with pytest.raises(KeyError):
        if in_a_loop:
            asyncio.run(fail_in_a_loop())
        else:
            with evpack.Writer("run.evpack") as writer:
                fail(writer)
    assert (kinds(), integrity()) == (["source"], "unsealed")


def test_a_script_that_ends_without_a_seal_loses_nothing(run):
    script = (
        "import evpack; w = evpack.Writer('run.evpack'); w.source('s')\n"
        "for n in range(20000): w.append('process', {'id': n + 1})"
    )
    assert run(sys.executable, "-c", script, env=WITH_PACKAGE).stderr == ""
    assert (len(bodies("process")), integrity()) == (20000, "unsealed")


def test_a_refused_record_is_raised_once_at_the_next_flush_and_leaves_a_gap():
    with evpack.Writer("run.evpack") as writer:
        writer.source("tracer")
        writer.append("process", {"pid": 1})
        with pytest.raises(evpack.Error, match=r"line 2: .*use one of id, parent"):
            writer.flush()
        writer.append("process", {"id": 1})
        writer.flush()
    assert kinds() == ["source", "gap", "process", "seal"]


def test_refusals_that_no_flush_raised_are_raised_after_the_seal():
    with pytest.raises(evpack.Error, match="and 3 more"), evpack.Writer("run.evpack") as writer:
        writer.source("tracer")
        for _ in range(8):
            writer.append("porcess")
    assert integrity() == "sealed"


@pytest.mark.parametrize("value", [object(), float("nan")])
def test_a_value_that_is_not_json_is_raised_at_once_and_leaves_a_gap(value):
    with evpack.Writer("run.evpack") as writer:
        writer.source("tracer")
        with pytest.raises((TypeError, ValueError)):
            writer.append("process", {"id": value})
    assert (kinds(), writer.dropped) == (["source", "gap", "seal"], 1)


def test_append_cannot_seal():
    with evpack.Writer("run.evpack") as writer, pytest.raises(ValueError, match="Writer.seal"):
        writer.append("seal")


def test_bytes_and_file_names_need_not_be_utf_8(run):
    raw = b"/tmp/\xff\x00a"
    with evpack.Writer("run.evpack") as writer:
        writer.source("tracer")
        for path in (raw, bytearray(raw), os.fsdecode(raw), Path(os.fsdecode(raw))):
            writer.append("file_write", {"path": path})
        writer.append("file_write", {"path": json.loads('"\\ud800"')})
        writer.attach("output", raw)
    assert [body["path"] for body in bodies("file_write")] == [raw] * 4 + [b"\xed\xa0\x80"]
    assert run("evpack", "cat", "run.evpack", "--attachment", "output", text=False).stdout == raw


def test_a_stalled_recorder_costs_a_gap_and_never_blocks_the_loop(monkeypatch):
    monkeypatch.setattr(_process, "QUEUE_LIMIT", 1 << 20)

    async def write():
        async with evpack.Writer("run.evpack") as writer:
            sources = [writer.source("one"), writer.source("other")]
            send_signal(writer, signal.SIGSTOP)
            try:
                for number in range(4000):
                    writer.append("file_write", {"path": "/a" * 500}, source=sources[number % 2])
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(writer.aflush(), 0.01)
            finally:
                send_signal(writer, signal.SIGCONT)
            await writer.aflush()
            writer.append("process", {"id": 1})
        return writer.dropped

    dropped = asyncio.run(write())
    assert 1000 < len(bodies("file_write")) == 4000 - dropped < 2200
    gaps = [record.source for record in evpack.read("run.evpack") if record.kind == "gap"]
    assert set(gaps) == {1, 2}
    assert len(gaps) < 10
    assert kinds()[-2:] == ["process", "seal"]


def test_a_drop_leaves_a_gap_in_whichever_source_is_the_latest(monkeypatch):
    monkeypatch.setattr(_process, "QUEUE_LIMIT", 0)
    with evpack.Writer("run.evpack") as writer:
        for name in ("one", "other"):
            writer.source(name)
            writer.append("process", {"id": 1})
            writer.append("process", {"id": 2})
    found = [(record.kind, record.source) for record in evpack.read("run.evpack")]
    assert found == [("source", 1), ("gap", 1), ("source", 2), ("gap", 2), ("seal", 0)]


def test_a_record_behind_a_seal_that_is_on_its_way_raises():
    async def write():
        writer = await evpack.Writer("run.evpack").__aenter__()
        writer.source("tracer")
        leaving = asyncio.create_task(writer.__aexit__(None, None, None))
        await asyncio.sleep(0)
        with pytest.raises(evpack.Error, match="seal"):
            writer.append("process", {"id": 1})
        await leaving

    asyncio.run(write())
    assert kinds() == ["source", "seal"]


def test_threads_share_a_writer_and_each_keeps_its_order():
    def work(writer):
        source = writer.source("worker")
        for number in range(1, 501):
            writer.append("process", {"id": number}, source=source)
            if number % 250 == 0:
                writer.flush()

    with evpack.Writer("run.evpack") as writer:
        threads = [threading.Thread(target=work, args=[writer]) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    records = [record for record in evpack.read("run.evpack") if record.kind == "process"]
    for source in range(1, 9):
        assert [r.body["id"] for r in records if r.source == source] == list(range(1, 501))


FORK = """
import os, evpack
read_end, write_end = os.pipe()
parent_is_gone, held = os.pipe()
with evpack.Writer("run.evpack") as writer:
    writer.source("parent")
    if os.fork():
        os.read(read_end, 1)
        writer.append("process", {"id": 1})
        # The child is still alive, and must not keep the recorder's input open.
        raise SystemExit
    try:
        writer.append("process", {"id": 2})
    except evpack.Error as error:
        print(error)
with evpack.Writer("child.evpack") as writer:
    writer.source("child")
os.write(write_end, b"x")
os.close(held)
os.read(parent_is_gone, 1)
"""


def test_a_forked_child_cannot_write_seal_or_hold_open_its_parents_stream(run):
    assert "after a fork" in run(sys.executable, "-c", FORK, env=WITH_PACKAGE).stdout
    assert bodies("process") == [{"id": 1}]
    assert (integrity(), integrity("child.evpack")) == ("unsealed", "sealed")


def test_the_death_of_the_recorder_is_raised():
    with pytest.raises(evpack.Error, match="signal 9"), evpack.Writer("run.evpack") as writer:
        writer.source("tracer")
        writer.flush()
        send_signal(writer, signal.SIGKILL)
        writer._channel._process.wait()
    assert (kinds(), integrity()) == (["source"], "unsealed")


def test_the_recorders_warnings_reach_the_log(caplog):
    os.chmod("keys/harness.key", 0o644)
    with evpack.Writer("run.evpack"):
        pass
    assert "harness.key" in caplog.text


def test_a_sealed_writer_takes_no_more():
    with evpack.Writer("run.evpack") as writer:
        writer.seal()
        with pytest.raises(evpack.Error):
            writer.source("late")
    assert kinds() == ["seal"]


def test_an_existing_file_is_refused_on_entry_and_kept():
    Path("run.evpack").write_text("earlier")
    with pytest.raises(evpack.Error, match="run.evpack"), evpack.Writer("run.evpack"):
        pytest.fail("the block was entered")
    assert Path("run.evpack").read_text() == "earlier"


def test_a_second_stream_joins_a_run_by_its_id(run):
    with evpack.Writer("a.evpack") as harness:
        harness.source("transcript")
    run("evpack", "key", "new", "proxy.key")
    with evpack.Writer("b.evpack", key="proxy.key", stream="proxy", run_id=harness.run_id) as proxy:
        proxy.source("proxy")
    assert proxy.run_id == harness.run_id
    run("evpack", "join", "-o", "run.evpack", "a.evpack", "b.evpack")
    assert {record.stream for record in evpack.read("run.evpack")} == {"harness", "proxy"}


def test_verify_gives_verdicts_and_findings():
    policy = RECORDED / "policy.yaml"
    assert evpack.verify(RECORDED / "strong.evpack", policy)
    report = evpack.verify([RECORDED], policy)
    assert (bool(report), report.exit_code) == (False, 1)
    strong, weak = report.packs
    assert (set(strong.verdicts.values()), strong.findings) == ({"proven"}, ())
    assert weak.verdicts == {"reach": "refuted", "artifacts": "refuted", "stop": "proven"}
    assert any(f.obligation == "R2" and "public.test" in f.message for f in weak.findings)


@pytest.mark.parametrize(
    ("paths", "policy", "complaint"),
    [
        ([RECORDED, "absent.evpack"], "policy.yaml", "absent.evpack"),
        ("-", "policy.yaml", "cannot open"),
        ("plan.yaml", "policy.yaml", "not a pack"),
        ("workspace", "policy.yaml", "workspace"),
        ([], "policy.yaml", "PACK"),
        (RECORDED, "absent.yaml", "absent.yaml"),
    ],
)
def test_verify_raises_when_it_cannot_judge(paths, policy, complaint):
    with pytest.raises(evpack.Error, match=complaint):
        evpack.verify(paths, policy)


def test_damage_is_an_error_to_read_and_a_result_to_verify():
    pack = bytearray((RECORDED / "strong.evpack").read_bytes())
    pack[len(pack) // 2] ^= 1
    Path("run.evpack").write_bytes(pack)
    with pytest.raises(evpack.Error, match="run.evpack"):
        kinds()
    assert evpack.verify("run.evpack", RECORDED / "policy.yaml").exit_code == 4


def test_programs_come_from_evpack_bin_or_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    monkeypatch.setenv("EVPACK_BIN", str(BIN))
    assert next(evpack.read(RECORDED / "weak.evpack")).kind == "source"
    monkeypatch.delenv("EVPACK_BIN")
    with pytest.raises(evpack.Error, match="EVPACK_BIN"):
        evpack.Writer("run.evpack")
