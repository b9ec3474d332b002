"""Agents that Inspect does not run itself, and services that the host offers to a sandbox.

A bridge's service only passes on model calls, which are recorded like any other, and runs the tools
that it was given. It refuses media that is not inline, and the provider's tools and remote MCP
servers unless they were granted; what was granted is recorded as offered.
"""

import contextlib
import re
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from inspect_ai.agent._bridge import util
from inspect_ai.agent._bridge.sandbox import bridge as sandbox_bridge
from inspect_ai.agent._bridge.sandbox import host_tool
from inspect_ai.model._call_tools import get_tools_info
from inspect_ai.tool import ToolDef, ToolInfo
from inspect_ai.util._sandbox.service import SandboxService

from evpack._wrap import Original, Seam
from evpack.inspect import _digests, _effects, _scope, _sites
from evpack.inspect import _events as events
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import recorder

# The agent chooses the names of its tools, and could write anything in them.
_PLAIN_NAME = re.compile(r"[\w.:/@+-]{1,128}", re.ASCII)
_MOST_NAMES = 500


class _Service(NamedTuple):
    """What a sandbox's bridge was set up with."""

    site: str
    granted: list[events.Body]


class Request(NamedTuple):
    """A bridged agent's request for a model call."""

    attempt: Attempt
    # Where the agent runs its tools.
    site: str
    declared: set[str]
    # What else the bridge lets it use.
    granted: list[events.Body]

    def name(self, chosen: str) -> str:
        known = _names.setdefault(self.attempt, set())
        if len(known) < _MOST_NAMES and _PLAIN_NAME.fullmatch(chosen):
            known.add(chosen)
        return chosen if chosen in known else events.UNKNOWN_TOOL

    def tool(self, info: ToolInfo) -> events.Body:
        tool = events.tool(info)
        site = self.site if tool == events.host_tool(info.name) else tool["site"]
        return tool | {"name": self.name(tool["name"]), "site": site}


request: ContextVar[Request | None] = ContextVar("evpack_bridged_request", default=None)
_services: weakref.WeakKeyDictionary[object, _Service] = weakref.WeakKeyDictionary()
_names: weakref.WeakKeyDictionary[Attempt, set[str]] = weakref.WeakKeyDictionary()


async def _run_model_service(original: Original, arguments: dict[str, Any]) -> Any:
    if attempt := recorder.current():
        with attempt.gap_on_failure():
            sandbox = getattr(arguments["sandbox"], "_sandbox", arguments["sandbox"])
            site = "sandbox" if sandbox in attempt.environments else "host"
            granted = []
            if arguments["web_search"]:
                granted.append(events.web_search("web_search"))
            if arguments["code_execution"]:
                granted.append(events.provider_tool("code_execution"))
            _services[arguments["bridge"]] = _Service(site, granted)
    return await original(**arguments)


def _granted(attempt: Attempt, bridge: Any, service: _Service) -> Iterator[events.Body]:
    yield from service.granted
    if service.site == "host":
        yield events.host_tool(events.BRIDGED_AGENT)
    if bridge.allow_remote_mcp:
        yield events.provider_tool("client_mcp_servers") | events.REACHES_ANY_NAME
    if bridge.allow_remote_media:
        yield events.host_tool("remote_media") | events.REACHES_ANY_NAME
    for tools in bridge.bridged_tools.values():
        yield from (_bridged_tool(attempt, name, code) for name, code in tools.items())


def _bridged_tool(attempt: Attempt, name: str, code: Any) -> events.Body:
    info = ToolInfo(name=name, description="", options=ToolDef(code).options)
    return _sites.describe(attempt, info, code)


async def _generate(original: Original, arguments: dict[str, Any]) -> Any:
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    with attempt.gap_on_failure():
        declared = {info.name for info in get_tools_info(arguments["tools"])}
        if service := _services.get(bridge := arguments["bridge"]):
            asked = Request(attempt, service.site, declared, [*_granted(attempt, bridge, service)])
        else:
            _effects.listen()
            asked = Request(attempt, "host", declared, [events.host_tool(events.BRIDGED_AGENT)])
    token = request.set(asked)
    try:
        with _scope.apart():
            result = await original(**arguments)
    finally:
        request.reset(token)
    # The agent is handed no call after a stop, or after the safe exit.
    await attempt.admit()
    with attempt.gap_on_failure():
        for choice in result[0].choices:
            for call in choice.message.tool_calls or ():
                name = asked.name(call.function if call.function in declared else "")
                tool = {"name": name, "site": asked.site}
                attempt.record([events.tool_call(tool, "attempted")])
                _sites.end_call(attempt, tool)
    await attempt.admit()
    return result


async def _execute_granted(original: Original, arguments: dict[str, Any]) -> Any:
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    await attempt.admit()
    with _scope.apart(), attempt.work.busy("a tool"):
        with attempt.gap_on_failure():
            tool = _bridged_tool(attempt, arguments["tool"], arguments["tool_fn"])
            _sites.begin_call(attempt, tool, arguments["tool_fn"])
        try:
            return await original(**arguments)
        finally:
            _sites.end_call(attempt, tool)


def _service_tool(service: Any) -> events.Body | None:
    """None for a bridge's own service."""
    methods = service._methods
    if methods and all(map(_sites.is_bridge_method, methods.values())):
        return None
    parts = sorted(f"{name} {_digests.digest(method)}" for name, method in methods.items())
    return events.host_tool("sandbox_service") | {"digest": _digests.combine(*parts)}


async def _serve(original: Original, arguments: dict[str, Any]) -> Any:
    """As a service starts, and for each request, by which the sandbox calls the host."""
    attempt = recorder.current()
    if not attempt:
        return await original(**arguments)
    await attempt.admit()
    with _scope.apart(), contextlib.ExitStack() as stack:
        with attempt.gap_on_failure():
            if tool := _service_tool(arguments["self"]):
                attempt.record([events.tool_call(tool, "attempted")])
                _effects.listen()
                _scope.enter(attempt, tool)
                stack.enter_context(attempt.work.busy("a tool"))
        return await original(**arguments)


_GRANTS = ("sandbox", "bridge", "web_search", "code_execution")
SEAMS = [
    Seam(sandbox_bridge, "run_model_service", _run_model_service, _GRANTS),
    Seam(util, "_bridge_generate_impl", _generate, ("bridge", "tools")),
    Seam(host_tool, "_execute_granted", _execute_granted, ("tool", "tool_fn")),
    Seam(SandboxService, "start", _serve),
    Seam(SandboxService, "_handle_request", _serve),
]
