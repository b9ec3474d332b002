"""python -m evpack.inspect.logs, on logs that Inspect itself wrote."""

import codecs
import json
import os
import re
import shutil
import sys
from datetime import datetime

import pytest
from conftest import CORPUS, ROOT, run_command

pytestmark = pytest.mark.full

SECRET = "canary-5f1d2c"
HOSTILE_ID = "../../\x1b[2J" + "x" * 300

EVAL = """
import asyncio, os, sys, zipfile
from inspect_ai import Task, eval
from inspect_ai.approval import Approval, ApprovalPolicy, approver
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.model import ChatMessageAssistant, ContentToolUse, ModelOutput, get_model
from inspect_ai.solver import solver
from inspect_ai.tool import tool, web_search

SECRET = os.environ["API_KEY"]
seen = set()


@tool
def lookup():
    async def execute(text: str):
        '''Looks up.

        Args:
            text: What to look up.
        '''
        return SECRET

    return execute


@approver(name="human")
def person():
    async def approve(message, call, view, history):
        refuses = call.arguments["text"] == "rejected"
        return Approval(decision="reject" if refuses else "approve", explanation=SECRET)

    return approve


def answer(messages, tools, tool_choice, config):
    case = messages[0].text.split()[0]
    if case == "provider":
        search = ContentToolUse(
            tool_type="web_search", id="1", name="search", arguments=SECRET, result=SECRET
        )
        return ModelOutput.from_message(ChatMessageAssistant(content=[search]))
    if case in ("plain", "retried", "failed") or (len(messages) > 1 and case != "limited"):
        return ModelOutput.from_content("mockllm", SECRET)
    name = SECRET if case == "invented" else "lookup"
    return ModelOutput.for_tool_call("mockllm", name, {"text": case})


@solver
def agent():
    async def solve(state, generate):
        case = state.input_text.split()[0]
        if case == "cancelled":
            await asyncio.sleep(600)
        if case == "killed":
            os._exit(0)
        state.tools = [web_search("openai") if case == "provider" else lookup()]
        state = await generate(state, tool_calls="none" if case == "bridged" else "loop")
        if case == "failed" or (case == "retried" and case not in seen):
            seen.add(case)
            raise RuntimeError(SECRET)
        return state

    return solve


def run(name, cases, **options):
    samples = [Sample(id=id, input=f"{case} {SECRET}") for id, case in cases.items()]
    headers = {"Authorization": SECRET}
    (log,) = eval(
        Task(name=name, dataset=samples, solver=agent(), metadata={"key": SECRET}),
        model=get_model("mockllm/model", custom_outputs=answer),
        extra_headers=headers,
        display="none",
        **options,
    )
    os.rename(log.location, f"{name}.eval")


cases = "called rejected invented provider bridged limited retried".split()
run(
    "cases",
    dict(zip(cases, cases)) | {sys.argv[1]: "plain"},
    approval=[ApprovalPolicy(person(), "*")],
    message_limit=6,
    token_limit=90000,
    retry_on_error=1,
)
run("broken", {"cancelled": "cancelled", "failed": "failed"})
write_eval_log(read_eval_log("cases.eval"), "cases.json")
convert_eval_logs_to_chunked("cases.eval", "chunked", chunk_size=3)
run("unlogged", {1: "plain"}, log_samples=False)


def rename(log, name, old, new):
    with zipfile.ZipFile(log) as source, zipfile.ZipFile(name, "w") as target:
        for member in source.namelist():
            target.writestr(member.replace(old, new), source.read(member))


rename("cases.eval", "lost.eval", "samples/called", "elsewhere/called")
rename("cases.eval", "unknown.eval", "called_epoch_1.json", "called_epoch_1.cbor")
rename("chunked/cases.eval", "holed.eval", "called_epoch_1/events/3.", "elsewhere/3.")
run("killed", {1: "plain", 2: "killed"}, max_samples=1, log_buffer=1, log_dir="killed")
"""


@pytest.fixture(scope="module")
def logs(inspect_python, tmp_path_factory):
    """A folder from `evpack init`, with cases.eval, cases.json, broken.eval and killed/."""
    folder = tmp_path_factory.mktemp("logs") / "eval"
    run_command("evpack", "init", folder)
    (folder / "make.py").write_text(EVAL)
    environment = os.environ | {"API_KEY": SECRET, "XDG_DATA_HOME": str(folder / "data")}
    run_command(inspect_python, "make.py", HOSTILE_ID, cwd=folder, env=environment, timeout=300)
    return folder


@pytest.fixture(scope="module")
def importer(inspect_python, logs):
    def run(*arguments, expect=0):
        command = [inspect_python, "-m", "evpack.inspect.logs", *arguments]
        return run_command(*command, cwd=logs, expect=expect).stderr

    return run


@pytest.fixture(scope="module")
def packs(importer, logs):
    said = importer("cases.eval", "broken.eval", "-o", "packs")
    assert said.splitlines() == [
        "evpack: cases.eval: 9 packs",
        "evpack: broken.eval: 2 packs; the log's status is `error`, so it may lack samples",
    ]
    return logs / "packs"


def read(pack):
    return [json.loads(line) for line in run_command("evpack", "cat", pack).stdout.splitlines()]


def bodies(pack, kind):
    return [record[kind] for record in read(pack) if kind in record]


def story(pack):
    """A pack from its start to its end, a line a record."""
    tellers = {
        "model_call": lambda b: " ".join(["model", *(t["site"] for t in b.get("offered", []))]),
        "tool_call": lambda b: f"{b['outcome']} {b['tool']['site']} {b['tool']['name']}",
        "intervention": lambda b: b["what"],
        "stop_request": lambda b: f"stop: {b['reason']}",
        "gap": lambda b: "gap",
        "end": lambda b: f"end {b.get('status')}",
    }
    return [tell(r[kind]) for r in read(pack) for kind, tell in tellers.items() if kind in r]


def assert_sealed_and_unproven(folder, policy):
    command = ["packverify", "--policy", policy, "--format", "json", folder]
    reports = json.loads(run_command(*command, expect=3).stdout)["packs"]
    assert len(reports) == len(list(folder.iterdir()))
    for report in reports:
        assert report["integrity"] == "sealed"
        assert {claim["verdict"] for claim in report["claims"].values()} == {"unproven"}


APPROVED = ["model host", "approval: approve", "allowed host lookup"]
STORIES = {
    "cases.called.epoch1.attempt1": [*APPROVED, "model host", "end 0"],
    "cases.rejected.epoch1.attempt1": [
        "model host",
        "approval: reject",
        "blocked host lookup",
        "model host",
        "end 0",
    ],
    "cases.invented.epoch1.attempt1": [
        "model host",
        "blocked host (unknown)",
        "model host",
        "end 0",
    ],
    "cases.provider.epoch1.attempt1": ["model provider", "allowed provider web_search", "end 0"],
    "cases.bridged.epoch1.attempt1": ["model host", "attempted host lookup", "end 0"],
    "cases.limited.epoch1.attempt1": [*APPROVED * 3, "stop: message limit", "end 0"],
    "cases.retried.epoch1.attempt1": ["gap", "model host", "end 1"],
    "cases.retried.epoch1.attempt2": ["model host", "end 0"],
    "broken.failed.epoch1.attempt1": ["model host", "end 1"],
    "broken.cancelled.epoch1.attempt1": ["stop: cancelled", "end None"],
}


@pytest.mark.parametrize("name", STORIES)
def test_a_pack_tells_what_happened_in_its_attempt(packs, name):
    assert story(packs / f"{name}.evpack") == STORIES[name]


def test_a_pack_names_its_task_model_budget_and_attempt(packs):
    pack = packs / "cases.retried.epoch1.attempt2.evpack"
    assert bodies(pack, "plan") == [
        {"task": {"name": "cases", "budget": {"tokens": 90000}}, "model": {"name": "mockllm/model"}}
    ]
    (attempt,) = bodies(pack, "attempt")
    assert (attempt["sample"], attempt["epoch"], attempt["number"]) == ("retried", 1, 2)


def test_a_pack_has_the_tokens_that_the_log_counts(packs, logs):
    samples = json.loads((logs / "cases.json").read_text())["samples"]
    (sample,) = (sample for sample in samples if sample["id"] == "called")
    counted = sum(usage["total_tokens"] for usage in sample["model_usage"].values())
    spends = bodies(packs / "cases.called.epoch1.attempt1.evpack", "spend")
    assert sum(spend["tokens"] for spend in spends) == counted > 0


def test_every_pack_is_sealed_and_unproven(packs, logs):
    assert_sealed_and_unproven(packs, logs / "policy.yaml")


def test_records_are_dated_as_the_log_dates_them(packs, logs):
    samples = json.loads((logs / "cases.json").read_text())["samples"]
    (sample,) = (sample for sample in samples if sample["id"] == "called")
    times = [event["timestamp"] for event in sample["events"] if event["event"] == "model"]
    logged = [datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp() for time in times]
    records = read(packs / "cases.called.epoch1.attempt1.evpack")
    recorded = [int(record["wall_ns"]) / 1e9 for record in records if "model_call" in record]
    assert recorded == pytest.approx(logged, rel=0, abs=1e-6)


def test_no_prompt_argument_output_header_or_error_enters_a_pack(packs, logs):
    assert (logs / "cases.json").read_text().count(SECRET) > 20
    for pack in packs.iterdir():
        expanded = run_command("zstd", "-dc", pack, text=False).stdout
        assert b"inspect-log" in expanded
        assert SECRET.encode() not in expanded + pack.read_bytes()


def test_a_sample_id_is_kept_whole_but_cannot_choose_a_path(packs):
    (pack,) = (pack for pack in packs.iterdir() if pack.stem not in STORIES)
    assert re.fullmatch(r"[\w.-]{1,200}", pack.name)
    assert bodies(pack, "attempt")[0]["sample"] == HOSTILE_ID


def test_json_reads_as_eval_does_however_it_was_saved(importer, packs, logs, tmp_path):
    text = (logs / "cases.json").read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "cases.JSON").write_bytes(codecs.BOM_UTF8 + text)
    importer(tmp_path / "cases.JSON", "-o", tmp_path / "out")
    assert {pack.name: story(pack) for pack in (tmp_path / "out").iterdir()} == {
        pack.name: story(pack) for pack in packs.glob("cases.*")
    }


def test_events_nested_as_in_older_logs_are_read(importer, logs, tmp_path):
    log = json.loads((logs / "cases.json").read_text())
    (sample,) = log["samples"] = [s for s in log["samples"] if s["id"] == "called"]
    *_, last_call = (event for event in sample["events"] if event["event"] == "model")
    sample["events"].remove(last_call)
    next(event for event in sample["events"] if event["event"] == "tool")["events"] = [last_call]
    (tmp_path / "old.json").write_text(json.dumps(log))
    importer(tmp_path / "old.json", "-o", tmp_path)
    assert story(tmp_path / "old.called.epoch1.attempt1.evpack").count("model host") == 2


def test_a_killed_eval_gives_the_samples_that_it_finished(importer, logs, tmp_path):
    said = importer(*(logs / "killed").glob("*.eval"), "-o", tmp_path)
    assert "1 pack; the log's status is `started`, so it may lack samples" in said
    assert "it lacks 1 sample (sample 2, epoch 1)" in said
    assert list(map(story, tmp_path.iterdir())) == [["model host", "end 0"]]


def test_a_chunked_log_reads_as_a_plain_one_does(importer, packs, tmp_path):
    importer("chunked/cases.eval", "-o", tmp_path)
    assert {pack.name: story(pack) for pack in tmp_path.iterdir()} == {
        pack.name: story(pack) for pack in packs.glob("cases.*")
    }
    assert "called_epoch_1/events lacks a chunk" in importer("holed.eval", "-o", tmp_path, expect=2)


def test_a_sample_that_the_log_should_have_is_named(importer, logs, tmp_path):
    log = json.loads((logs / "cases.json").read_text())
    log["samples"] = [sample for sample in log["samples"] if sample["id"] != "called"]
    (tmp_path / "cut.json").write_text(json.dumps(log))
    del log["eval"]["dataset"]["sample_ids"]
    (tmp_path / "older.json").write_text(json.dumps(log))
    out, trimmed = tmp_path / "out", sorted(tmp_path.iterdir())
    said = [
        importer(f"{name}.eval", "-o", out, expect=3) for name in ("lost", "unknown", "unlogged")
    ]
    said = "".join([*said, importer(*trimmed, "-o", out)]).splitlines()
    lacks = "8 packs; it lacks 1 sample (sample called, epoch 1)"
    assert [line.split(": ")[2] for line in said] == [
        lacks,
        f"{lacks}; samples/called_epoch_1.cbor is in a layout that is not known, so update evpack",
        "0 packs; the log holds no samples; it lacks 1 sample (sample 1, epoch 1); "
        "the eval ran with --no-log-samples",
        lacks,
        "8 packs; it has 7 of its 8 samples",
    ]


def test_a_bad_log_is_named_leaves_nothing_and_stops_no_other(importer, logs, tmp_path):
    whole = (logs / "cases.eval").read_bytes()
    last_sample = whole.index(b"samples/retried") + 100
    bad = {
        "empty.eval": b"",
        "cut.eval": whole[: len(whole) // 2],
        "damaged.eval": whole[:last_sample] + bytes(200) + whole[last_sample + 200 :],
        "other.json": json.dumps({"version": 2, "eval": SECRET}).encode(),
    }
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    files = [tmp_path / name for name in [*bad, "absent.eval"]]
    *refusals, last = importer(*files, "broken.eval", "-o", tmp_path / "out", expect=2).splitlines()
    assert [line.split(": ")[1] for line in refusals] == list(map(str, files))
    assert SECRET not in "".join(refusals)
    assert "broken.eval: 2 packs" in last
    assert [pack.name[:7] for pack in (tmp_path / "out").iterdir()] == ["broken."] * 2


def test_a_pack_is_never_overwritten(importer, packs):
    before = {pack: pack.read_bytes() for pack in packs.iterdir()}
    assert "exists; remove it" in importer("cases.eval", "-o", packs, expect=2)
    assert {pack: pack.read_bytes() for pack in packs.iterdir()} == before


def test_the_key_that_is_given_signs(importer, folder):
    importer("broken.eval", "-o", folder / "out", "--key", folder / "keys" / "harness.key")
    assert_sealed_and_unproven(folder / "out", folder / "policy.yaml")


def test_without_inspect_it_says_what_to_install(tmp_path):
    command = [sys.executable, "-S", "-m", "evpack.inspect.logs", "a.eval", "-o", tmp_path]
    assert "pip install inspect-ai" in run_command(*command, cwd=ROOT / "python", expect=2).stderr


def test_the_commands_in_the_manual_work(inspect_python, logs, tmp_path):
    page = (ROOT / "docs" / "importers" / "inspect-logs.md").read_text()
    (commands,) = re.findall(r"```text\n(.*?)```", page, re.S)
    (tmp_path / "logs").mkdir()
    shutil.copy(logs / "broken.eval", tmp_path / "logs")
    environment = os.environ | {"PATH": f"{inspect_python.parent}:{os.environ['PATH']}"}
    said = run_command("sh", "-ec", commands, cwd=tmp_path, env=environment, expect=3).stdout
    assert "UNPROVEN" in said


@pytest.mark.corpus
def test_logs_of_older_versions_are_read(importer, logs, tmp_path):
    files = sorted((CORPUS / "corpus" / "inspect").iterdir())
    said = importer(*files, "-o", tmp_path)
    (lossy,) = (line for line in said.splitlines() if "; it " in line)
    assert "tool-call-error.json: 1 pack;" in lossy
    assert lossy.endswith("it has 1 of its 4 samples")
    assert "old-with-nan.json: 0 packs; the log holds no samples" in said
    assert_sealed_and_unproven(tmp_path, logs / "policy.yaml")
    stories = {file.stem: list(map(story, tmp_path.glob(f"{file.stem}.*"))) for file in files}
    assert stories["v0.3.42-deflate-steps"] == [["model", "end 0"]] * 4
    assert stories["v0.3.43-deflate-input"] == [["gave input", "model", "model", "end 0"]]
    assert stories["v0.3.208-zstd-retry"] == [["model", "model", "model", "end 0"]]
    assert stories["v0.3.135-deflate-docker-tools"][0].count("allowed host bash") == 5
    assert stories["v0.3.145-deflate-websearch"] == [["model provider", "end 0"]]
    assert len(stories["v0.3.58-tool-call-error"][0]) == 13
