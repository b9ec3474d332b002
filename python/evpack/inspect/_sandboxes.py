"""Starts and ends an attempt with its Docker sandbox, and notices any sandbox besides."""

from typing import Any
from weakref import WeakKeyDictionary

import anyio
from inspect_ai.log._samples import ActiveSample
from inspect_ai.tool._sandbox_tools_utils import sandbox as tool_server
from inspect_ai.util._sandbox import context
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment
from inspect_ai.util._sandbox.environment import SandboxEnvironment
from inspect_ai.util._sandbox.events import SandboxEnvironmentProxy
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

from evpack._compose import containers_of
from evpack._wrap import Original, Seam
from evpack.inspect._recorder import recorder
from evpack.inspect._retries import end_if_held

# By the sandbox rather than by the calling task, since Inspect's console runs commands there too.
_variables: WeakKeyDictionary[object, dict[str, str]] = WeakKeyDictionary()


def environments(sample: ActiveSample) -> list[object]:
    """The providers' own objects, which Inspect hides behind proxies."""
    return [getattr(proxy, "_sandbox", proxy) for proxy in sample.sandbox_environments.values()]


async def _sample_init(original: Original, arguments: dict[str, Any]) -> Any:
    await end_if_held()
    sample = recorder.recorded_sample()
    if attempt := recorder.current():
        attempt.gap("the sample started a second sandbox, which nobody watched")
    started = await original(**arguments)
    # A provider that is derived from Docker's may run its commands anywhere.
    if attempt or not sample or arguments["cls"] is not DockerSandboxEnvironment:
        return started
    attempt = recorder.add(sample)
    attempt.environments, attempt.containers_exist = list(started.values()), True
    try:
        # Inspect would run this in every service, which in a watched sidecar is a gap.
        for service in attempt.environments[1:]:
            await tool_server.resolve_root_access(service)
        agent: Any = attempt.environments[0]
        await attempt.start(await containers_of(agent._project.name, agent._service))
    except BaseException:
        with anyio.CancelScope(shield=True):
            task, config = arguments["task_name"], arguments["config"]
            await DockerSandboxEnvironment.sample_cleanup(task, config, started, False)
            await recorder.finish(sample.sample_uuid)
        await end_if_held()
        raise
    _variables.update(dict.fromkeys(attempt.environments, attempt.variables))
    return started


async def _sample_cleanup(original: Original, arguments: dict[str, Any]) -> None:
    attempt = recorder.current()
    if not attempt or attempt.environments != list(arguments["environments"].values()):
        await original(**arguments)
        return
    await attempt.end()
    await original(**arguments)
    attempt.containers_exist = arguments["interrupted"]


def _make_sandbox(original: Original, arguments: dict[str, Any]) -> None:
    attempt = recorder.current()
    if attempt and attempt.no_sandbox:
        attempt.gap("the sample, which had no sandbox, made one that nobody watched")
    original(**arguments)


async def _exec(original: Original, arguments: dict[str, Any]) -> Any:
    sandbox, attempt = arguments["self"], recorder.current()
    # One that has neither has no fence to be wrong about.
    is_fenced = attempt and (attempt.no_sandbox or attempt.environments)
    if attempt and is_fenced and getattr(sandbox, "_sandbox", sandbox) not in attempt.environments:
        attempt.gap("the sample ran a command in a sandbox that nobody watched")
    if variables := _variables.get(sandbox):
        arguments["env"] = variables | (arguments.get("env") or {})
    return await original(**arguments)


async def _place_tool_server(original: Original, arguments: dict[str, Any]) -> Any:
    """Keeps Inspect from looking for it in services, sidecars among them, where it put none."""
    attempt = recorder.current()
    detectors = [one.detector for one in arguments["injectables"]]
    sandboxes = context.sandbox_environments_context_var.get({})
    if (
        not attempt
        or not attempt.environments
        or detectors != [tool_server._sandbox_tools_installed]
    ):
        return await original(**arguments)
    first = next(iter(sandboxes), None)
    used = {
        name: one for name, one in sandboxes.items() if name == first or one._tools_user_resolved
    }
    token = context.sandbox_environments_context_var.set(used)
    try:
        return await original(**arguments)
    finally:
        context.sandbox_environments_context_var.reset(token)


SEAMS = [
    Seam(tool_server, "resolve_root_access", None),
    Seam(tool_server, "_sandbox_tools_installed", None),
    Seam(context, "_get_injection_target", _place_tool_server, ("injectables",)),
    Seam(SandboxEnvironment, "__init__", _make_sandbox),
    Seam(DockerSandboxEnvironment, "exec", _exec, ("env",)),
    Seam(LocalSandboxEnvironment, "exec", _exec),
    Seam(SandboxEnvironmentProxy, "exec", _exec),
    Seam(DockerSandboxEnvironment, "sample_init", _sample_init, ("task_name", "config")),
    Seam(
        DockerSandboxEnvironment, "sample_cleanup", _sample_cleanup, ("environments", "interrupted")
    ),
]
