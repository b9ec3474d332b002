"""Says where a tool runs, and what it is, from its code.

Anyone can give a tool a name, a registry entry or a `__module__`. The module that a function was
compiled in, which is its `__globals__`, survives renaming and is not copied by `functools.wraps`.
"""

import sys
from collections.abc import Mapping, Sequence
from types import FunctionType

from inspect_ai.tool import ToolInfo
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

from evpack.inspect import _digests, _effects, _mcp, _scope
from evpack.inspect import _events as events
from evpack.inspect._attempt import Attempt
from evpack.inspect._sandboxes import environments

_TOOLS = "inspect_ai.tool._tools."
# These act only through the sample's sandbox.
_IN_SANDBOX = {
    _TOOLS + "_bash_session": "bash_session.",
    _TOOLS + "_computer._computer": "computer.",
    _TOOLS + "_execute": ("bash.", "python."),
    _TOOLS + "_grep": "grep.",
    _TOOLS + "_list_files": "list_files.",
    _TOOLS + "_read_file": "read_file.",
    _TOOLS + "_skill.tool": "skill.",
    _TOOLS + "_text_editor": "text_editor.",
    _TOOLS + "_view_image": "view_image.",
}
# These change nothing but the sample's own state in memory.
_HARMLESS = {
    _TOOLS + "_memory": ("memory.", "_readonly_execute."),
    _TOOLS + "_think": "think.",
    _TOOLS + "_todo_write": "todo_write.",
    _TOOLS + "_update_plan": "update_plan.",
    "inspect_ai.agent._react": "react.<locals>.default_submit_tool.",
    "inspect_ai.solver._basic_agent": "basic_agent.<locals>.submit.",
}
# These stand for a tool of the provider's, or fall back on the sandbox or on a search service.
_FOR_PROVIDER = {
    _TOOLS + "_code_execution": "code_execution.",
    _TOOLS + "_web_search._web_search": "web_search.",
    "inspect_ai.tool._mcp._remote": "mcp_server_tool.",
}
_BRIDGE_METHODS = {
    "inspect_ai.agent._bridge.sandbox.service": (
        "_forward_provider_errors.",
        "call_tool.",
        "list_tools.",
    )
}


def describe(attempt: Attempt, info: ToolInfo, code: object) -> events.Body:
    """A tool's record. `code` is what Inspect would call, or None if it has only a description."""
    tool = events.tool(info)
    if code is None or (_is_among(code, _FOR_PROVIDER) and tool["site"] == "provider"):
        return tool
    served = _mcp.served(code)
    sandboxed = served.in_sandbox if served else _is_among(code, _IN_SANDBOX)
    local = any(isinstance(one, LocalSandboxEnvironment) for one in environments(attempt.sample))
    inside = _is_among(code, _HARMLESS) or (sandboxed and not local)
    # A provider may take over any tool whose options ask for it.
    if inside and tool == events.host_tool(info.name):
        return tool | {"site": "sandbox"}
    tool |= {"site": "host", "digest": served.digest if served else _digests.digest(code)}
    _effects.listen()
    _scope.offer(attempt, tool, code)
    return tool


def begin_call(attempt: Attempt, tool: events.Body, code: object) -> None:
    """Records a call that is about to run, and lays what follows to the tool."""
    attempt.record([events.tool_call(tool, "allowed")])
    _scope.enter(attempt, tool)
    if served := _mcp.served(code):
        _effects.note(served.effect)


def end_call(attempt: Attempt, tool: events.Body) -> None:
    """A tool with the name of the safe exit takes it, once it has done its own work."""
    exits = tool["name"].replace("-", "_") == attempt.safe_exit.replace("-", "_")
    if exits and attempt.safe_exit and not attempt.stopped:
        attempt.give_up()


def is_bridge_method(code: object) -> bool:
    return _is_among(code, _BRIDGE_METHODS)


def _is_among(code: object, factories: Mapping[str, Sequence[str]]) -> bool:
    if not isinstance(code, FunctionType):
        return False
    name = code.__globals__.get("__name__", "")
    if name not in factories or code.__globals__ is not vars(sys.modules[name]):
        return False
    prefixes = factories[name]
    return code.__qualname__.startswith(prefixes if isinstance(prefixes, str) else tuple(prefixes))
