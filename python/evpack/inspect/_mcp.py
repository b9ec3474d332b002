"""What is known of a tool of an MCP server that Inspect itself talks to.

All such tools are one function of Inspect's, and the server's process or connection may be older
than the call. So both the digest and the effect come from how the server was set up.
"""

import json
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from evpack.inspect import _digests, _effects
from evpack.inspect import _events as events
from evpack.inspect import _sources as sources

_MODULE = "inspect_ai.tool._mcp._local"
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")


class Served(NamedTuple):
    in_sandbox: bool
    digest: str
    effect: events.Body


def served(code: object) -> Served | None:
    if not isinstance(code, FunctionType) or code.__globals__.get("__name__") != _MODULE:
        return None
    held = _closure(code)
    client = held["self"]._client
    setup = _closure(client)
    definition = held["mcp_tool"].model_dump(mode="json", by_alias=True)
    parts = [definition.get(key) for key in ("name", "description", "inputSchema")]
    effect = _effects.CONNECTION
    if "server_params" in setup:
        effect = _effects.PROCESS
        program = setup["server_params"]
        # Other arguments can hold secrets.
        words = [word for word in (program.command, *program.args) if word.endswith(_SCRIPTS)]
        parts += [_script(Path(program.cwd or "", word).absolute()) for word in words]
    elif "url" in setup:
        url = urlsplit(setup["url"])
        port = url.port or (443 if url.scheme == "https" else 80)
        effect = _effects.connection(url.hostname, port, "tcp")
    made_by = getattr(client, "__qualname__", "").partition(".")[0]
    digest = _digests.combine(made_by, json.dumps(parts, sort_keys=True))
    return Served(made_by == "create_server_sandbox", digest, effect)


def _closure(function: object) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return dict(zip(function.__code__.co_freevars, cells, strict=True))


def _script(path: Path) -> str:
    return sources.of_project(str(path), "") if path.suffix == ".py" else sources.of_file(str(path))
