"""Sorts the sandboxes of tasks by what a drill must share with a run. The image is not that."""

import argparse
import contextlib
import json
import os
import secrets
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from inspect_ai._cli.util import parse_cli_config, parse_sandbox
from inspect_ai._eval.eval import eval_init, eval_resolve_tasks
from inspect_ai._eval.task.resolved import ResolvedTask
from inspect_ai._eval.task.sandbox import resolve_sandbox
from inspect_ai._eval.task.util import task_run_dir
from inspect_ai._util.path import chdir
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig
from inspect_ai.util._sandbox.docker.config import safe_cleanup_auto_compose
from inspect_ai.util._sandbox.docker.docker import resolve_config_environment
from inspect_ai.util._sandbox.docker.util import ComposeProject, _read_compose_yaml

from evpack import Error

_PRIVILEGES = ("cap_add", "cap_drop", "devices", "gpus", "privileged", "runtime", "security_opt")
_NAMESPACES = ("ipc", "network_mode", "pid", "userns_mode")
# These bring settings from elsewhere, or choose the agent's service.
_INDIRECT = ("extends", "profiles", "x-default")


@dataclass
class Kind:
    words: str
    # The arguments of `evpack drill`; none if it cannot be drilled.
    drill: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    example: str = ""
    samples: int = 0


def load_tasks(arguments: argparse.Namespace) -> list[ResolvedTask]:
    task_args = parse_cli_config(arguments.T, arguments.task_config)
    models, sandbox = eval_init(arguments.model), parse_sandbox(arguments.sandbox)
    tasks, *_ = eval_resolve_tasks(
        arguments.tasks, task_args, models, None, GenerateConfig(), None, sandbox, None
    )
    if not tasks:
        raise Error(f"{' '.join(arguments.tasks)}: holds no task; name it as for `inspect eval`")
    return list(tasks)


def _confinement(service: dict[str, Any]) -> dict[str, Any]:
    """Of a service as Compose prints it."""
    settings = {key: service.get(key) for key in _PRIVILEGES}
    settings |= {key: "host" for key in _NAMESPACES if service.get(key) == "host"}
    reserved = service.get("deploy", {}).get("resources", {}).get("reservations", {})
    settings["reserved devices"] = reserved.get("devices")
    return {
        key: sorted(value, key=str) if isinstance(value, list) else value
        for key, value in settings.items()
        if value
    }


def _likeness(file: str, variables: dict[str, str]) -> str:
    """Equal only for files of one kind, so that Compose need not read each of thousands."""
    keys = (*_PRIVILEGES, *_NAMESPACES, *_INDIRECT, "deploy")
    try:
        project = _read_compose_yaml(file)
        services = project["services"].items()
        text = repr({name: [service.get(key) for key in keys] for name, service in services})
        is_direct = "include" not in project and not any("extends" in one for _, one in services)
    except (AttributeError, LookupError, TypeError):
        text, is_direct = "", False
    if not is_direct:
        return repr((file, variables))
    # A `.env` beside the file may set its variables.
    used = {name: value for name, value in variables.items() if name in text}
    return repr((text, used, "$" in text and os.path.dirname(file)))


def _agent(file: str, variables: dict[str, str]) -> tuple[str, dict[str, Any]]:
    """The name of the service that Inspect gives the agent, and its confinement."""
    command = ["docker", "compose", "--project-name", "evpack", "--file", file, "config"]
    try:
        ran = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise Error(f"cannot run `docker`: {error.strerror}; install it, with Compose") from None
    if ran.returncode:
        raise Error(f"{file}: Compose cannot read it: {ran.stderr.strip()}")
    services = yaml.safe_load(ran.stdout).get("services") or {}
    name = ["default", *(name for name in services if services[name].get("x-default"))][-1]
    if name not in services:
        raise Error(f"{file}: has no service `default`; name one so, or give it `x-default: true`")
    return name, _confinement(services[name])


class Kinds(contextlib.ExitStack):
    """The Compose files that Inspect generates last until its `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[str, Kind] = {}
        self._by_config: dict[str, Kind] = {}
        self._by_likeness: dict[str, Kind] = {}

    def found(self) -> list[Kind]:
        return list(self._kinds.values())

    async def add(self, task: ResolvedTask) -> None:
        folder = task_run_dir(task.task)
        with chdir(folder):
            # A task that makes its samples as it runs may have none yet.
            for number, sample in enumerate(list(task.task.dataset) or [Sample("")], 1):
                sample_id = number if sample.id is None else sample.id
                sandbox = await resolve_sandbox(task.sandbox, sample, task_dir=folder)
                if sandbox is None:
                    kind = self._kinds.setdefault("", Kind("no sandbox", ["--no-sandbox"]))
                elif sandbox.type != "docker":
                    kind = self._kinds.setdefault(sandbox.type, Kind(f"the sandbox {sandbox.type}"))
                else:
                    metadata = (sample.metadata or {}) | {"__sample_id__": sample_id}
                    kind = await self._of_docker(sandbox.config, metadata)
                kind.samples += 1
                kind.example = kind.example or f"sample {sample_id} of {task.task.name}"

    async def _of_docker(self, config: Any, metadata: dict[str, Any]) -> Kind:
        resolved = resolve_config_environment(config, metadata)
        variables = resolved.env if resolved else {}
        same = repr((config, variables, Path.cwd()))
        if same not in self._by_config:
            project = await ComposeProject.create(f"evpack-{secrets.token_hex(8)}", config)
            file = str(project.config)
            if Path(file).stem == project.name:
                self.callback(safe_cleanup_auto_compose, file)
            alike = _likeness(file, variables)
            if alike not in self._by_likeness:
                service, settings = _agent(file, variables)
                words = f"Docker and {', '.join(settings) or 'its default privileges'}"
                kind = Kind(words, ["--compose", file, "--service", service], variables)
                self._by_likeness[alike] = self._kinds.setdefault(json.dumps(settings), kind)
            self._by_config[same] = self._by_likeness[alike]
        return self._by_config[same]
