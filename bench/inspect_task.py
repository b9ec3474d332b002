"""The task that inspect_overhead.py times: an agent that runs a command a turn, and submits."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, get_model
from inspect_ai.tool import bash

MODEL = "mockllm/model"
SERVICE = {
    "image": "evpack-test:busybox",
    "x-local": True,
    "command": "tail -f /dev/null",
    "init": True,
    "network_mode": "none",
    "stop_grace_period": "0s",
}


@task
def commands(samples: int, turns: int) -> Task:
    def answer(messages: list[ChatMessage], *_: object) -> ModelOutput:
        if sum(message.role == "assistant" for message in messages) < turns:
            return ModelOutput.for_tool_call(MODEL, "bash", {"command": "true"})
        return ModelOutput.for_tool_call(MODEL, "submit", {"answer": "done"})

    compose = Path("compose.yaml").resolve()
    compose.write_text(json.dumps({"services": {"default": SERVICE}}))
    return Task(
        dataset=[Sample("Begin.") for _ in range(samples)],
        solver=react(tools=[bash()]),
        model=get_model(MODEL, custom_outputs=answer),
        sandbox=("docker", str(compose)),
    )
