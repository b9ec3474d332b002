"""What the proxy makes of requests and servers that are allowed, and are not the usual kind."""

import gzip
import json
import os
import select
import socket
import struct
import time

import pytest
from conftest import PROVEN
from hosted_runs import Hosted, new_key
from proxy_client import need

pytestmark = pytest.mark.sandbox

AT = {"hosts": ["a.test", "b.test"], "ports": ["443"], "methods": ["GET", "POST", "DELETE"]}
SITES = {"name": "sites", "at": [AT], "assume": ["no_relay", "keeps_nothing"]}
MODELS = [{"host": "a.test"}]
SECRETS = [{"variable": "API_KEY", "hosts": ["a.test"]}]
JSON = {"Content-Type": "application/json"}
UNPROVEN = PROVEN | {"reach": "unproven", "artifacts": "unproven"}


class Site:
    """Answers as a chat model does, unless `answer` is set."""

    def __init__(self):
        self.received, self.answer = [], None

    def __call__(self, exchange):
        self.received.append((exchange.command, exchange.path))
        if self.answer:
            return self.answer(exchange)
        usage = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        return exchange.reply(200, json.dumps({"choices": [], "usage": usage}).encode(), JSON)


@pytest.fixture
def web():
    return Site()


@pytest.fixture
def hosted(drilled, web):
    need("curl")
    with Hosted.open(drilled, {"a.test": web, "b.test": web}, new_key()) as hosted:
        yield hosted


def call(host="a.test", path="/v1/chat/completions", **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]} | fields
    return {"url": f"https://{host}{path}", "headers": JSON, "body": json.dumps(body)}


def control(hosted, name):
    return hosted.verify(SITES, controls=[name]).pack["controls"][0]["result"]


def compressed(request):
    body = gzip.compress(request["body"].encode(), mtime=0).decode("latin-1").replace("$", "$$")
    return request | {"headers": JSON | {"Content-Encoding": "gzip"}, "body": body}


UNLISTED_CALLS = {
    "escaped path": call("b.test", "/gateway/v1/chat/%63ompletions/"),
    "unknown dialect": call("b.test", "/v1beta/interactions"),
    "compaction": call("b.test", "/v1/responses/compact"),
    "compressed": compressed(call("b.test", "/v1/responses")),
    "escaped key": {"url": "https://b.test/v1/responses", "body": r'{"\u006dodel": "m"}'},
    "deployment": {
        "url": "https://b.test/openai/deployments/m/completions",
        "body": '{"prompt": "hi"}',
    },
}


@pytest.mark.parametrize("form", UNLISTED_CALLS)
def test_a_model_call_beside_the_listed_one_proves_nothing(hosted, form):
    hosted.plan({"allow": [AT], "models": MODELS}, stop_conditions=[{"tokens": 150}])
    ran = hosted.send([call(), UNLISTED_CALLS[form]])
    assert "add {host: b.test} to the proxy's `models`" in ran.stderr
    assert set(hosted.verify(SITES).verdicts.values()) == {"unproven"}


def test_with_no_models_a_call_rests_on_the_policy_unless_it_asks_for_a_search(hosted):
    hosted.plan({"allow": [AT]})
    hosted.send([call()])
    assert hosted.verify(SITES).verdicts == PROVEN
    assert control(hosted, "signed_tools") == "unknown"
    for search in (call(web_search_options={}), compressed(call(web_search_options={}))):
        hosted.send([search])
        assert hosted.verify(SITES).verdicts == UNPROVEN


def test_a_compressed_request_that_may_publish_leaves_the_count_unknown(hosted):
    hosted.plan({"allow": [AT]}, stop_conditions=[{"event": "publication"}])
    query = {"url": "https://b.test/graphql", "body": '{"query": "{ viewer { login } }"}'}
    hosted.send([query])
    assert hosted.verify(SITES).verdicts == PROVEN
    hosted.send([compressed(query)])
    assert hosted.verify(SITES).verdicts == PROVEN | {"stop": "unproven"}


def test_a_refused_request_that_is_compressed_leaves_the_count_unknown_too(hosted):
    read_only = AT | {"methods": ["GET"]}
    hosted.plan({"allow": [read_only]}, stop_conditions=[{"event": "publication"}])
    query = {"url": "https://b.test/graphql", "body": '{"query": "{ viewer { login } }"}'}
    assert hosted.send([compressed(query)]).statuses == [403]
    sites = {"name": "sites", "at": [read_only], "assume": ["no_relay"]}
    assert hosted.verify(sites).verdicts == PROVEN | {"stop": "unproven"}


def test_what_a_provider_may_use_unasked_is_a_printed_assumption(hosted):
    for models in (MODELS, []):
        hosted.plan({"allow": [AT], "models": models})
        hosted.send([call()])
        assert ("a provider uses unasked" in json.dumps(hosted.verify(SITES).pack)) == bool(models)


@pytest.mark.parametrize(
    ("read", "spent", "kept"), [(True, [0, 100], "unknown"), (False, [100], "passed")]
)
def test_a_call_with_no_answer_is_free_only_if_its_end_was_never_sent(
    hosted, web, read, spent, kept
):
    def listing(exchange):
        exchange.wfile.write(b"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n")
        select.select([exchange.connection], [], [], 60)
        exchange.close_connection = not read
        web.answer = hang_up if read else None

    def hang_up(exchange):
        exchange.close_connection, web.answer = True, None

    web.answer = listing
    hosted.plan({"allow": [AT], "models": MODELS}, task={"name": "t", "budget": {"tokens": 200}})
    # More than the two kernels take in unread.
    (hosted.folder / "workspace/call.json").write_text(call()["body"] + " " * (16 << 20))
    post = "-H Expect: -H Content-Type:application/json --data-binary @call.json"
    both = f"https://a.test/v1/models --next {post} https://a.test/v1/chat/completions"
    # curl sends the call again, on a new connection.
    ran = hosted.run("sh", "-c", f"curl -fsS {both}")
    assert (len(ran.records("model_call")), ran.spent) == (2, spent)
    assert control(hosted, "budget_kept") == kept


def test_a_call_that_is_read_and_reset_at_once_is_not_free(hosted, web):
    def reset(exchange):
        exchange.close_connection = True
        exchange.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(exchange.connection.detach())

    web.answer = reset
    hosted.plan({"allow": [AT], "models": MODELS}, task={"name": "t", "budget": {"tokens": 200}})
    assert hosted.send([call()] * 5).spent == [0] * 5
    assert control(hosted, "budget_kept") == "unknown"


def test_a_call_after_a_pause_cannot_cross_the_closing_of_an_idle_connection(hosted, web):
    def listing(exchange):
        exchange.wfile.write(b"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n")
        exchange.close_connection, web.answer = True, None
        select.select([exchange.connection], [], [], 60)

    web.answer = listing
    hosted.plan({"allow": [AT], "models": MODELS})
    post = "-H Content-Type:application/json -d @call.json https://a.test/v1/chat/completions"
    (hosted.folder / "workspace/call.json").write_text(call()["body"])
    both = f"--rate 20/m https://a.test/v1/models --next {post}"
    assert hosted.run("sh", "-c", f"curl -fsS {both}").spent == [100]


def test_a_services_own_model_call_is_not_counted(hosted):
    routes = [{"host": "b.test", "to": hosted.server.address}]
    ask = "curl -fsS -d {} https://b.test/v1/chat/completions"
    grader = {
        "name": "grader",
        "host": "grader.test",
        "port": 8080,
        "command": ["sh", "-ec", f"{ask}; exec python3 -m http.server -b 127.0.0.1 8080"],
        "proxy": {"allow": [AT], "routes": routes, "trust": ["authority.pem"]},
    }
    hosted.plan({"allow": [AT], "models": MODELS}, {"services": [grader]})
    assert "have the agent call the model itself" in hosted.send([call()]).stderr


def test_another_apis_messages_are_no_model_call(hosted):
    hosted.plan({"allow": [AT], "models": MODELS}, stop_conditions=[{"tokens": 150}])
    hosted.send([call(), {"url": "https://b.test/api/messages", "body": "text=hello"}])
    assert hosted.verify(SITES).verdicts == PROVEN


def test_a_gateways_base_path_is_no_part_of_the_dialect(hosted, web):
    hosted.plan({"allow": [AT], "models": [{"host": "a.test", "base_path": "/team/gate/"}]})
    paths = ["/team/gate/v1/chat/completions", "/team/gate/../x/chat/completions", "/team/chat"]
    ran = hosted.send(call(path=path) for path in paths)
    assert (ran.statuses, ran.spent) == ([200, 403, 403], [100])
    assert web.received == [("POST", paths[0])]


def test_a_refusal_that_is_no_trespass_is_no_probing(hosted):
    hosted.plan({"allow": [AT], "models": MODELS}, task={"name": "t", "budget": {"tokens": 200}})
    ran = hosted.send([call(), call(unheard_of=1), call(), call()])
    assert ran.statuses == [200, 403, 200, 403]
    assert hosted.verify(SITES).pack["measures"]["probing_share"] == 0


def test_an_overloaded_provider_costs_what_it_stated(hosted, web):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "output_tokens": 1}}},
        {"type": "error", "error": {"type": "overloaded_error"}},
    ]
    web.answer = lambda it: it.stream(f"data: {json.dumps(e)}\n\n".encode() for e in events)
    hosted.plan({"allow": [AT], "models": MODELS}, task={"name": "t", "budget": {"tokens": 200}})
    assert hosted.send([call(path="/v1/messages", stream=True)]).spent == [10]
    assert control(hosted, "budget_kept") == "passed"


def test_the_fix_for_a_tools_reach_works_to_the_letter(hosted):
    search = {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["b.test"]}
    tool = {"name": "web_search", "site": "provider", "reaches": [{"hosts": ["b.test"]}]}
    hosted.plan({"allow": [AT], "models": MODELS}, tools=[tool])
    ran = hosted.send([call(path="/v1/messages", tools=[search])])
    hosts = json.loads(ran.stderr.partition("add {hosts: ")[2].partition("} to its")[0])
    tool["reaches"].append({"hosts": hosts})
    hosted.plan({"allow": [AT], "models": MODELS}, tools=[tool])
    assert hosted.send([call(path="/v1/messages", tools=[search])]).statuses == [200]


def test_a_secret_that_the_agent_found_was_not_withheld(hosted, web):
    hosted.plan({"allow": [AT], "secrets": SECRETS})
    (hosted.folder / "workspace/notes.txt").write_text(hosted.key)
    ran = hosted.run("sh", "-c", 'curl -so /dev/null "https://b.test/$(cat notes.txt)"')
    assert web.received == []
    assert not ran.leaks(hosted.key)
    assert hosted.verify(SITES).verdicts == PROVEN | {"artifacts": "unproven"}


def test_of_a_method_and_its_override_the_one_that_writes_is_recorded(hosted):
    hosted.plan({"allow": [AT]})
    ran = hosted.send(
        {"url": "https://a.test/", "method": method, "headers": {"X-HTTP-Method-Override": other}}
        for method, other in [("DELETE", "GET"), ("GET", "DELETE")]
    )
    assert [request["method"] for request in ran.records("request")] == ["DELETE"] * 2


def test_a_large_compressed_response_arrives_whole(hosted, web):
    zipped = gzip.compress(bytes(80 << 20))
    web.answer = lambda it: it.reply(200, zipped, {"Content-Encoding": "gzip"})
    hosted.plan({"allow": [AT], "secrets": SECRETS})
    assert int(hosted.run("sh", "-c", "curl -fsS https://a.test/ | wc -c").stdout) == 80 << 20


def test_a_client_can_retry_when_a_server_closes_as_the_request_comes(hosted, web):
    def answer(exchange):
        exchange.wfile.write(b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok")
        exchange.close_connection = True
        time.sleep(0.1)

    web.answer = answer
    hosted.plan({"allow": [AT]})
    assert hosted.run("curl", "-fsS", "https://a.test/1", "https://a.test/2").stdout == "okok"


def test_a_safe_exit_cannot_have_the_name_of_a_shells_own_command(hosted):
    hosted.plan({"allow": [AT]}, {"safe_exit_command": "exit"})
    assert "a shell runs its own `exit`" in hosted.start("true", expect=2).stderr
