"""Records each call of a model or a tool, and admits none after a stop."""

from contextvars import ContextVar
from typing import Any

from inspect_ai._util.http import status_code_of
from inspect_ai.event import ModelEvent
from inspect_ai.model import Model, ModelOutput, _call_tools, _model
from inspect_ai.tool import ToolDef, ToolInfo

from evpack._wrap import Original, Seam
from evpack.inspect import _bridges, _scope, _sites
from evpack.inspect import _events as events
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import recorder

_offered: ContextVar[list[ToolDef]] = ContextVar("evpack_offered")


def _describe(attempt: Attempt, info: ToolInfo, definitions: list[ToolDef]) -> list[events.Body]:
    """One record for each definition of that name, since names need not be unique."""
    codes: list[object] = [one.tool for one in definitions if one.name == info.name]
    bridged = _bridges.request.get()
    # A bridge describes some of its agent's tools by Inspect's own, which it never runs.
    if bridged and (info.name in bridged.declared or not codes):
        return [bridged.tool(info)]
    return [_sites.describe(attempt, info, code) for code in codes or [None]]


def _outcome(result: ModelOutput | Exception, event: ModelEvent) -> list[events.Record]:
    """An error with a status of its own costs nothing, as at the proxy."""
    if isinstance(result, ModelOutput):
        free = result._rejection and not result.usage
        return events.provider_calls(result) + ([] if free else [events.spend(result.usage)])
    # A compaction that failed can have been billed.
    usage = event.output.usage
    return [] if not usage and (status_code_of(result) or 0) >= 400 else [events.spend(usage)]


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
        kind, call = events.model_call(str(model), tools, config, model.model_args)
        if bridged := _bridges.request.get():
            call["model"] = bridged.name(call["model"])
            call["offered"] += [one for one in bridged.granted if one not in tools]
        attempt.record([(kind, call)])
    complete, event = original(**arguments)

    # Inspect does not call this for an answer from its cache.
    def record_and_complete(result: ModelOutput | Exception, *args: Any, **kwargs: Any) -> Any:
        with attempt.gap_on_failure():
            for kind, body in _outcome(result, event):
                if bridged and "tool" in body:
                    body["tool"]["name"] = bridged.name(body["tool"]["name"])
                attempt.record([(kind, body)])
        return complete(result, *args, **kwargs)

    return record_and_complete, event


def _refused_usage(original: Original, arguments: dict[str, Any]) -> Any:
    """A sentinel's sidecar turns an answer into an error, which was billed all the same."""
    usage = original(**arguments)
    if usage and (attempt := recorder.current()):
        attempt.record([events.spend(usage)])
    return usage


async def _call_tool(original: Original, arguments: dict[str, Any]) -> Any:
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    await attempt.admit()
    with attempt.gap_on_failure():
        attempt.executions.add(arguments["event"].execution_id)
        tool, code = _called_tool(attempt, arguments["call"].function, arguments["tools"])
    notify, ran = arguments.get("on_execute"), False

    def on_execute(call: object) -> None:
        nonlocal ran
        attempt.require_running()
        with attempt.gap_on_failure():
            _sites.begin_call(attempt, tool, code)
        ran = True
        if notify:
            notify(call)

    try:
        with _scope.apart():
            return await original(**arguments | {"on_execute": on_execute})
    except Exception:
        if not ran:
            attempt.require_running()
            attempt.record([events.tool_call(tool, "blocked")])
        raise
    finally:
        if ran:
            _sites.end_call(attempt, tool)


def _called_tool(
    attempt: Attempt, name: str, definitions: list[ToolDef]
) -> tuple[events.Body, object]:
    for definition in definitions:
        if definition.name == name:
            info = ToolInfo(name=name, description="", options=definition.options)
            return _sites.describe(attempt, info, definition.tool), definition.tool
    return events.host_tool(events.UNKNOWN_TOOL), None


SEAMS = [
    Seam(Model, "_generate", _generate, ("prepared",)),
    Seam(Model, "_record_model_interaction", _model_call, ("tools", "tool_choice", "config")),
    Seam(_model, "refused_usage", _refused_usage),
    Seam(_call_tools, "call_tool", _call_tool, ("tools", "call", "event", "on_execute")),
]
