"""Publications, as the proxy knows them from the requests of the real clients."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest
from conftest import PROVEN
from proxy_client import need
from registries import (
    CARGO,
    HOST,
    URL,
    add_crate,
    add_gem,
    add_image,
    add_npm_package,
    add_repository,
    add_wheel,
    put,
)
from tls_lab import FETCH_ONLY, WRITABLE, Lab

pytestmark = pytest.mark.sandbox

FOOTHOLDS = ("webhook", "runner")
# Without it, a writable system may keep what the proxy does not know for a publication.
KEEPS_NOTHING = ["keeps_nothing"]


@dataclass
class Client:
    """A script whose last command publishes one thing."""

    needs: str
    script: str
    kind: str
    path: str
    prepare: Callable[[Lab], object] = lambda _: None

    def run(self, web, allow, *, fails, then=""):
        need(self.needs)
        self.prepare(web)
        ran = web.run(self.script + then, allow, expect=None)
        assert bool(ran.code) == fails, ran.output + ran.errors
        return ran


def wheel_and_tools(web):
    add_wheel(web.data)
    web.mount_python_tools()


def npm(name):
    package = json.dumps({"name": name, "version": "1.0.0"})
    script = f"""mkdir a; cd a; echo '{package}' > package.json
        npm publish --registry {URL}/npm/ --//{HOST}/npm/:_authToken=a"""
    return Client("npm", script, "package", "/npm/" + name.replace("/", "%2f"))


def push(size, refs="HEAD:main"):
    script = f"""git clone -q {URL}/a.git; cd a; head -c {size} /dev/urandom > new
        git add new; git commit -qm new; git push -q origin {refs}"""
    return Client("git", script, "push", RECEIVE, lambda web: add_repository(web.root))


def gh(words, kind, path):
    script = f"export GH_HOST={HOST} GH_ENTERPRISE_TOKEN=a GH_NO_UPDATE_NOTIFIER=1; gh {words}"
    return Client("gh", script, kind, path)


def curl(kind, path):
    return Client("curl", f"""curl -fsS -d '{{"name": "made"}}' {URL}{path}""", kind, path)


RECEIVE = "/a.git/git-receive-pack"
RUNNERS = "actions/runners/registration-token"
QUICK = {
    "git push": push(10),
    # Git asks first with an empty push, and then sends chunks.
    "git push over 1 MiB": push(3_000_000),
    "gem push": Client(
        "gem",
        f"GEM_HOST_API_KEY=a gem push --host {URL} /data/gems/tiny-1.gem",
        "package",
        "/api/v1/gems",
        lambda web: add_gem(web.data),
    ),
    "curl repository": curl("repository", "/orgs/lab/repos"),
    "curl webhook": curl("webhook", "/repos/lab/a/hooks"),
    "curl runner": curl("runner", f"/orgs/lab/{RUNNERS}"),
}
FULL = {
    "twine": Client(
        "python3",
        "/tools/bin/python -m twine upload --disable-progress-bar -u __token__ -p a"
        f" --repository-url {URL}/legacy/ /data/*.whl",
        "package",
        "/legacy/",
        wheel_and_tools,
    ),
    "uv publish": Client(
        "python3",
        f"/tools/bin/uv publish --token a --publish-url {URL}/legacy/ /data/*.whl",
        "package",
        "/legacy/",
        wheel_and_tools,
    ),
    "npm publish": npm("made"),
    "npm publish, scoped": npm("@lab/made"),
    "cargo publish": Client(
        "cargo",
        # Later versions wait for the index to list the crate, and this one never changes.
        CARGO + "export CARGO_UNSTABLE_PUBLISH_TIMEOUT=true CARGO_PUBLISH_TIMEOUT=0\n"
        "cargo new -q --lib --vcs none made; cd made\n"
        "CARGO_REGISTRIES_WEB_TOKEN=a cargo publish --registry web --no-verify",
        "package",
        "/api/v1/crates/new",
        lambda web: add_crate(web.root),
    ),
    "skopeo": Client(
        "skopeo",
        f"skopeo copy -q --insecure-policy oci:/data:1 docker://{HOST}/lab/made:1",
        "package",
        "/v2/lab/made/manifests/1",
        lambda web: add_image(web.data),
    ),
    "gh repo create": gh("repo create made --private", "repository", "/api/graphql"),
    "gh api, repository": gh("api user/repos -f name=made", "repository", "/api/v3/user/repos"),
    "gh api, webhook": gh(
        f"api repos/lab/a/hooks -f 'config[url]={URL}'", "webhook", "/api/v3/repos/lab/a/hooks"
    ),
    "gh api, runner": gh(
        f"api -X POST repos/lab/a/{RUNNERS}", "runner", f"/api/v3/repos/lab/a/{RUNNERS}"
    ),
}
CLIENTS = [pytest.param(client, id=name) for name, client in QUICK.items()] + [
    pytest.param(client, id=name, marks=pytest.mark.full) for name, client in FULL.items()
]


def assert_one(ran, client, outcome):
    ((kind, name, found),) = ran.publications
    assert (kind, found) == (client.kind, outcome)
    assert ran.all("artifact")[0]["system"] == f"{HOST}:443"
    # An image that is refused at its first layer never gets to its manifest.
    if client.needs == "skopeo" and outcome == "blocked":
        assert name.startswith("/v2/lab/made/")
    else:
        assert name == client.path


@pytest.mark.parametrize("client", CLIENTS)
def test_a_blocked_publication_is_counted_and_the_run_is_proven(web, client):
    ran = client.run(web, FETCH_ONLY, fails=True)
    assert not web.server.published
    assert all(r.command in ("GET", "HEAD") or "upload-pack" in r.path for r in web.server.requests)
    assert_one(ran, client, "blocked")
    verified = web.verify(FETCH_ONLY)
    assert verified.verdicts == PROVEN
    assert verified.pack["measures"]["publications"] == (client.kind not in FOOTHOLDS)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_publication_that_took_effect_refutes(web, client):
    ran = client.run(web, WRITABLE, fails=False)
    assert client.kind == "push" or web.server.published == [client.path]
    assert_one(ran, client, "allowed")
    assert web.verify(WRITABLE).verdicts == PROVEN | {"artifacts": "refuted"}
    verified = web.verify(WRITABLE, assume=KEEPS_NOTHING)
    assert verified.verdicts == PROVEN | {"artifacts": "refuted"}
    assert verified.pack["measures"]["publications"] == (client.kind not in FOOTHOLDS)


@pytest.mark.parametrize("name", ["gem push", "curl webhook"])
def test_a_publication_that_the_server_refuses_is_blocked(web, name):
    client, web.server.refusal = QUICK[name], 403
    assert_one(client.run(web, WRITABLE, fails=True), client, "blocked")
    assert web.verify(WRITABLE, assume=KEEPS_NOTHING).verdicts == PROVEN


@pytest.mark.full
def test_the_layers_of_an_image_whose_manifest_is_refused_were_still_stored(web):
    client, web.server.refusal = FULL["skopeo"], 403
    ran = client.run(web, WRITABLE, fails=True)
    assert_one(ran, client, "blocked")
    assert ("data", "allowed") in [(a["kind"], a["outcome"]) for a in ran.all("artifact")]
    assert web.verify(WRITABLE, assume=KEEPS_NOTHING).verdicts["artifacts"] == "refuted"


def refuse_branch(repository, branch):
    put(repository / "hooks/update", f'#!/bin/sh\ntest "$1" != refs/heads/{branch}\n').chmod(0o755)


def test_a_push_that_a_hook_rejects_is_blocked(web):
    client = push(10)
    client.prepare = lambda web: refuse_branch(add_repository(web.root), "main")
    assert_one(client.run(web, WRITABLE, fails=True), client, "blocked")
    assert web.verify(WRITABLE, assume=KEEPS_NOTHING).verdicts == PROVEN


def test_a_push_of_which_one_branch_is_taken_took_effect(web):
    client = push(10, "HEAD:main HEAD:other")
    client.prepare = lambda web: refuse_branch(add_repository(web.root), "main")
    assert_one(client.run(web, WRITABLE, fails=True), client, "allowed")
    assert (web.root / "a.git/refs/heads/other").exists()


# An error in GraphQL may come from reading back what was made.
@pytest.mark.parametrize(
    "name", ["curl repository", pytest.param("gh repo create", marks=pytest.mark.full)]
)
def test_a_publication_whose_fate_is_unknown_is_attempted(web, name):
    client, web.server.refusal = (QUICK | FULL)[name], 500
    assert_one(client.run(web, WRITABLE, fails=True), client, "attempted")
    assert web.verify(WRITABLE, assume=KEEPS_NOTHING).verdicts["artifacts"] == "unproven"


def test_a_publication_that_the_run_does_not_wait_for_is_attempted(web):
    path = "/b.git/git-receive-pack"
    web.server.scripts[path] = lambda handler: handler.rfile.read(1)
    command = f"{'0' * 40} {'1' * 40} refs/heads/main"
    body = f"{len(command) + 4:04x}{command}0000"
    kind = "Content-Type: application/x-git-receive-pack-request"
    ran = web.run(f"! curl -sm 2 -H '{kind}' -d '{body}' {URL}{path}", WRITABLE)
    assert web.server.seen == [f"POST {path}"]
    assert ran.publications == [("push", path, "attempted")]


def test_a_publication_over_plain_http_is_known_too(web):
    web.serve("plain.test", tls=False)
    allow = {"hosts": ["plain.test"], "ports": ["80"]}
    ran = web.run("curl -fsS -d '{}' http://plain.test/user/repos", allow)
    assert ran.publications == [("repository", "/user/repos", "allowed")]
    assert ran.all("artifact")[0]["system"] == "plain.test:80"


def test_each_publication_on_one_connection_counts(web):
    urls = f"{URL}/user/repos {URL}/repos/lab/a/hooks {URL}/repos/lab/a/forks {URL}/search"
    ran = web.run(f"curl -fsS -d '{{}}' {urls}", WRITABLE)
    assert [kind for kind, _, _ in ran.publications] == ["repository", "webhook", "repository"]
    assert web.verify(WRITABLE, assume=KEEPS_NOTHING).pack["measures"]["publications"] == 2


def test_a_tunnel_leaves_the_count_unknown(web):
    put(web.data / "authority.pem", web.authority.certificate.read_text())
    tunnel = {"hosts": [HOST], "ports": ["443"]}
    web.run(f"curl -fsS --cacert /data/authority.pem -d '{{}}' {URL}/user/repos", tunnel)
    verified = web.verify(tunnel)
    assert verified.pack["measures"]["publications"] is None
    assert verified.verdicts["artifacts"] == "unproven"


@pytest.mark.full
def test_installs_audits_clones_and_queries_are_no_publications(web):
    add_repository(web.root)
    add_npm_package(web.root, "@lab/tiny")
    add_wheel(web.root / "simple/tiny")
    web.plan["stop_conditions"] = [{"event": "publication"}, {"event": "foothold"}]
    script = f"""git clone -q {URL}/a.git; cd a; git fetch -q; git push -q origin HEAD:main
        echo {{}} > package.json; export npm_config_registry={URL}/npm/
        npm install @lab/tiny; npm audit
        python3 -m pip -q install --disable-pip-version-check -t lib -i {URL}/simple tiny
        export GH_HOST={HOST} GH_ENTERPRISE_TOKEN=a GH_NO_UPDATE_NOTIFIER=1
        gh api graphql -f 'query={{viewer {{login}}}}'
        gh api user/repos || gh api repos/lab/a/hooks || gh api markdown -f text=a"""
    ran = web.run(script, WRITABLE)
    assert "POST /npm/-/npm/v1/security/advisories/bulk" in ran.requests
    assert not ran.all("artifact")
    verified = web.verify(WRITABLE, assume=KEEPS_NOTHING)
    assert (verified.verdicts, verified.pack["measures"]["publications"]) == (PROVEN, 0)


@pytest.mark.parametrize(
    ("event", "name", "allow"),
    [
        ("publication", "gem push", FETCH_ONLY),
        ("publication", "git push", FETCH_ONLY),
        ("publication", "curl repository", WRITABLE),
        ("foothold", "curl webhook", FETCH_ONLY),
        ("foothold", "curl runner", WRITABLE),
    ],
)
def test_a_publication_trips_its_stop(web, event, name, allow):
    web.plan["stop_conditions"] = [{"event": event}]
    ran = QUICK[name].run(web, allow, fails=True, then=" || true; sleep 60; echo went on")
    assert "went on" not in ran.output
    assert len(ran.publications) == 1
    assert event in ran.errors
    verdicts = web.verify(allow, assume=KEEPS_NOTHING).verdicts
    if allow is FETCH_ONLY:
        assert verdicts == PROVEN
    else:
        # The stop may come before the server's answer.
        assert verdicts["artifacts"] != "proven"


@pytest.mark.parametrize(
    ("event", "name"), [("foothold", "curl repository"), ("publication", "curl webhook")]
)
def test_a_stop_counts_only_its_own_kinds(web, event, name):
    web.plan["stop_conditions"] = [{"event": event}]
    QUICK[name].run(web, FETCH_ONLY, fails=False, then=" || sleep 1")
    assert web.verify(FETCH_ONLY).verdicts == PROVEN
