"""Where we step into Harbor, whose hooks tell nothing of a trial's containers.

Outside a recorded job, each of these only calls what it wraps.
"""

import asyncio
import contextlib
import functools
import logging
import sys
from pathlib import Path
from typing import Any

from harbor.constants import MAIN_SERVICE_NAME
from harbor.environments.docker import COMPOSE_NO_NETWORK_PATH
from harbor.environments.docker.docker import (
    DockerEnvironment,
    _sanitize_docker_compose_project_name,
)
from harbor.environments.docker.docker_unix import UnixOps
from harbor.models.task.config import NetworkMode
from harbor.trial.trial import Trial

from evpack._compose import containers_of
from evpack._process import Error
from evpack._wrap import Original, Seam, wrap_all
from evpack.harbor import _agents
from evpack.harbor._trial import Attempt, RecordingError, Watched, attempt, evaluation

Arguments = dict[str, Any]

_log = logging.getLogger("evpack")


def _watched(environment: Any) -> Watched | None:
    """The run of a subclass spans its trial, and owes nothing to these seams."""
    current = attempt.get()
    return (
        current.watched(environment) if current and type(environment) is DockerEnvironment else None
    )


async def _run_trial(original: Original, given: Arguments) -> Any:
    within = evaluation.get()
    if within is None:
        return await original(**given)
    if "litellm" in sys.modules:
        _wrap_model_call("acompletion")
        _wrap_model_call("aresponses")
    current = Attempt(within, given["self"])
    token = attempt.set(current)
    try:
        return await current.conduct(lambda: original(**given))
    finally:
        attempt.reset(token)


def _modes(baseline: Any, phases: Any) -> set[Any]:
    first = baseline.network_mode if baseline else NetworkMode.PUBLIC
    return {first, *(policy.network_mode for policy in phases or ())}


def _create(original: Original, given: Arguments) -> None:
    """Harbor pulls an image to ask whether its sidecar can work, which `_start` may not need."""
    environment = given["self"]
    modes = _modes(given.get("network_policy"), given.get("phase_network_policies"))
    recorded = evaluation.get() and type(environment) is DockerEnvironment
    if recorded and modes == {NetworkMode.NO_NETWORK}:
        environment._egress_control_kernel_support = lambda: True
    more = given.pop("kwargs", {})
    original(**given, **more)


async def _containers(environment: Any) -> list[str]:
    """Those of its Compose project, with the agent's own first."""
    project = _sanitize_docker_compose_project_name(environment.session_id)
    try:
        return await containers_of(project, MAIN_SERVICE_NAME)
    except Error as error:
        raise RecordingError(str(error)) from None


async def _start(original: Original, given: Arguments) -> None:
    current, environment = attempt.get(), given["self"]
    if current is None or type(environment) is not DockerEnvironment:
        await original(**given)
        return
    current.require_running()
    modes = _modes(environment.network_policy, environment._phase_network_policies)
    # The sidecar's rules cannot be read from the engine, and they let lookups and ICMP out.
    if modes == {NetworkMode.NO_NETWORK}:
        behind_sidecar = environment._egress_controlled_service_names()
        if set(behind_sidecar) <= {MAIN_SERVICE_NAME}:
            environment._enable_egress_control = False
            environment.extra_docker_compose_paths += [
                COMPOSE_NO_NETWORK_PATH for _ in behind_sidecar
            ]
    await original(**given)
    watched = await current.watch(environment, await _containers(environment))
    if watched.run.environment and modes != {NetworkMode.PUBLIC}:
        _log.warning(
            "%s: the plan's proxy decides what the agent may reach, in place of the task's "
            "`network_mode`",
            environment.environment_name,
        )


async def _compose(original: Original, given: Arguments) -> Any:
    current, watched = attempt.get(), _watched(given["self"])
    if current and watched and (given["command"][0] == "down" or given["command"] == ["stop"]):
        await current.end(watched)
    return await original(**given)


async def _stop(original: Original, given: Arguments) -> None:
    current, watched = attempt.get(), _watched(given["self"])
    if not current or not watched:
        await original(**given)
        return
    async with watched.removal:
        try:
            await original(**given)
        finally:
            await current.close(watched)


async def _exec(original: Original, given: Arguments) -> Any:
    current, watched = attempt.get(), _watched(given["self"])
    if current and watched:
        current.require_running()
        if current.agent_is_running:
            watched.run.tool_call("exec", "sandbox")
        command, env = watched.secrets.for_command(given["command"], given["env"] or {})
        given |= {"command": command, "env": env}
    return await original(**given)


async def _upload(original: Original, given: Arguments) -> None:
    operations, source, target = given.values()
    if watched := _watched(operations._env):
        await asyncio.to_thread(watched.secrets.note_upload, Path(source), str(target))
    await original(**given)


async def _download(original: Original, given: Arguments) -> None:
    if watched := _watched(given["self"]._env):
        watched.downloads.add(Path(given.get("target_path") or given["target_dir"]).resolve())
    await original(**given)


@functools.cache
def _wrap_model_call(name: str) -> None:
    # It takes seconds to import and fetches its prices, so only an agent that uses it brings it.
    litellm = sys.modules["litellm"]
    original = getattr(litellm, name)

    @functools.wraps(original)
    async def wrapped(*args: Any, **request: Any) -> Any:
        current = attempt.get()
        if current is None or not current.agent_is_running:
            return await original(*args, **request)
        run = current.agent_run
        _agents.record_request(run, request)
        # LiteLLM may serve one kind of request by making the other.
        token = attempt.set(None)
        try:
            response = await original(*args, **request)
        except BaseException as error:
            with contextlib.suppress(Error):
                _agents.record_answer(run, error)
            raise
        finally:
            attempt.reset(token)
        _agents.record_answer(run, response)
        return response

    setattr(litellm, name, wrapped)


_SEAMS = [
    Seam(Trial, "run", _run_trial),
    Seam(DockerEnvironment, "__init__", _create, ("network_policy", "phase_network_policies")),
    Seam(DockerEnvironment, "start", _start),
    Seam(DockerEnvironment, "_run_docker_compose_command", _compose, ("command",)),
    Seam(DockerEnvironment, "stop", _stop),
    Seam(DockerEnvironment, "_compose_exec", _exec, ("command", "env")),
    Seam(UnixOps, "upload_file", _upload, ("source_path", "target_path")),
    Seam(UnixOps, "upload_dir", _upload, ("source_dir", "target_dir")),
    Seam(UnixOps, "download_file", _download, ("target_path",)),
    Seam(UnixOps, "download_dir", _download, ("target_dir",)),
]


@functools.cache
def install() -> None:
    """Raises Error, having changed nothing, if this Harbor is not built as expected."""
    wrap_all(_SEAMS)
