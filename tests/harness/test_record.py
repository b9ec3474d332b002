"""`evpack record`: JSON lines in, answers out."""

import json
import os
import resource
import signal
import socket
import subprocess
import time

import pytest
from conftest import run_command

SOURCE = '{"source":{"id":1,"name":"tools","vantage":"outside","coverage":["tools"]}}'
PLAN = '{"plan":{}}'
BEAT = '{"heartbeat":{}}'
END = '{"source_end":{"dropped":0}}'
FLUSH = '{"flush":true}'
SEAL = '{"seal":{}}'
RECORD = ["evpack", "record", "-o", "run.evpack"]
SECRET = "hunter2"


def record(folder, lines, *options, expect=0, **more):
    """Returns the answers that follow the greeting."""
    text = lines if isinstance(lines, str) else "".join(line + "\n" for line in lines)
    data = text.encode(errors="surrogateescape")
    done = run_command(*RECORD, *options, input=data, text=False, cwd=folder, expect=expect, **more)
    return [json.loads(line) for line in done.stdout.splitlines()][1:]


def records(folder, pack="run.evpack"):
    printed = run_command("evpack", "cat", pack, cwd=folder, expect=None).stdout
    return [json.loads(line) for line in printed.splitlines()]


def kinds(folder):
    return [list(each)[-1] for each in records(folder)]


@pytest.fixture
def live(folder):
    """A recorder that has greeted, in a process group of its own."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(RECORD, cwd=folder, start_new_session=True, **pipes) as process:
        assert "run_id" in json.loads(process.stdout.readline())
        yield process
        process.kill()


def send(process, *lines):
    process.stdin.write("".join(line + "\n" for line in lines).encode())


def test_records_are_dated_and_take_the_latest_source(folder, verify):
    second = '{"source":{"id":7,"name":"other","clock":"theirs"}}'
    lines = [SOURCE, PLAN, second, BEAT, '{"source_id":1,"wall_ns":5,"heartbeat":{}}', FLUSH, SEAL]
    assert record(folder, lines) == [{"flushed": 6}, {"sealed": 7}]
    source, ours, other, theirs, dated, _ = found = records(folder)
    assert [each.get("source_id") for each in found] == [1, 1, 7, 7, 1, None]
    assert source["source"]["clock"] not in ("", "theirs")
    assert other["source"]["clock"] == "theirs"
    assert int(ours["mono_ns"]) >= int(source["mono_ns"])
    assert "wall_ns" in theirs
    assert "mono_ns" not in theirs
    assert (dated["wall_ns"], dated.get("mono_ns")) == ("5", None)
    assert verify(folder / "run.evpack").integrity == "sealed"


def test_the_greeting_names_the_run_and_the_stream(folder, run):
    options = ["--run", "AB" * 16, "--stream", "proxy"]
    greeting = run(*RECORD, *options, input=SEAL, cwd=folder).stdout.splitlines()[0]
    assert json.loads(greeting) == {"run_id": "ab" * 16, "origin": f"evpack/{'ab' * 16}/proxy"}


@pytest.mark.parametrize("bad_line_at", [None, 0, 3, -1])
def test_a_replayed_run_is_proven_unless_a_line_is_bad(drilled, run, verify, bad_line_at):
    run_id = "12" * 16
    run("evpack", "run", "--run", run_id, "-o", "real.evpack", "--", "true", cwd=drilled)
    real = [each for each in records(drilled, "real.evpack") if each["stream"] == "harness"]
    lines = [json.dumps(each) for each in real]
    if bad_line_at is not None:
        lines.insert(bad_line_at, '{"request":')
    record(drilled, lines, "--run", run_id)
    (drill,) = (drilled / "drills").iterdir()
    run("evpack", "join", "-o", "all.evpack", drill, "run.evpack", cwd=drilled)
    verdicts = set(verify(drilled / "all.evpack").verdicts.values())
    assert verdicts == {"proven" if bad_line_at is None else "unproven"}
    assert bad_line_at is not None or records(drilled) == real


BAD_LINES = {
    "cut": (f'{{"request":{{"host":"{SECRET}', "not JSON at byte"),
    "text": (SECRET, "not JSON at byte"),
    "bytes": (f'{{"request":{{"host":"\udcff{SECRET}"}}}}', "UTF-8"),
    "array": (f'["{SECRET}"]', "not an object"),
    "kind": (f'{{"{SECRET}":{{}}}}', "a key is unknown; use one of wall_ns"),
    "key": (f'{{"request":{{"{SECRET}":1}}}}', "a key is unknown; use one of host"),
    "twice": (f'{{"{SECRET}":1,"{SECRET}":1}}', "a key is given twice"),
    "value": (f'{{"request":{{"port":"{SECRET}"}}}}', "`request.port` must be a whole number"),
    "enum": (f'{{"request":{{"outcome":"{SECRET}"}}}}', "`request.outcome` must be one of"),
    "deep": ("[" * 100_000, "nested more than"),
    "long": (f'"{SECRET * 5_000_000}"', "longer than 16 MiB"),
    "large": (f'{{"request":{{"host":"{SECRET * 1_300_000}"}}}}', "8 MiB"),
    "flush": ('{"flush":false}', "write a flush as"),
    "flush-and-more": ('{"flush":true,"heartbeat":{}}', "write a flush as"),
    "attach": (f'{{"attach":"{SECRET}"}}', "write an attachment as"),
    "nameless": (f'{{"attach":{{"name":"","content":"{SECRET}"}}}}', "name must be"),
    "undeclared": ('{"source_id":9,"heartbeat":{}}', "not declared"),
    "same-id": (SOURCE, "no other source has"),
    "no-id": ('{"source":{"name":"x"}}', "`source.id` must be"),
    "two-ids": ('{"source_id":1,"source":{"id":4}}', "differs"),
    "clock": ('{"mono_ns":1,"heartbeat":{}}', "no named clock"),
}


@pytest.mark.parametrize("case", BAD_LINES)
def test_a_bad_line_leaves_a_gap_in_each_open_source_and_is_not_repeated(folder, case):
    line, complaint = BAD_LINES[case]
    others = ['{"source":{"id":2}}', END, '{"source":{"id":3}}']
    refusal, sealed = record(folder, [SOURCE, *others, line, BEAT, SEAL])
    assert complaint in refusal["error"]
    assert (refusal["line"], sealed) == (5, {"sealed": 7})
    found = records(folder)
    assert [each["source_id"] for each in found if "gap" in each] == [1, 3]
    assert found[4]["gap"]["reason"].startswith("line 5 was refused")
    assert "heartbeat" in found[-2]
    assert SECRET not in json.dumps([refusal, found])


def test_a_record_after_its_sources_end_takes_back_its_word(folder):
    lines = [SOURCE, END, '{"source":{"id":2}}', '{"source_id":1,"heartbeat":{}}', SEAL]
    assert "has ended" in record(folder, lines)[0]["error"]
    assert [each["source_id"] for each in records(folder) if "gap" in each] == [1, 2]


def test_a_file_as_people_save_it_reads_as_a_clean_one(folder):
    assert record(folder, f"\ufeff\r\n{SOURCE}\r\n \t\r\n\n{BEAT} \r\n{SEAL}") == [{"sealed": 6}]
    assert kinds(folder) == ["source", "heartbeat", "seal"]


def test_attachments_hold_text_or_any_bytes(folder):
    text, binary = {"name": "a", "content": SECRET}, {"name": "b", "content": {"hex": "ff00fe01"}}
    lines = [json.dumps({"attach": each}) for each in (text, binary)]
    assert record(folder, [*lines, SEAL]) == [{"sealed": 3}]
    stored = (folder / "run.evpack").read_bytes()
    assert SECRET.encode() in stored
    assert b"\xff\x00\xfe\x01" in stored


def test_a_caller_that_dies_in_mid_line_leaves_all_else_signed(folder, verify):
    (refusal,) = record(folder, f"{SOURCE}\n{PLAN}\n{SEAL[:-1]}", expect=3)
    assert refusal["line"] == 3
    assert kinds(folder) == ["source", "plan", "gap"]
    assert verify(folder / "run.evpack").integrity == "unsealed"


def test_lines_after_the_seal_are_mentioned(folder, run):
    assert "after the seal" in run(*RECORD, input=f"{SEAL}\n{BEAT}\n", cwd=folder).stderr


def test_what_was_flushed_survives_a_kill(folder, live):
    send(live, SOURCE, BEAT, FLUSH)
    assert json.loads(live.stdout.readline()) == {"flushed": 3}
    live.kill()
    live.wait()
    assert kinds(folder) == ["source", "heartbeat"]


def test_an_idle_callers_records_are_signed(folder, live):
    send(live, SOURCE, BEAT)
    for _ in range(600):
        if len(kinds(folder)) == 2:
            break
        time.sleep(0.1)
    assert kinds(folder) == ["source", "heartbeat"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_caller_can_still_seal_after_a_signal_to_its_group(live, number):
    os.killpg(live.pid, number)
    send(live, SEAL)
    assert json.loads(live.stdout.readline()) == {"sealed": 1}
    assert live.wait(60) == 0


def test_sigterm_signs_what_was_sent(folder, live):
    send(live, SOURCE, BEAT)
    live.terminate()
    assert live.wait(60) == 3
    assert kinds(folder) == ["source", "heartbeat"]


@pytest.mark.parametrize(("last", "code"), [(SEAL, 0), (FLUSH, 3)])
def test_a_caller_need_not_read_its_answers(folder, last, code):
    reading, writing = os.pipe()
    with open(reading), open(writing, "w") as unread:
        lines = "\n".join([SOURCE, *["x" * 100] * 5000, last])
        run_command(*RECORD, input=lines, stdout=unread, stderr=unread, cwd=folder, expect=code)
    assert kinds(folder).count("gap") == 5000


def test_a_late_reader_loses_errors_but_not_its_acknowledgement(live):
    send(live, SOURCE, *['{"x":1}'] * 20_000, FLUSH)
    with open(live.stdout.fileno(), closefd=False) as answers:
        last = next(each for each in map(json.loads, answers) if "error" not in each)
    assert last == {"flushed": 20_002}


def test_the_reader_may_go_away(folder, live):
    live.stdout.close()
    send(live, SOURCE, FLUSH, BEAT, SEAL)
    assert live.wait(60) == 0
    assert kinds(folder) == ["source", "heartbeat", "seal"]


def test_closed_outputs_do_not_lead_into_the_pack(folder, run, verify):
    lines = f"{SOURCE}\n{PLAN}\nx\n{SEAL}"
    run("sh", "-c", '"$@" >&- 2>&-', "sh", *RECORD, input=lines, cwd=folder)
    assert verify(folder / "run.evpack").integrity == "sealed"


def test_a_socket_that_is_reset_ends_the_input(folder):
    ours, theirs = socket.socketpair()
    with theirs, subprocess.Popen(RECORD, cwd=folder, stdin=theirs, stdout=theirs) as process:
        with ours:
            ours.sendall(f"{SOURCE}\n".encode())
            ours.recv(1)
        assert process.wait(60) == 3
    assert kinds(folder) == ["source"]


def test_a_failed_write_is_never_acknowledged(folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    large = json.dumps({"attach": {"name": "a", "content": "x" * 8192}})
    assert record(folder, [SOURCE, large, FLUSH, SEAL], expect=2, preexec_fn=limit) == []


def test_the_key_may_come_from_the_environment(folder, tmp_path, verify):
    key = (folder / "keys" / "harness.key").read_text()
    record(tmp_path, [SOURCE, PLAN, SEAL], env=os.environ | {"EVPACK_HARNESS_KEY": key})
    assert verify(tmp_path / "run.evpack", folder / "policy.yaml").integrity == "sealed"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["-o", "plan.yaml"], "already exists"),
        (["-o", "-"], "name a file"),
        (["-o", "run.evpack", "--run", "12"], "32 hex digits"),
        (["-o", "run.evpack", "--stream", "A B"], "stream name"),
        (["-o", "run.evpack", "--key", "absent.key"], "absent.key"),
    ],
)
def test_bad_arguments_leave_no_file(folder, run, options, complaint):
    before = sorted(folder.iterdir())
    assert complaint in run("evpack", "record", *options, cwd=folder, expect=2).stderr
    assert sorted(folder.iterdir()) == before


def test_a_missing_key_is_explained(tmp_path, run):
    assert "$EVPACK_HARNESS_KEY" in run(*RECORD, cwd=tmp_path, expect=2).stderr
