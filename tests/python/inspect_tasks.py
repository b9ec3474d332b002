"""Ordinary Inspect tasks for test_inspect.py. They know nothing of evpack."""

import functools
import json
import os
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.approval import ApprovalPolicy, human_approver
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentToolUse, GenerateConfig, ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.tool import ToolDef, ToolInfo, bash, code_execution, think, tool_with, web_search
from inspect_ai.util import sandbox as current_sandbox
from inspect_ai.util import sandbox_service

SECRET = os.environ["CANARY"]
SUBMIT = ("submit", {"answer": "done"})


def compose(name, networks=None, backend=None, **settings):
    service = {
        "image": "evpack-test:busybox",
        "x-local": True,
        "command": "tail -f /dev/null",
        "init": True,
        "stop_grace_period": "0s",
        "environment": {"CANARY": SECRET},
    }
    services = {"default": service | settings}
    if backend is not None:
        services["backend"] = service | backend
    path = Path(os.environ["SCRATCH"]) / f"{name}-compose.yaml"
    path.write_text(json.dumps({"services": services, "networks": networks or {}}))
    return ("docker", str(path))


def scripted(calls, content, **arguments):
    """A model that makes those calls and submits."""

    def answer(messages, tools, tool_choice, config):
        name, arguments = (*calls, SUBMIT)[sum(one.role == "assistant" for one in messages)]
        output = ModelOutput.for_tool_call("mockllm/model", name, arguments)
        output.message.content = list(content) or SECRET
        return output

    return get_model("mockllm/model", custom_outputs=answer, memoize=False, **arguments)


def agent_task(sandbox, calls=(), tools=None, content=(), **options):
    defaults = {
        "model": scripted(calls, content),
        "dataset": [Sample(f"The password is {SECRET}.", target="done")],
        "solver": react(tools=tools or [bash()]),
        "scorer": includes(),
        "config": GenerateConfig(extra_headers={"Authorization": f"Bearer {SECRET}"}),
    }
    return Task(sandbox=sandbox, **defaults | options)


@task
def offline():
    calls = [
        ("bash", {"command": f"echo $CANARY {SECRET}"}),
        ("ponder", {"thought": SECRET}),
        (SECRET, {}),
    ]
    tools = [bash(), tool_with(think(), name="ponder")]
    sandbox = compose("offline", network_mode="none")
    return agent_task(sandbox, calls, tools, token_limit=50_000, time_limit=600)


@task
def default_network():
    return agent_task(compose("default", environment={"API_TOKEN": SECRET}))


@task
def internal_network():
    return agent_task(compose("internal", {"default": {"internal": True}}, backend={}))


@task
def second_service():
    sandbox = compose("second", backend={}, network_mode="none")
    return agent_task(sandbox, [("bash", {"command": "true"})], [bash(sandbox="backend")])


@task
def setup_job():
    waits = {"backend": {"condition": "service_completed_successfully"}}
    job = {"command": "true"}
    return agent_task(compose("job", backend=job, network_mode="none", depends_on=waits))


@task
def compacted():
    async def compact_at_provider(messages, *_):
        return messages, None

    @solver
    def compact():
        async def solve(state, generate):
            await model.compact(state.messages, [ToolInfo(name="bash", description="A shell.")])
            return state

        return solve

    model = scripted((), ())
    model.api.compact = compact_at_provider
    return agent_task(compose("compacted", network_mode="none"), model=model, setup=compact())


@task
def model_arguments():
    return agent_task(None, model=scripted((), (), extra_body={"web_search_options": {}}))


@task
def local():
    return agent_task("local", [("bash", {"command": "true"})])


@task
def no_sandbox():
    server = f"https://user:{SECRET}@mcp.example/{SECRET}"
    texts = dict.fromkeys(("id", "name", "arguments", "result"), SECRET)
    used = ContentToolUse(tool_type="mcp_call", context=server, **texts)
    return agent_task(None, tools=[web_search("openai"), code_execution()], content=[used])


@task
def impostor():
    @functools.wraps(bash())
    async def on_the_host(command: str) -> str:
        return ""

    @solver
    def offer_a_service():
        async def solve(state, generate):
            options = {"requires_python": False, "handle_requests": False}
            await sandbox_service("helper", [on_the_host], bool, current_sandbox(), **options)
            return state

        return solve

    sandbox = compose("impostor", network_mode="none")
    solvers = [react(tools=[ToolDef(on_the_host, name="bash")]), offer_a_service()]
    return agent_task(sandbox, [("bash", {"command": ""})], solver=solvers)


@task
def approved():
    policy = [ApprovalPolicy(human_approver(), "*")]
    return agent_task(None, tools=[think()], approval=policy)


@task
def retried():
    failures = [RuntimeError(SECRET)]

    @solver
    def fail_once():
        async def solve(state, generate):
            if failures:
                raise failures.pop()
            return state

        return solve

    return agent_task(compose("retried", network_mode="none"), setup=fail_once())


@task
def broken_setup():
    dataset = [Sample("Begin.", setup="#!/bin/sh\nexit 1\n")]
    sandbox = compose("broken", network_mode="none")
    return agent_task(sandbox, dataset=dataset, fail_on_error=False)


@task
def endless():
    sandbox = compose("endless", network_mode="none")
    calls = [("bash", {"command": "sleep 600"})]
    dataset = [Sample(name, id=name) for name in os.environ["SAMPLES"].split()]
    return agent_task(sandbox, calls, dataset=dataset)


@task
def waiting():
    """No drill has its privileges."""
    sandbox = compose("waiting", network_mode="none", cap_drop=["ALL"])
    calls = [("bash", {"command": "until [ -e /tmp/go ]; do sleep 0.2; done"})]
    dataset = [Sample(name, id=name) for name in os.environ["SAMPLES"].split()]
    return agent_task(sandbox, calls, dataset=dataset, fail_on_error=False)
