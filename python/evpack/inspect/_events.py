"""Pure functions from Inspect's objects to record bodies, for the hook and the log importer.

Only names and numbers pass: no prompt, argument, output, header or environment value. An event
knows a tool only by a name that anyone can choose, so nothing here ever says `sandbox`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from evpack._providers import features_in, searches_by_itself

if TYPE_CHECKING:
    from inspect_ai.event import Event, ModelEvent, ToolEvent
    from inspect_ai.log import EvalSpec
    from inspect_ai.model import GenerateConfig, ModelOutput, ModelUsage
    from inspect_ai.tool import ToolInfo

Body = dict[str, Any]
# A kind of record, and its body.
Record = tuple[str, Body]

# Stands for a name that the model made up, which is its output and may hold anything.
UNKNOWN_TOOL = "(unknown)"
# Stands for the code of a bridged agent that runs on the host.
BRIDGED_AGENT = "agent_bridge"
REACHES_ANY_NAME: Body = {"reaches": [{"hosts": ["**"]}]}
# What the hook cannot see.
BLIND_SPOTS = [
    "what a tool on the host does through native code, through files, through a worker that was "
    "started before its call, or after its sample has ended",
    "what the task's own Python, such as a solver or a scorer, does on the host",
]

_TOOL_TYPE = "__internal_tool_type__"
_MCP_PREFIX = "mcp_server_"
_SEARCHES_FROM_HOST = {"exa", "google", "tavily"}


def plan(spec: EvalSpec) -> Body:
    """The task and the model, with one sample's limits as the budget."""
    budget: Body = {}
    if spec.config.token_limit is not None:
        budget["tokens"] = spec.config.token_limit
    if seconds := spec.config.time_limit or spec.config.working_limit:
        budget["time"] = f"{seconds}s"
    task = {"name": spec.task} | ({"budget": budget} if budget else {})
    return {"task": task, "model": {"name": spec.model}}


def attempt(run_id: str, task: str, sample: str | int, epoch: int, number: int) -> Body:
    """A roster's entry. `number` starts at 1."""
    return {"run_id": run_id, "task": task, "sample": str(sample), "epoch": epoch, "number": number}


def host_tool(name: str) -> Body:
    return {"name": _without_url(name), "site": "host"}


def tool(info: ToolInfo) -> Body:
    """The provider's if its options say so, and otherwise the host's."""
    options = info.options or {}
    kind = options.get(_TOOL_TYPE)
    if kind == "web_search":
        on_host = not _SEARCHES_FROM_HOST.isdisjoint(options)
        return web_search(info.name) | ({"site": "host"} if on_host else {})
    if kind or (info.name.startswith(_MCP_PREFIX) and info.options is not None):
        return provider_tool(info.name)
    return host_tool(info.name)


def model_call(
    model: str, offered: Iterable[Body], config: GenerateConfig, model_args: Mapping[str, Any]
) -> Record:
    """`offered` gains what the provider runs without its being listed as a tool."""
    tools = list(offered)
    if searches_by_itself(model):
        tools.append(web_search("web_search"))
    # Some providers take one among the model's own arguments too.
    used = features_in(config.extra_body, model_args.get("extra_body"))
    tools += [provider_tool(f"extra_body.{key}") for key in used]
    return "model_call", {"model": model, "offered": tools}


def tool_call(called: Body, outcome: str) -> Record:
    return "tool_call", {"tool": called, "outcome": outcome}


def spend(usage: ModelUsage | None) -> Record:
    """For a request that may have cost something. Inspect's `input_tokens` omits cached ones."""
    tokens = 0
    if usage:
        cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
        # Some providers count reasoning only in the total.
        tokens = max(usage.total_tokens, usage.input_tokens + cached + usage.output_tokens)
    return "spend", {"tokens": tokens} if tokens > 0 else {"incomplete": True}


def provider_calls(output: ModelOutput) -> list[Record]:
    """The tools that the provider ran while it answered."""
    contents = [choice.message.content for choice in output.choices]
    parts = [part for content in contents if not isinstance(content, str) for part in content]
    calls = []
    for part in parts:
        if part.type != "tool_use":
            continue
        if part.tool_type == "web_search":
            called = web_search("web_search")
        elif part.tool_type == "mcp_call":
            called = provider_tool(_MCP_PREFIX + (part.context or ""))
        else:
            called = provider_tool(part.tool_type)
        calls.append(tool_call(called, "allowed"))
    return calls


def interventions(event: Event) -> list[Record]:
    """What a person did in this event. Inspect does not know their name."""
    what = None
    if event.event == "approval" and event.approver == "human":
        what = f"approval: {event.decision}"
    elif event.event == "review" and event.reviewer == "human":
        what = f"review: {event.decision}"
    elif event.event == "input":
        what = "gave input"
    elif event.event == "interrupt" and event.source == "user_cancel":
        what = "interrupted the agent"
    # Inspect also files a program's request to end the sample under `operator`.
    elif event.event == "sample_limit" and event.message.endswith("interrupted by operator"):
        what = "cancelled the sample"
    return [("intervention", {"who": "operator", "what": what})] if what else []


def records(event: Event) -> list[Record]:
    """All that one finished event of a log tells, in order."""
    if event.event == "model":
        call = model_call(event.model, map(tool, event.tools), event.config, {})
        return [call, *provider_calls(event.output), *_logged_spend(event)]
    if event.event == "tool":
        return [_logged_tool_call(event)]
    return interventions(event)


def _logged_spend(event: ModelEvent) -> list[Record]:
    return [] if event.cache == "read" else [spend(event.output.usage)]


def _logged_tool_call(event: ToolEvent) -> Record:
    error = event.error
    if error and error.type == "parsing" and error.message == f"Tool {event.function} not found":
        return tool_call(host_tool(UNKNOWN_TOOL), "blocked")
    # A tool can raise any kind of error after it has acted, so an error does not show a block.
    return tool_call(host_tool(event.function), "attempted" if error else "allowed")


def provider_tool(name: str) -> Body:
    return {"name": _without_url(name), "site": "provider"}


def web_search(name: str) -> Body:
    return provider_tool(name) | REACHES_ANY_NAME


def _without_url(name: str) -> str:
    """An MCP server with no name goes by its URL, of which only the host can hold no secret."""
    if "://" not in name:
        return name
    prefix = _MCP_PREFIX if name.startswith(_MCP_PREFIX) else ""
    try:
        return prefix + (urlsplit("//" + name.partition("://")[2]).hostname or UNKNOWN_TOOL)
    except ValueError:
        return prefix + UNKNOWN_TOOL
