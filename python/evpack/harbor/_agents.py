"""What Harbor's agents do on the host. A class is known only as it is, not by its subclasses."""

from collections.abc import Mapping
from typing import Any

from harbor.agents.installed.base import BaseInstalledAgent
from harbor.agents.nop import NopAgent
from harbor.agents.oracle import OracleAgent

from evpack._providers import features_in, searches_by_itself
from evpack._watch import Run


def _name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def calls_from_host(agent: Any) -> bool:
    """Whether it calls its model through LiteLLM on the host, and acts only by commands."""
    return (_name(agent), _name(getattr(agent, "_llm", None))) == (
        "harbor.agents.terminus_2.terminus_2.Terminus2",
        "harbor.llms.lite_llm.LiteLLM",
    )


def is_followed(agent: Any) -> bool:
    """Whether all that it does is in its sandbox, or is a call that `record_request` sees."""
    installed = isinstance(agent, BaseInstalledAgent) and _name(agent).startswith("harbor.agents.")
    return installed or type(agent) in (OracleAgent, NopAgent) or calls_from_host(agent)


def record_request(run: Run, request: Mapping[str, Any]) -> None:
    """Terminus offers no tool of its own, so any in a request is for the provider to run."""
    model = str(request.get("model", ""))
    asked = features_in(request, request.get("extra_body"))
    offered: list[dict[str, Any]] = [{"name": key, "site": "provider"} for key in asked]
    if searches_by_itself(model):
        offered.append({"name": "web_search", "site": "provider", "reaches": [{"hosts": ["**"]}]})
    run.append("model_call", {"model": model, "offered": offered})


def record_answer(run: Run, answer: object) -> None:
    """`answer` is a response or an exception. A request that was turned away cost nothing."""
    if isinstance(answer, Exception) and getattr(answer, "status_code", 0) in (400, 401, 403, 429):
        run.spend(0)
    else:
        run.spend(getattr(getattr(answer, "usage", None), "total_tokens", None) or None)
