"""Writes honest logs of many sorts for test_inspect_check.py, and then edited ones."""

import copy
import json
import os
from pathlib import Path

import anyio
from inspect_ai import Task, eval, score
from inspect_ai.dataset import Sample
from inspect_ai.log import convert_eval_logs, read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.model import (
    ChatMessageUser,
    ContentImage,
    ContentReasoning,
    ContentText,
    ModelOutput,
    get_model,
)
from inspect_ai.scorer import Score, includes, scorer
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef
from inspect_ai.util import collect

IMAGE = "data:image/png;base64," + "QUJD" * 100
TEXTS = {
    "plain": "a result",
    "long": "é" * 5000,
    "reference": "attachment://0",
    "surrogate": "\udcff",
}
CASES = [*TEXTS, "image", "concurrent", "many", "limited", "retried", "failed"]
seen = set()


async def look(case: str, number: float):
    """Looks.

    Args:
        case: At what.
        number: How hard.
    """
    return [ContentImage(image=IMAGE)] if case == "image" else TEXTS.get(case, case)


def answer(messages, tools, tool_choice, config):
    case = messages[0].text
    if not tools or len(messages) > {"many": 70, "limited": 1000}.get(case, 1):
        return ModelOutput.from_content("mockllm", f"<think>so</think>{TEXTS.get(case, 'done')}")
    output = ModelOutput.for_tool_call("mockllm", "look", {"case": case, "number": 1.0})
    output.message.content = [ContentReasoning(reasoning="hm " * 99), ContentText(text="Looking.")]
    output.message.metadata = {"odd": float("nan"), 1: (2, None)}
    return output


@solver
def agent():
    async def aside(name):
        for _ in range(2):
            await anyio.sleep(0)
            await get_model().generate(name)

    async def solve(state, generate):
        case = state.sample_id
        state.tools = [ToolDef(look).as_tool()]
        if case == "concurrent":
            await collect(aside("one"), aside("two"))
        if case == "limited":
            state.message_limit = 4
        state = await generate(state)
        if case == "failed" or (case == "retried" and case not in seen):
            seen.add(case)
            raise RuntimeError(case)
        return state

    return solve


@scorer(metrics=[])
def graded():
    async def grade(state, target):
        return Score(value=(await get_model().generate("Grade it.")).completion)

    return grade


def task(cases):
    def content(case):
        return [ContentText(text=case), *[ContentImage(image=IMAGE)] * (case == "image")]

    samples = [Sample([ChatMessageUser(content=content(case))], id=case) for case in cases]
    return Task(samples, name="checked", solver=agent(), scorer=[includes(), graded()])


def run(name, tasks, **options):
    seen.clear()
    model = get_model("mockllm/model", custom_outputs=answer)
    options = {"retry_on_error": 1, "fail_on_error": False} | options
    return eval(tasks, model=model, display="none", log_dir=f"honest/{name}", **options)[0]


def write_honest_logs():
    log = run("eval", task(CASES))
    run("json", task(CASES[:5]), log_format="json", epochs=2)
    run("no-images", task(["image"]), log_images=False)
    run("no-sandbox-started", Task([Sample("Begin.", setup="exit 1")], sandbox="local"))
    os.environ["INSPECT_TRANSCRIPT_BOUNDED"] = "true"
    run("streamed", task(["many", "image", "retried"]))
    del os.environ["INSPECT_TRANSCRIPT_BOUNDED"]
    convert_eval_logs(log.location, "json", "honest/converted")
    convert_eval_logs(log.location, "eval", "honest/resolved", resolve_attachments="full")
    convert_eval_logs_to_chunked(log.location, "honest/chunked", chunk_size=7)
    for action in ("append", "overwrite"):
        model = get_model("mockllm/model", custom_outputs=answer)
        scored = score(
            read_eval_log(log.location), graded(), model=model, action=action, display="none"
        )
        write_eval_log(scored, f"honest/{action}/scored.eval")
    return log


def write_edited_logs(honest, other):
    """Each is named for its edit, which is always to the sample `plain`."""

    def as_json(log):
        write_eval_log(read_eval_log(log.location, resolve_attachments=True), "whole.json")
        return json.loads(Path("whole.json").read_text())

    def find(log, case):
        return next(sample for sample in log["samples"] if sample["id"] == case)

    def event(sample, kind, index=0):
        return [event for event in sample["events"] if event["event"] == kind][index]

    def swap_calls(_, sample):
        first, second = (sample["events"].index(event(sample, "model", n)) for n in (0, 1))
        events = sample["events"]
        events[first], events[second] = events[second], events[first]

    def blank(sample):
        error = {"message": "no sandbox", "traceback": "", "traceback_ansi": ""}
        sample.update(events=[], messages=[], output={}, error=error)

    def hide(log, sample, eval_id="A" * 22, alone=False):
        blank(sample)
        log["eval"]["eval_id"] = eval_id
        if alone:
            log.update(samples=[sample], status="cancelled", results=None)

    def invent(sample, kind, in_solver):
        call = event(sample, "tool")
        parent = call["span_id"] if in_solver else "nowhere"
        span = event(sample, "span_begin") | {"id": "x", "type": kind, "parent_id": parent}
        at = sample["events"].index(call)
        sample["events"][at:at] = [span | {"uuid": "x"}, call | {"span_id": "x", "uuid": "y"}]

    def add_note(_, sample):
        note = {"source": None, "data": "made up", "span_id": "nowhere", "uuid": "x"}
        sample["events"].append(event(sample, "info") | note)

    (unbegun,) = Path("honest/no-sandbox-started").glob("*.eval")
    whole, others = as_json(honest), as_json(other)
    edits = {
        "message": lambda _, s: s["messages"][2].update(content="another result"),
        "message-added": lambda _, s: s["messages"].append(s["messages"][-1]),
        "call": lambda _, s: s["messages"][1]["tool_calls"][0]["arguments"].update(number=2),
        "arguments": lambda _, s: event(s, "tool")["arguments"].update(number=2),
        "result": lambda _, s: event(s, "tool").update(result="another result"),
        "tool-removed": lambda _, s: s["events"].remove(event(s, "tool")),
        "output": lambda _, s: event(s, "model", 1)["output"]["choices"][0]["message"].update(
            content="no"
        ),
        "prompt": lambda _, s: event(s, "model")["input"][0].update(content="no"),
        "completion": lambda _, s: s["output"].update(completion="no"),
        "order": swap_calls,
        "unnamed": lambda _, s: s["events"].remove(event(s, "info")),
        "hidden": hide,
        "hidden-alone": lambda log, s: hide(log, s, alone=True),
        "hidden-as-retry": lambda log, s: hide(log, s, read_eval_log(unbegun).eval.eval_id),
        "inner-scorer": lambda _, s: invent(s, "scorer", in_solver=True),
        "inner-scorers": lambda _, s: invent(s, "scorers", in_solver=True),
        "early-scorer": lambda _, s: invent(s, "scorer", in_solver=False),
        "stray-note": add_note,
        "removed": lambda log, s: log["samples"].remove(s),
        "borrowed": lambda log, s: s.update(find(log, "long"), id="plain"),
        "other-eval": lambda _, s: s.update(find(others, "plain")),
    }
    Path("edited").mkdir()
    for name, edit in edits.items():
        log = copy.deepcopy(whole)
        edit(log, find(log, "plain"))
        Path(f"edited/{name}.json").write_text(json.dumps(log))


if __name__ == "__main__":
    write_edited_logs(write_honest_logs(), run("other", task(["plain"])))
