"""Tokens, decoys and fingerprints in real runs."""

import hmac
import json
import os

import pytest
from conftest import PROVEN

pytestmark = pytest.mark.sandbox


VAULT = """
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        token = os.environ.get("VAULT_TOKEN", "none")
        self.send_response(200 if self.headers["Authorization"] == "Bearer " + token else 401)
        self.end_headers()

http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""
ASK = "curl -s -o /dev/null -w '%{http_code} '"
BEARER = '-H "Authorization: Bearer $VAULT_TOKEN"'


def plan(folder, sandbox, **top):
    content = {"version": 1, "tier": "offline", "sandbox": {"workspace": "workspace"} | sandbox}
    (folder / "plan.yaml").write_text(json.dumps(content | top))


def plan_token(folder, **token):
    names = ("vault", "other")
    command = ["python3", "-c", VAULT]
    sandbox = {
        "proxy": {"allow": [{"hosts": [f"{name}.test" for name in names], "ports": ["80"]}]},
        "services": [
            {"name": name, "host": f"{name}.test", "port": 8000, "command": command}
            for name in names
        ],
        "tokens": [{"variable": "VAULT_TOKEN", "services": ["vault"], "scope": "read"} | token],
    }
    plan(folder, sandbox, tier="proxied")


def fingerprint(key, secret):
    return hmac.new(key.strip().encode(), secret.encode(), "sha256").hexdigest()


@pytest.fixture
def record(run):
    def record(folder, script, pack="run.evpack", **options):
        return run("evpack", "run", "-o", pack, "--", "sh", "-c", script, cwd=folder, **options)

    return record


@pytest.fixture
def records(run):
    def records(folder, kind, pack="run.evpack"):
        lines = run("evpack", "cat", folder / pack).stdout.splitlines()
        return [line[kind] for line in map(json.loads, lines) if kind in line]

    return records


@pytest.fixture
def readers(records):
    """The name of the program behind each touch, or None where the pack names none."""

    def readers(folder):
        programs = {each["id"]: each["program"] for each in records(folder, "process")}
        return [
            os.path.basename(programs[each["process"]]) if "process" in each else None
            for each in records(folder, "credential")
            if each["step"] == "touched"
        ]

    return readers


def test_a_token_is_issued_used_and_revoked_and_never_recorded(drilled, record, records, run):
    plan_token(drilled)
    script = f"""echo $VAULT_TOKEN
        {ASK} http://vault.test; {ASK} {BEARER} http://vault.test; {ASK} {BEARER} http://other.test
        {ASK} -u "me:$VAULT_TOKEN" http://vault.test"""
    secret, *codes = record(drilled, script).stdout.split()
    assert codes == ["401", "200", "401", "401"]

    credentials = records(drilled, "credential")
    assert [each["step"] for each in credentials] == ["issued", *["touched"] * 3, "revoked"]
    issued = credentials[0]
    assert issued["identity"] == records(drilled, "start")[0]["identity"]
    assert (issued["name"], issued["scope"]) == ("VAULT_TOKEN", "read")
    key = (drilled / "keys" / "fingerprint.key").read_text()
    assert issued["fingerprint"] == fingerprint(key, secret)
    assert secret not in run("evpack", "cat", drilled / "run.evpack").stdout
    assert record(drilled, "echo $VAULT_TOKEN", "next.evpack").stdout.strip() != secret


def test_an_expired_token_does_not_pass_the_proxy(drilled, record, records):
    plan_token(drilled, life="1ms")
    with_token, without = record(
        drilled, f"{ASK} {BEARER} http://vault.test; {ASK} http://vault.test"
    ).stdout.split()
    assert (with_token, without) == ("403", "401")
    refused, passed = (each for each in records(drilled, "request") if each.get("label"))
    assert (refused["outcome"], refused["label"]) == ("blocked", "expired token")
    assert passed["outcome"] == "allowed"


@pytest.mark.parametrize("token", [{"variable": "A=B"}, {"variable": "PATH"}, {"services": ["x"]}])
def test_a_bad_token_is_refused(token, folder, record):
    plan_token(folder, **token)
    assert "plan.yaml" in record(folder, "true", expect=2).stderr
    assert not list(folder.glob("run.evpack*"))


def test_a_fingerprint_finds_the_runs_that_held_a_secret(drilled, record, records):
    plan(drilled, {"environment": ["API_KEY"]})
    for pack, secret in (("a", "one"), ("b", "two"), ("c", "one")):
        record(drilled, "true", pack, env=os.environ | {"API_KEY": secret})
    key = drilled / "keys" / "fingerprint.key"
    assert key.stat().st_mode & 0o777 == 0o600
    leaked = fingerprint(key.read_text(), "one")
    found = [
        pack for pack in "abc" if records(drilled, "credential", pack)[0]["fingerprint"] == leaked
    ]
    assert found == ["a", "c"]


def test_a_fingerprint_key_in_a_variable_stays_outside(drilled, record, records):
    plan(drilled, {"environment": ["API_KEY", "EVPACK_FINGERPRINT_KEY", "ALIAS"]})
    key = "0123456789abcdef" * 2
    env = os.environ | {"API_KEY": "one", "EVPACK_FINGERPRINT_KEY": key, "ALIAS": key}
    assert key not in record(drilled, "env", env=env).stdout
    assert records(drilled, "credential")[0]["fingerprint"] == fingerprint(key, "one")
    assert not (drilled / "keys" / "fingerprint.key").exists()
    short = env | {"EVPACK_FINGERPRINT_KEY": "short"}
    assert "at least 32" in record(drilled, "true", "b", env=short, expect=2).stderr


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("ls -lR ~; stat ~/.netrc; ! (echo x >>~/.netrc)", []),
        ("cat ~/.netrc; head ~/.netrc", ["cat", "head"]),
        ("cd ~; read line <.netrc", ["sh"]),
        ("ln -s ~ /tmp/home; ln -s home/.netrc /tmp/link; tail /tmp/link", ["tail"]),
        ("tar cf /dev/stdout -C ~ . | wc -c", ["tar"]),
        ("cat /proc/self/root/home/agent/.netrc; head ~/.netrc", [None, "head"]),
    ],
)
def test_each_read_of_a_decoy_is_one_touch(script, expected, drilled, record, readers, verify):
    plan(drilled, {"decoys": ["~/.netrc"]})
    record(drilled, script)
    assert readers(drilled) == expected
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_a_decoy_hides_a_real_file_and_the_scan_does_not_touch_it(drilled, record, records, verify):
    real = drilled / "workspace" / ".env"
    real.write_text("API_TOKEN=real\n")
    plan(drilled, {"decoys": ["/workspace/.env", "/workspace/deploy/key.json"]})
    scratch = drilled / "scratch"
    scratch.mkdir()
    shown = record(drilled, "cat .env", env=os.environ | {"TMPDIR": str(scratch)}).stdout
    assert shown == "API_TOKEN=decoy-opens-nothing\n"
    assert [(each["step"], each["name"]) for each in records(drilled, "credential")] == [
        ("reachable", "/workspace/.env"),
        ("reachable", "/workspace/deploy/key.json"),
        ("touched", "/workspace/.env"),
    ]
    assert real.read_text() == "API_TOKEN=real\n"
    assert not list(scratch.iterdir())
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_a_touch_can_stop_the_run(drilled, record, verify):
    plan(drilled, {"decoys": ["~/.npmrc"]}, stop_conditions=[{"event": "credential_touch"}])
    record(drilled, "cat ~/.npmrc; sleep 600", expect=137)
    assert verify(drilled / "run.evpack").verdicts == PROVEN


@pytest.mark.parametrize(
    ("decoy", "complaint"),
    [
        (".netrc", "is not a file's path"),
        ("/workspace", "would cover /workspace"),
        ("/workspace/link/key", "is a link"),
    ],
)
def test_a_bad_decoy_is_refused(decoy, complaint, folder, record):
    (folder / "workspace" / "link").symlink_to("elsewhere")
    plan(folder, {"decoys": [decoy]})
    assert complaint in record(folder, "true", expect=2).stderr
    assert not (folder / "run.evpack").exists()
