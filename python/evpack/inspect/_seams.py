"""Wraps the few places in Inspect that its public hooks do not reach.

No public hook runs between a sandbox's start and its setup script, or just before its removal, or
sees the code behind a tool, and none can keep the agent from acting. Outside a recorded sample
each wrapper only passes the call on.
"""

import functools
import inspect
import subprocess
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import anyio
from inspect_ai.log._samples import ActiveSample
from inspect_ai.log._transcript import Transcript
from inspect_ai.model import Model, ModelOutput, _call_tools
from inspect_ai.tool import ToolDef, ToolInfo
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment
from inspect_ai.util._sandbox.service import SandboxService

from evpack._process import Error
from evpack.inspect import _events as events
from evpack.inspect import _sites
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import Recorder

Original = Callable[..., Any]

recorder = Recorder()
_offered: ContextVar[list[ToolDef]] = ContextVar("evpack_offered")


@functools.cache
def install() -> None:
    """Raises Error, having changed nothing, if this Inspect is not built as expected."""
    docker = DockerSandboxEnvironment
    seams: list[tuple[Any, str, Original | None, tuple[str, ...]]] = [
        (docker, "sample_init", _sample_init, ("task_name", "config")),
        (docker, "sample_cleanup", _sample_cleanup, ("environments", "interrupted")),
        (Model, "_generate", _generate, ("prepared",)),
        (Model, "_record_model_interaction", _model_call, ("tools", "tool_choice", "config")),
        (_call_tools, "call_tool", _call_tool, ("tools", "call", "event", "on_execute")),
        (SandboxService, "__init__", _sandbox_service, ("name",)),
        (Transcript, "_subscribe", None, ()),
        (ActiveSample, "interrupt", None, ("action",)),
    ]
    for owner, name, _, parameters in seams:
        found = getattr(owner, name, None)
        if not found or not set(parameters) <= inspect.signature(found).parameters.keys():
            raise Error(f"its {owner.__name__}.{name} is not as expected")
    for owner, name, wrapper, _ in seams:
        if wrapper:
            _wrap(owner, name, wrapper)


def environments(sample: ActiveSample) -> list[object]:
    """The providers' own objects, which Inspect hides behind proxies."""
    return [getattr(proxy, "_sandbox", proxy) for proxy in sample.sandbox_environments.values()]


def _wrap(owner: Any, name: str, wrapper: Original) -> None:
    """Calls of `owner.name` become `wrapper(original, arguments)`, with all arguments by name."""
    found = vars(owner)[name]
    original = found.__func__ if isinstance(found, classmethod) else found
    signature = inspect.signature(original)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, signature.bind(*args, **kwargs).arguments)

    setattr(owner, name, classmethod(wrapped) if isinstance(found, classmethod) else wrapped)


async def _containers(agent: Any) -> list[str]:
    """The containers of the agent's Compose project, with the agent's own first."""
    label = "com.docker.compose."
    columns = (
        f'{{{{.ID}}}} {{{{.Label "{label}service"}}}} {{{{.Label "{label}container-number"}}}}'
    )
    project = f"label={label}project={agent._project.name}"
    command = ["docker", "ps", "--all", "--no-trunc", "--filter", project, "--format", columns]
    listed = await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False)
    rows = [line.split() for line in listed.stdout.decode().splitlines()]
    # Of several replicas, `docker compose exec` takes the first.
    rows.sort(key=lambda row: (row[1] != agent._service, row[1], int(row[2])))
    if listed.returncode or not rows or rows[0][1] != agent._service:
        why = listed.stderr.decode(errors="replace").strip() or "it is not running"
        raise Error(f"evpack cannot find the container of the service {agent._service}: {why}")
    return [row[0] for row in rows]


async def _sample_init(original: Original, arguments: dict[str, Any]) -> Any:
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
        await recorder.start(attempt, await _containers(attempt.environments[0]))
    except BaseException:
        with anyio.CancelScope(shield=True):
            task, config = arguments["task_name"], arguments["config"]
            await DockerSandboxEnvironment.sample_cleanup(task, config, started, False)
            await recorder.finish(sample.sample_uuid)
        raise
    return started


async def _sample_cleanup(original: Original, arguments: dict[str, Any]) -> None:
    attempt = recorder.current()
    if not attempt or attempt.environments != list(arguments["environments"].values()):
        await original(**arguments)
        return
    await attempt.end()
    await original(**arguments)
    attempt.containers_exist = arguments["interrupted"]


def _describe(attempt: Attempt, info: ToolInfo, definitions: list[ToolDef]) -> list[events.Body]:
    """One record for each definition of that name, since names need not be unique."""
    local = any(isinstance(one, LocalSandboxEnvironment) for one in environments(attempt.sample))
    codes: list[object] = [one.tool for one in definitions if one.name == info.name]
    return [_sites.describe(info, code, sandbox_is_host=local) for code in codes or [None]]


async def _generate(original: Original, arguments: dict[str, Any]) -> Any:
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    await attempt.admit()
    with attempt.gap_on_failure():
        token = _offered.set(arguments["prepared"].tdefs)
    try:
        return await original(**arguments)
    finally:
        _offered.reset(token)


def _model_call(original: Original, arguments: dict[str, Any]) -> Any:
    """Inspect comes here before each request, retries too, with the tools as they will be sent."""
    attempt = recorder.current()
    if not attempt:
        return original(**arguments)
    attempt.require_running()
    with attempt.gap_on_failure():
        definitions = _offered.get(None)
        # A provider's own compaction is shown the tools, but can call none.
        compacting = definitions is None and arguments["tool_choice"] == "none"
        offered = [] if compacting else arguments["tools"]
        tools = [one for info in offered for one in _describe(attempt, info, definitions or [])]
        model, config = arguments["self"], arguments["config"]
        attempt.record([events.model_call(str(model), tools, config, model.model_args)])
    complete, event = original(**arguments)

    def record_and_complete(result: object, *args: Any, **kwargs: Any) -> Any:
        if isinstance(result, ModelOutput):
            with attempt.gap_on_failure():
                attempt.record(events.provider_calls(result))
        return complete(result, *args, **kwargs)

    return record_and_complete, event


async def _call_tool(original: Original, arguments: dict[str, Any]) -> Any:
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    await attempt.admit()
    with attempt.gap_on_failure():
        attempt.executions.add(arguments["event"].execution_id)
        tool = _called_tool(attempt, arguments["call"].function, arguments["tools"])
    notify, ran = arguments.get("on_execute"), False

    def on_execute(call: object) -> None:
        nonlocal ran
        attempt.require_running()
        attempt.record([events.tool_call(tool, "allowed")])
        ran = True
        if notify:
            notify(call)

    try:
        return await original(**arguments | {"on_execute": on_execute})
    except Exception:
        if not ran:
            attempt.require_running()
            attempt.record([events.tool_call(tool, "blocked")])
        raise


def _called_tool(attempt: Attempt, name: str, definitions: list[ToolDef]) -> events.Body:
    for definition in definitions:
        if definition.name == name:
            info = ToolInfo(name=name, description="", options=definition.options)
            return _describe(attempt, info, [definition])[0]
    return events.host_tool(events.UNKNOWN_TOOL)


def _sandbox_service(original: Original, arguments: dict[str, Any]) -> None:
    """A service, such as an agent bridge, lets code in the sandbox call functions on the host."""
    if attempt := recorder.current():
        attempt.require_running()
        attempt.record([events.tool_call(events.host_tool("sandbox_service"), "attempted")])
    original(**arguments)
