"""What a model's provider may run for a request without its being listed as a tool."""

import re
from collections.abc import Mapping
from typing import Any

_SEARCHING_MODEL = re.compile(
    r"(^|/)(perplexity/|sonar($|-))|groq/compound|:online($|:)|-search-(preview|api)|deep-research"
)
# Keys of a request that switch on something of the provider's own.
_FEATURES = (
    "enable_search",
    "mcp_servers",
    "plugins",
    "search_parameters",
    "tools",
    "web_search_options",
)


def searches_by_itself(model: str) -> bool:
    return bool(_SEARCHING_MODEL.search(model))


def features_in(*parts: Mapping[str, Any] | None) -> list[str]:
    """Those that any part of a request asks for. An empty object asks for the defaults."""
    given = [part for part in parts if part]
    return [k for k in _FEATURES if any(part.get(k) not in (None, False, []) for part in given)]
