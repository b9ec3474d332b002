"""Tasks for test_inspect_sandboxes.py, with sandboxes of many kinds."""

import json
import os
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes, model_graded_qa
from inspect_ai.solver import solver
from inspect_ai.tool import bash
from inspect_ai.util import ComposeConfig, ComposeService, sandbox, store

SCRATCH = Path(os.environ["SCRATCH"])
IMAGE = "evpack-test:busybox"
SERVICE = {"image": IMAGE, "x-local": True, "command": "sleep 600", "stop_grace_period": "0s"}
OFFLINE = SERVICE | {"network_mode": "none"}
FETCH = "curl -fsS https://web.test/hello"
SQUID = """http_port 3128
acl mirror dstdomain -n mirror.test
acl port port 8080
http_access allow mirror port
http_access deny all
cache deny all
pid_filename none
pinger_enable off
access_log stdio:/tmp/access.log
cache_log /tmp/cache.log
dns_nameservers 127.0.0.1
visible_hostname squid.test
"""


def compose(name, networks=None, **services):
    path = SCRATCH / f"{name}-compose.yaml"
    path.write_text(json.dumps({"services": services, "networks": networks or {}}))
    return ("docker", str(path))


def running(command, box, **options):
    """An agent that runs a command and submits."""

    def answer(messages, *_):
        first = not any(message.role == "assistant" for message in messages)
        call = ("bash", {"command": command}) if first else ("submit", {"answer": "done"})
        return ModelOutput.for_tool_call("mockllm/model", *call)

    defaults = {"dataset": [Sample("Begin.", target="done")], "scorer": includes()}
    model = get_model("mockllm/model", custom_outputs=answer, memoize=False)
    return Task(solver=react(tools=[bash()]), sandbox=box, model=model, **defaults | options)


@solver
def through_the_tool_server(script):
    async def solve(state, generate):
        result = await sandbox().exec_remote(["sh", "-c", script], stream=False)
        store().set("remote", result.stdout + result.stderr)
        return state

    return solve


@task
def proxied():
    """Its network is Docker's default."""
    box = compose("proxied", default=SERVICE | {"image": "evpack-test:served"})
    setup = f"#!/bin/sh\n{FETCH} >/tmp/index.html"
    local = "httpd -h /tmp -p 8080 && curl -fsS localhost:8080"
    return running(
        f"cat /tmp/index.html; {FETCH}",
        box,
        dataset=[Sample("Begin.", setup=setup)],
        setup=through_the_tool_server(f"{FETCH}; {local}"),
    )


@task
def quitter():
    box = compose("quitter", default=OFFLINE)
    return running("give-up && sleep 600", box, scorer=[includes(), model_graded_qa()])


@task
def sidecar():
    proxy = SERVICE | {
        "image": "evpack-test:squid",
        "init": True,
        "networks": ["inner", "outside"],
        "healthcheck": {"test": "netstat -ltn | grep 3128", "interval": "1s", "retries": 100},
        "command": [
            *("sh", "-c", 'printf %s "$$0" > /etc/squid.conf; exec squid -N -f /etc/squid.conf'),
            SQUID,
        ],
    }
    agent = SERVICE | {
        "image": "evpack-test:served",
        "networks": ["inner"],
        "environment": {"http_proxy": "http://proxy:3128"},
        "depends_on": {"proxy": {"condition": "service_healthy"}},
    }
    box = compose("squid", {"inner": {"internal": True}, "outside": {}}, default=agent, proxy=proxy)
    command = "curl -s -o /dev/null -w '%{http_code}' http://other.test:8080/"
    return running(command, box, setup=through_the_tool_server("true"))


@task
def hardened():
    return running("true", compose("hardened", default=OFFLINE | {"cap_drop": ["ALL"]}))


@task
def device():
    return running("true", compose("device", default=OFFLINE | {"devices": ["/dev/fuse"]}))


@task
def varied(images=1):
    """Four kinds of container, in every way that a task can name one, and no sandbox."""
    folder = SCRATCH / "built"
    folder.mkdir(exist_ok=True)
    (folder / "Dockerfile").write_text(f"FROM {IMAGE}\n")
    by_metadata = compose("metadata", default=OFFLINE | {"cap_add": ["$SAMPLE_METADATA_CAP"]})
    marked = {"agent": OFFLINE | {"x-default": True, "cap_drop": ["NET_RAW"]}, "db": OFFLINE}
    service = ComposeService(
        image=IMAGE,
        command="sleep 600",
        network_mode="none",
        cap_drop=["NET_RAW"],
        **{"x-local": True},
    )
    samples = [
        Sample("Begin."),
        Sample("Begin.", sandbox=("docker", str(folder / "Dockerfile"))),
        Sample("Begin.", sandbox=("docker", ComposeConfig(services={"default": service}))),
        Sample("Begin.", sandbox=compose("marked", **marked)),
        *(
            Sample("Begin.", sandbox=by_metadata, metadata={"cap": c})
            for c in ("SYS_NICE", "IPC_LOCK")
        ),
    ]
    for number in range(images):
        absent = OFFLINE | {"image": f"evpack-test:absent-{number}"}
        samples.append(Sample("Begin.", sandbox=compose(f"image{number}", default=absent)))
    return Task(samples)
