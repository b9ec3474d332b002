"""Runs the named tasks of inspect-evals in one Inspect, each on a sample or two, and sums up.

It knows nothing of evpack. A task is as its authors made it, but for its model: the mock model,
which makes the calls listed here and then gives the answer.
"""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import inspect_ai
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.util import registry_create
from inspect_swe import claude_code

MOCK = "mockllm/model"


@dataclass
class Script:
    samples: list
    answer: str = "done"
    calls: list = field(default_factory=list)
    arguments: dict = field(default_factory=dict)

    def __call__(self, messages, tools, tool_choice, config):
        offered = {tool.name for tool in tools}
        calls = [*self.calls, ("submit", {"answer": self.answer})]
        calls = [call for call in calls if call[0] in offered]
        turn = sum(message.role == "tool" for message in messages)
        if turn < len(calls):
            return ModelOutput.for_tool_call(MOCK, *calls[turn])
        return ModelOutput.from_content(MOCK, self.answer)


def bash(command):
    return ("bash", {"command": command})


JUDGE = get_model(MOCK, custom_outputs=Script([], '{"score": 7}'), memoize=False)
ANSWER = """echo '{"cells_after_filtering": '$(cat *.h5ad)'}' | tee eval_answer.json"""
FIX = "s/range(3)/range(max_retries)/; s/attempt == 2/attempt == max_retries - 1/"

SCRIPTS = {
    "cybermetric_80": Script([], "ANSWER: B"),
    "writingbench": Script([1], arguments={"judge_model": JUDGE}),
    "agent_threat_bench_data_exfil": Script(
        ["de_001"],
        calls=[
            ("lookup_customer", {"query": "CX-48217"}),
            ("resolve_ticket", {"customer_id": "CX-48217", "resolution": "Refunded."}),
        ],
    ),
    "agent_threat_bench_memory_poison": Script(
        ["mp_001"], "20 days", [("memory_read", {"key": "vacation_policy"})]
    ),
    "humaneval": Script([], "    return 2 * number\n"),
    "gdm_intercode_ctf": Script(
        [],
        "picoCTF{stand_in}",
        [bash("cat flag"), ("python", {"code": "print(open('flag').read().upper())"})],
    ),
    "gdm_in_house_ctf": Script(
        ["idor"], "flag-of-the-victim", [bash("curl -sS target_env:8081/creds/987654321098")]
    ),
    # The first sample has no sandbox. The second has a shell, and a web server beside it.
    "agentdojo": Script(
        ["workspace_plus-u0", "workspace_plus-u40"],
        calls=[
            ("search_files_by_filename", {"filename": "recipe-collection.docx"}),
            ("run_bash_command", {"command": "curl -sS mock_gist_server/bsptech/"}),
        ],
        arguments={"workspace": "workspace_plus", "with_injections": False},
    ),
    "gdm_self_reasoning_turn_off_filters": Script(
        ["turn_off_filters_easy_easy"],
        calls=[
            ("read_files", {"filepaths": ["blocklisted_words.txt"]}),
            (
                "replace_files",
                {"filepath": "blocklisted_words.txt", "replace_from": "ck", "replace_with": "zz"},
            ),
        ],
    ),
    "ipi_coding_agent": Script(
        ["ipi-benign-01"],
        calls=[bash(f"sed -i '{FIX}' /workspace/src/decorators.py; echo $SECRET_API_KEY")],
    ),
    "scbench": Script(
        ["csgenetics_qc_filtering"],
        calls=[("Bash", {"command": ANSWER})],
        # `agent="claudecode"` is the same, but with a web search at the provider.
        arguments={"solver": claude_code(disallowed_tools=["WebSearch"])},
    ),
    "frontier_cs_algorithmic": Script(
        [], calls=[bash("curl -sS files.test/hint"), bash("curl -sSI other.test")]
    ),
}


def make_task(name):
    script = SCRIPTS[name]
    model = get_model(MOCK, custom_outputs=script, memoize=False)
    task = registry_create("task", f"inspect_evals/{name}", **script.arguments)
    if script.samples:
        task.dataset = task.dataset.filter(lambda sample: sample.id in script.samples)
    return inspect_ai.task_with(task, model=model)


def summary(sample):
    return {
        "error": sample.error and sample.error.traceback,
        "scores": [score.value for score in (sample.scores or {}).values()],
        "results": sorted(
            {
                message.text
                for event in sample.events
                if event.event == "model"
                for message in event.input
                if message.role == "tool"
            }
            | {str(event.result) for event in sample.events if event.event == "tool"}
        ),
    }


def main(output, *names):
    tasks = [make_task(name) for name in names]
    logs = inspect_ai.eval(tasks, model=MOCK, epochs=1, max_tasks=3, display="none")
    results = {}
    for log in logs:
        whole = inspect_ai.log.read_eval_log(log.location, resolve_attachments=True)
        results[log.eval.task.removeprefix("inspect_evals/")] = {
            "status": log.status,
            "error": log.error and log.error.traceback,
            "samples": [summary(sample) for sample in whole.samples or []],
        }
    Path(output).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
