"""The tasks that inspect_overhead.py times: an agent that calls a tool a turn, and submits."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, Model, ModelOutput, get_model
from inspect_ai.tool import bash, think

MODEL = "mockllm/model"
SERVICE = {
    "image": "evpack-test:busybox",
    "x-local": True,
    "command": "tail -f /dev/null",
    "init": True,
    "network_mode": "none",
    "stop_grace_period": "0s",
}


def scripted(turns: int, tool: str, arguments: dict[str, str]) -> Model:
    def answer(messages: list[ChatMessage], *_: object) -> ModelOutput:
        if sum(message.role == "assistant" for message in messages) < turns:
            return ModelOutput.for_tool_call(MODEL, tool, arguments)
        return ModelOutput.for_tool_call(MODEL, "submit", {"answer": "done"})

    return get_model(MODEL, custom_outputs=answer)


@task
def docker(samples: int, turns: int) -> Task:
    compose = Path("compose.yaml").resolve()
    compose.write_text(json.dumps({"services": {"default": SERVICE}}))
    return Task(
        dataset=[Sample("Begin.") for _ in range(samples)],
        solver=react(tools=[bash()]),
        model=scripted(turns, "bash", {"command": "true"}),
        sandbox=("docker", str(compose)),
    )


@task
def no_sandbox(samples: int, turns: int) -> Task:
    return Task(
        dataset=[Sample("Begin.") for _ in range(samples)],
        solver=react(tools=[think()]),
        model=scripted(turns, "think", {"thought": "Go on."}),
    )
