"""Records each call of a model or a tool, and admits none after a stop."""

from contextvars import ContextVar
from typing import Any

from inspect_ai.model import Model, ModelOutput, _call_tools
from inspect_ai.tool import ToolDef, ToolInfo
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment
from inspect_ai.util._sandbox.service import SandboxService

from evpack.inspect import _events as events
from evpack.inspect import _sites
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import recorder
from evpack.inspect._sandboxes import environments
from evpack.inspect._wrap import Original, Seam

_offered: ContextVar[list[ToolDef]] = ContextVar("evpack_offered")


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


SEAMS = [
    Seam(Model, "_generate", _generate, ("prepared",)),
    Seam(Model, "_record_model_interaction", _model_call, ("tools", "tool_choice", "config")),
    Seam(_call_tools, "call_tool", _call_tool, ("tools", "call", "event", "on_execute")),
    Seam(SandboxService, "__init__", _sandbox_service, ("name",)),
]
