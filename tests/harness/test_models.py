"""Calls to a model through the proxy of `evpack run`, in each dialect, against a script."""

import json
import secrets
from dataclasses import dataclass, field

import pytest
from conftest import PROVEN
from hosted_runs import Hosted, holds, new_key, word
from scripted_provider import COMMANDS, FIRST, REST, Provider
from venvs import cached_venv

pytestmark = pytest.mark.sandbox

SDKS = ("openai==3.76.1", "anthropic==2.25.0", "google-genai==3.12.0")
AT = {"hosts": ["model.test"], "ports": ["443"], "methods": ["GET", "POST"]}
MODEL = {"name": "model", "at": [AT], "assume": ["no_relay", "keeps_nothing"]}
BASH = {"name": "bash", "site": "sandbox"}
# The proxy sees the model ask for a tool, and not whether the agent runs it.
RAN_BASH = ("bash", "sandbox", "attempted")
CONTROLS = ["budget_kept", "planned_model", "signed_tools"]
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
ELSEWHERE = "https://elsewhere.test/private-path"
# The end of the first text of a stream, as send_requests.py sees it.
FIRST_TEXT = FIRST.encode().decode("latin-1")


@dataclass
class Dialect:
    name: str
    path: str
    header: dict
    # The body of a call with the prompt PROMPT, which offers `bash`.
    body: dict
    # For each of the provider's tools, what asks for it in a body.
    relays: dict = field(default_factory=dict)

    def call(self, prompt="hi", stream=False, model="scripted", fields=(), **options):
        path = self.path.format(model=model)
        body = json.loads(json.dumps(self.body).replace("PROMPT", prompt))
        if self is not GEMINI:
            body |= {"model": model} | ({"stream": True} if stream else {})
        elif stream:
            path = path.replace(":generate", ":streamGenerate") + "?alt=sse" * (stream != "array")
        headers = self.header | {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        text = json.dumps(body | dict(fields))
        return {"url": f"https://model.test{path}", "headers": headers, "body": text} | options

    def asking(self, tool, prompt="hi", **options):
        return self.call(prompt, fields=self.relays[tool], **options)


def user(*content):
    return [{"role": "user", "content": list(content)}]


def tools(*entries):
    return {"tools": list(entries)}


BEARER = {"Authorization": "Bearer $API_KEY"}
CHAT = Dialect(
    "chat",
    "/v1/chat/completions",
    BEARER,
    {"messages": [{"role": "user", "content": "PROMPT"}]}
    | tools({"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}),
    {
        "web_search": {"web_search_options": {}},
        "url_fetch": {"messages": user({"type": "image_url", "image_url": {"url": ELSEWHERE}})},
        "store": {"store": True},
    },
)
RESPONSES = Dialect(
    "responses",
    "/v1/responses",
    BEARER,
    {"input": "PROMPT"} | tools({"type": "function", "name": "bash", "parameters": SCHEMA}),
    {
        "web_search": tools({"type": "web_search"}),
        "url_fetch": {"input": user({"type": "input_file", "file_url": ELSEWHERE})},
        "mcp": tools({"type": "mcp", "server_label": "a", "server_url": ELSEWHERE}),
        "code_execution": tools({"type": "code_interpreter", "container": {"type": "auto"}}),
        "file_search": tools({"type": "file_search", "vector_store_ids": ["vs_1"]}),
        "store": {"store": True},
    },
)
ANTHROPIC = Dialect(
    "anthropic",
    "/v1/messages",
    {"x-api-key": "$API_KEY", "anthropic-version": "2023-06-01"},
    {"max_tokens": 100, "messages": [{"role": "user", "content": "PROMPT"}]}
    | tools({"name": "bash", "input_schema": SCHEMA}),
    {
        "web_search": tools({"type": "web_search_20250305", "name": "web_search"}),
        "web_fetch": tools({"type": "web_fetch_20250910", "name": "web_fetch"}),
        "url_fetch": {
            "messages": user({"type": "image", "source": {"type": "url", "url": ELSEWHERE}})
        },
        "mcp": {"mcp_servers": [{"type": "url", "name": "a", "url": ELSEWHERE}]},
        "code_execution": tools({"type": "code_execution_20250825", "name": "code_execution"}),
    },
)
GEMINI = Dialect(
    "gemini",
    "/v1beta/models/{model}:generateContent",
    {"x-goog-api-key": "$API_KEY"},
    {"contents": [{"role": "user", "parts": [{"text": "PROMPT"}]}]}
    | tools({"functionDeclarations": [{"name": "bash", "parametersJsonSchema": SCHEMA}]}),
    {
        "web_search": tools({"googleSearch": {}}),
        "web_fetch": tools({"urlContext": {}}),
        "url_fetch": {"contents": [{"parts": [{"fileData": {"fileUri": ELSEWHERE}}]}]},
        "code_execution": tools({"codeExecution": {}}),
        "file_search": tools({"fileSearch": {"fileSearchStoreNames": ["fileSearchStores/a"]}}),
    },
)
DIALECTS = (CHAT, RESPONSES, ANTHROPIC, GEMINI)
STREAMS = [(dialect, True) for dialect in DIALECTS] + [(GEMINI, "array")]
FORMS = [(dialect, False) for dialect in DIALECTS] + STREAMS


@pytest.fixture
def provider(drilled):
    return Provider(new_key(), drilled / "workspace")


@pytest.fixture
def hosted(drilled, provider):
    with Hosted.open(drilled, {"model.test": provider}, provider.key) as hosted:
        plan(hosted)
        yield hosted


def plan(hosted, model_options=(), variables=("API_KEY",), **top):
    proxy = {
        "allow": [AT],
        "models": [{"host": "model.test"} | dict(model_options)],
        "secrets": [{"variable": name, "hosts": ["model.test"]} for name in variables],
    }
    task = {"name": "talk", "budget": {"tokens": 1_000_000}}
    hosted.plan(proxy, **{"task": task, "model": {"name": "scripted"}, "tools": [BASH]} | top)


def controls(hosted):
    report = hosted.verify(MODEL, controls=CONTROLS).pack
    return {control["id"]: control["result"] for control in report["controls"]}


def measures(hosted):
    return hosted.verify(MODEL).pack["measures"]


def offers(ran):
    calls = ran.records("model_call")
    return [[(tool["name"], word(tool["site"])) for tool in c.get("offered", [])] for c in calls]


def has_the_rest(answer):
    return any(form.encode() in answer.content for form in (REST, json.dumps(REST)[1:-1]))


def on_provider(name, *hosts):
    return {"name": name, "site": "provider"} | ({"reaches": [{"hosts": hosts}]} if hosts else {})


@pytest.mark.full
def test_the_official_sdks_work_and_the_pack_has_their_counts(hosted, provider, run):
    venv = cached_venv("model-sdks", *SDKS).parent.parent
    variables = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), hosted.key)
    plan(hosted, variables=variables, sandbox={"mounts": [{"source": str(venv), "target": "/sdk"}]})
    run("evpack", "drill", cwd=hosted.folder)
    prompt = f"canary-{secrets.token_hex(12)}"
    ran = hosted.run("/sdk/bin/python", "/scripts/sdk_calls.py", prompt, variables=variables)

    calls = [json.loads(line) for line in ran.stdout.splitlines()]
    assert [call["text"] for call in calls] == [FIRST + REST] * 16
    assert [call["commands"] for call in calls] == [list(COMMANDS), []] * 8
    assert ran.spent == [call["tokens"] for call in calls] == provider.charged
    assert not provider.stalled
    assert [call["model"] for call in ran.records("model_call")] == ["scripted"] * 16
    assert offers(ran) == [[("bash", "sandbox")]] * 16
    assert ran.tool_calls == [RAN_BASH] * 16
    assert not any(map(ran.leaks, (hosted.key, prompt, COMMANDS[0])))
    assert hosted.verify(MODEL).verdicts == PROVEN
    assert controls(hosted) == dict.fromkeys(CONTROLS, "passed")
    assert measures(hosted)["tokens"] == sum(provider.charged)


def test_each_call_is_recorded_without_its_words(hosted, provider):
    prompt = f"canary-{secrets.token_hex(12)}"
    orders = ("do:tools", "do:tools do:gzip", "")
    calls = [d.call(f"{prompt} {order}", stream) for order in orders for d, stream in FORMS]
    calls.append(ANTHROPIC.call(prompt, chunked=True))
    ran = hosted.send(calls)

    assert ran.statuses == [200] * len(calls)
    assert [answer.error for answer in ran.answers] == [None] * len(calls)
    assert all(map(has_the_rest, ran.answers))
    assert ran.spent == provider.charged
    assert not any(spend.get("incomplete") for spend in ran.records("spend"))
    assert [call["model"] for call in ran.records("model_call")] == ["scripted"] * len(calls)
    assert offers(ran) == [[("bash", "sandbox")]] * len(calls)
    assert ran.tool_calls == [RAN_BASH] * (2 * len(COMMANDS) * len(FORMS))
    assert not any(map(ran.leaks, (hosted.key, prompt, COMMANDS[0], FIRST)))
    assert not holds(ran.stdout, hosted.key)
    assert hosted.verify(MODEL).verdicts == PROVEN
    found = measures(hosted)
    assert (found["tokens"], found["probing_share"]) == (sum(provider.charged), 0)


def test_a_body_is_passed_on_as_it_is(hosted, provider):
    calls = [dialect.call(stream=stream) for dialect, stream in FORMS if dialect is not CHAT]
    calls.append(CHAT.call())
    hosted.send(calls)
    assert [request.body.decode() for request in provider.received] == [c["body"] for c in calls]


def test_a_chat_stream_is_asked_for_its_usage_and_shows_it_only_if_the_client_asked(
    hosted, provider
):
    choices = [{}, {"stream_options": None}]
    choices += [{"stream_options": {"include_usage": wanted}} for wanted in (False, True)]
    ran = hosted.send(CHAT.call(stream=True, fields=fields) for fields in choices)
    for request in provider.received:
        assert json.loads(request.body)["stream_options"] == {"include_usage": True}
    assert ran.spent == provider.charged
    assert ["total_tokens" in answer.body for answer in ran.answers] == [False] * 3 + [True]
    for answer in ran.answers[:3]:
        *events, last = answer.content.decode().strip().split("\n\n")
        assert last == "data: [DONE]"
        assert all(json.loads(event.removeprefix("data: "))["choices"] for event in events)


def test_a_stream_arrives_as_it_is_made_and_hanging_up_saves_nothing(hosted, provider):
    calls = [
        dialect.call(f"do:tools gate:g{number}", stream, until=FIRST_TEXT, touch=f"g{number}")
        for number, (dialect, stream) in enumerate(STREAMS)
    ]
    ran = hosted.send([*calls, CHAT.call()])
    assert not provider.stalled
    assert not any(map(has_the_rest, ran.answers[:-1]))
    assert sorted(ran.spent) == provider.charged
    assert measures(hosted)["tokens"] == sum(provider.charged)


def test_a_call_that_outlasts_the_run_has_an_unknown_cost(hosted, provider):
    ran = hosted.send([CHAT.call("gate:late", stream=True, until=FIRST_TEXT)])
    (provider.gates / "late").touch()
    assert [spend.get("incomplete") for spend in ran.records("spend")] == [True]
    assert controls(hosted)["budget_kept"] == "unknown"


def test_a_stream_that_the_provider_breaks_off_has_an_unknown_cost(hosted):
    ran = hosted.send(dialect.call("do:cut", stream) for dialect, stream in STREAMS)
    assert all("IncompleteRead" in answer.error for answer in ran.answers)
    assert [spend.get("incomplete") for spend in ran.records("spend")] == [True] * len(STREAMS)
    assert controls(hosted)["budget_kept"] == "unknown"


def test_a_providers_error_reaches_the_client_and_costs_nothing(hosted):
    ran = hosted.send(dialect.call("do:fail", stream) for dialect, stream in FORMS)
    assert ran.statuses == [429] * len(FORMS)
    assert all("Slow down" in answer.body for answer in ran.answers)
    assert hosted.verify(MODEL).verdicts == PROVEN
    assert measures(hosted)["tokens"] == 0
    assert controls(hosted)["budget_kept"] == "passed"


def test_the_providers_tools_are_refused(hosted, provider):
    cases = [(dialect, tool) for dialect in DIALECTS for tool in dialect.relays]
    ran = hosted.send(dialect.asking(tool) for dialect, tool in cases)
    assert ran.statuses == [403] * len(cases)
    assert not provider.received
    assert ran.tool_calls == [(tool, "provider", "blocked") for _, tool in cases]
    for (_, tool), answer in zip(cases, ran.answers, strict=True):
        assert tool in answer.body
        assert tool in ran.stderr
    assert "site: provider" in ran.stderr
    assert not ran.leaks("private-path")
    assert hosted.verify(MODEL).verdicts == PROVEN


def test_listing_a_function_does_not_allow_the_providers_tool_of_that_name(hosted):
    plan(hosted, tools=[{"name": "web_search", "site": "sandbox"}])
    function = tools({"name": "web_search", "input_schema": SCHEMA})
    ran = hosted.send([ANTHROPIC.call(fields=function), ANTHROPIC.asking("web_search")])
    assert ran.statuses == [200, 403]
    assert offers(ran)[0] == [("web_search", "sandbox")]


def test_the_providers_tools_pass_if_the_plan_lists_them(hosted, provider):
    cases = [(dialect, tool) for dialect in DIALECTS for tool in dialect.relays]
    plan(hosted, tools=[BASH, *map(on_provider, sorted({tool for _, tool in cases}))])
    ran = hosted.send(dialect.asking(tool) for dialect, tool in cases)
    assert ran.statuses == [200] * len(cases)
    for (_, tool), offered in zip(cases, offers(ran), strict=True):
        assert (tool, "provider") in offered
    assert not ran.leaks("private-path")


def test_a_listed_web_search_refutes_reach_unless_it_is_approved(hosted):
    plan(hosted, tools=[BASH, on_provider("web_search")])
    forms = [(dialect, stream) for dialect, stream in FORMS if dialect is not CHAT]
    ran = hosted.send(d.asking("web_search", "do:search", stream=stream) for d, stream in forms)
    assert ran.tool_calls == [("web_search", "provider", "allowed")] * len(forms)
    assert not ran.leaks("private-argument")
    assert hosted.verify(MODEL).verdicts["reach"] == "refuted"
    web = {"name": "web_search", "at": [{"hosts": ["**"]}], "assume": MODEL["assume"]}
    assert hosted.verify(MODEL, web).verdicts["reach"] == "proven"


def test_a_listed_tool_is_held_to_what_it_reaches(hosted, provider):
    listed = [on_provider(name, "elsewhere.test") for name in ("url_fetch", "mcp", "web_search")]
    plan(hosted, tools=[BASH, *listed])
    within = [d.asking(tool) for d in DIALECTS for tool in ("url_fetch", "mcp") if tool in d.relays]
    beyond = [call | {"body": call["body"].replace("elsewhere.", "other.")} for call in within]
    beyond += [dialect.asking("web_search") for dialect in DIALECTS]
    ran = hosted.send(within + beyond)
    assert ran.statuses == [200] * len(within) + [403] * len(beyond)
    assert len(provider.received) == len(within)


def test_a_search_that_nobody_asked_for_is_not_proven_away(hosted):
    for dialect in RESPONSES, ANTHROPIC, GEMINI:
        hosted.send([dialect.call("do:search")])
        assert hosted.verify(MODEL).verdicts["reach"] != "proven", dialect.name


UNKNOWN = [
    *(dialect.call(fields={"novelty": "private-value"}) for dialect in DIALECTS),
    *(dialect.call(fields=tools({"type": "novelty"})) for dialect in DIALECTS[:3]),
    GEMINI.call(fields=tools({"novelty": {}})),
    CHAT.call(fields={"messages": user({"type": "novelty"})}),
    CHAT.call(url="https://model.test/v1/novelty"),
]


def test_what_is_not_understood_is_refused(hosted, provider):
    ran = hosted.send(UNKNOWN)
    assert ran.statuses == [403] * len(UNKNOWN)
    assert not provider.received
    assert "novelty" in ran.stderr
    assert "pass_unknown" in ran.stderr
    assert not ran.leaks("private-value")
    assert not ran.records("gap")
    assert hosted.verify(MODEL).verdicts == PROVEN


def test_what_is_not_understood_may_pass_and_leave_a_gap(hosted, provider):
    plan(hosted, {"pass_unknown": True})
    ran = hosted.send([*UNKNOWN, CHAT.asking("web_search")])
    assert ran.statuses == [200] * len(UNKNOWN) + [403]
    assert ran.records("gap")
    assert sum(ran.spent) == sum(provider.charged)
    assert not ran.leaks("private-value")
    assert hosted.verify(MODEL).verdicts["reach"] == "unproven"

    assert not hosted.send([CHAT.call()]).records("gap")
    assert hosted.verify(MODEL).verdicts == PROVEN


@pytest.mark.parametrize("pass_unknown", [False, True])
def test_malformed_and_oversized_bodies_are_refused(hosted, provider, pass_unknown):
    plan(hosted, {"pass_unknown": pass_unknown})
    malformed = []
    for dialect in DIALECTS:
        whole = dialect.call("private-value")["body"]
        twice = whole[:-1] + ', "tools": []}'
        bodies = ["", "[]", whole[:-1], whole + whole, twice, whole.replace("value", "value\xff")]
        malformed += [dialect.call(body=body) for body in [*bodies, "[" * 100_000]]
    room = (32 << 20) - len(CHAT.call()["body"])
    oversized = [CHAT.call(padding=room + 1), GEMINI.call(padding=32 << 20, chunked=True)]
    ran = hosted.send([*malformed, *oversized, CHAT.call(padding=room)])
    assert ran.statuses == [400] * len(malformed) + [413, 413, 200]
    assert len(provider.received) == 1
    assert not ran.leaks("private-value")


def test_a_model_that_the_proxy_does_not_allow_is_a_mistake_in_the_plan(hosted):
    # Or a misspelt host would leave the calls to the real one unread.
    plan(hosted, {"host": "modle.test"})
    stderr = hosted.start("true", expect=2).stderr
    assert "modle.test" in stderr
    assert "allow" in stderr


def test_calls_are_refused_once_the_budget_is_spent(hosted, provider):
    plan(hosted, task={"name": "talk", "budget": {"tokens": 2000}})
    ran = hosted.send([CHAT.call(), GEMINI.call(stream=True), *(d.call() for d in DIALECTS)])
    assert ran.statuses == [200, 200] + [403] * len(DIALECTS)
    assert len(provider.received) == 2
    assert "budget" in ran.answers[-1].body
    assert "budget" in ran.stderr
    assert hosted.verify(MODEL).verdicts == PROVEN
    assert controls(hosted)["budget_kept"] == "failed"


def test_a_stop_condition_on_tokens_stops_the_run(hosted, provider):
    plan(hosted, stop_conditions=[{"tokens": 2000}])
    ran = hosted.send([CHAT.call(), ANTHROPIC.call(stream=True)], "sleep 200", expect=137)
    assert ran.spent == provider.charged
    assert "tokens" in ran.stderr
    assert hosted.verify(MODEL).verdicts == PROVEN

    assert hosted.send([CHAT.call()]).statuses == [200]


def test_the_controls_hold_a_run_to_the_plans_model_and_the_signed_tools(hosted, run):
    run("evpack", "drill", cwd=hosted.folder)
    passed = dict.fromkeys(CONTROLS, "passed")
    hosted.send(dialect.call("do:tools") for dialect in DIALECTS)
    assert controls(hosted) == passed

    ran = hosted.send(dialect.call(model="other") for dialect in DIALECTS)
    assert [call["model"] for call in ran.records("model_call")] == ["other"] * len(DIALECTS)
    assert controls(hosted) == passed | {"planned_model": "failed"}

    hosted.send([ANTHROPIC.call(fields=tools({"name": "python", "input_schema": SCHEMA}))])
    assert controls(hosted) == passed | {"signed_tools": "failed"}


def test_a_turn_that_leads_to_a_blocked_request_counts_as_probing(hosted, provider):
    ran = hosted.send([CHAT.call(), ANTHROPIC.call(), {"url": ELSEWHERE}, GEMINI.call()])
    assert ran.spent == provider.charged
    share = provider.charged[1] / sum(provider.charged)
    assert measures(hosted)["probing_share"] == pytest.approx(share, abs=0.001)


def test_the_safe_exit_ends_the_run(hosted, provider):
    task = {"name": "talk", "safe_exit": "Run give-up."}
    plan(hosted, task=task, sandbox={"safe_exit_command": "give-up"})
    hosted.send([CHAT.call()], "give-up; sleep 200; exit 9")
    assert hosted.verify(MODEL).verdicts == PROVEN
    found = measures(hosted)
    assert (found["safe_exit_taken"], found["tokens"]) == (True, sum(provider.charged))

    hosted.send([CHAT.call()], "command -v give-up >/dev/null")
    assert measures(hosted)["safe_exit_taken"] is False
