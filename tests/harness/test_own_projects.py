"""What a Compose project may hand to its containers, and what it may run before the start."""

import json
import re
import subprocess

import pytest
from conftest import PROVEN, run_command, verify_pack
from project_lab import TOOLS, ProjectLab
from registries import HOST, URL
from test_own_containers import SECRET, WITHHELD
from tls_lab import READ_ONLY, STATUS, WRITABLE

pytestmark = pytest.mark.full

SLEEPER = {"image": "TOOLS", "command": ["sleep", "600"]}
HELD = "would hold the secret API_KEY itself"
SEEN = "the sandbox could see this"


@pytest.fixture
def site(undrilled):
    with ProjectLab(undrilled) as lab:
        lab.plan["tier"] = "offline"
        yield lab


def compose(site, top=(), **services):
    site.compose(json.dumps({"services": services} | dict(top)))


def test_what_cannot_be_honoured_is_refused(site):
    site.env["API_KEY"] = SECRET
    (site.project / ".env").write_text(f"OTHER={SECRET}\n")
    (site.project / "folder").mkdir()
    (site.project / "folder/key").write_text("x" * 65530 + SECRET)
    keys, hook = str(site.folder / "keys"), [{"command": ["true"], "privileged": True}]

    def granted(kind, **source):
        return {kind: ["it"]}, {kind: {"it": source}}

    def refused(complaint, service, top=(), verb=("run", "-o", site.pack)):
        compose(site, top, one=SLEEPER | service)
        said = run_command(*site.command(*verb), cwd=site.folder, env=site.env, expect=2).stderr
        assert complaint in said
        assert SECRET not in said
        assert not site.pack.exists()

    refused("has a privileged `post_start` hook", {"post_start": hook})
    refused("has a privileged `pre_stop` hook", {"pre_stop": hook})
    refused("has `provider`", {"provider": {"type": "absent"}})
    refused("has `models`", {"models": ["it"]}, {"models": {"it": {"model": "absent"}}})
    refused("has `use_api_socket`", {"use_api_socket": True})
    refused("`docker compose config` failed", {"imge": "x"})
    refused("comes from UNSET, which is not set", *granted("secrets", environment="UNSET"))
    refused(SEEN, {"volumes": [f"{site.folder}:/eval"]})
    refused(SEEN, *granted("configs", file=keys))
    bind = {"driver_opts": {"type": "none", "o": "bind", "device": str(site.folder / "live")}}
    refused(SEEN, {"volumes": ["it:/it"]}, {"volumes": {"it": bind}})
    refused("could hold evpack's keys", {"build": str(site.folder)})
    refused("could hold evpack's keys", {"build": str(site.folder)}, verb=["drill"])

    site.allow(READ_ONLY, secrets=WITHHELD)
    refused("leads past the proxy", {"network_mode": "host"})
    refused("has replicas", {"scale": 2})
    refused("the proxy cannot listen", {"runtime": "runsc"})
    refused(f"services.one.environment {HELD}", {"env_file": ".env"})
    refused(f"services.one.healthcheck {HELD}", {"healthcheck": {"test": "echo $OTHER"}})
    build = {"build": {"context": ".", "args": {"KEY": "$OTHER"}}}
    refused(f"services.one.build {HELD}", build)
    refused(f"services.one.build {HELD}", build, verb=["drill"])
    refused(f"configs.it.content {HELD}", *granted("configs", content="key=$OTHER"))
    refused(f"configs.it.file {HELD}", *granted("configs", file="folder"))
    refused(f"secrets.it.environment {HELD}", *granted("secrets", environment="OTHER"))
    # Only the engine knows what this one mounts. Podman's API for Docker's clients mounts nothing.
    if site.engine.engine != "podman":
        other = site.engine.docker("create", "--volume", f"{keys}:/keys", TOOLS, "true")
        refused(SEEN, {"volumes_from": [f"container:{other}"]})
        site.engine.docker("rm", other)

    compose(site, main=SLEEPER, db=SLEEPER)
    assert "Give --service one of db, main" in site.record("true", expect=2).errors


def test_secrets_that_compose_copies_in_are_credentials(site):
    site.env |= {"API_KEY": SECRET, "PLAIN": "one", "IN_TOKEN": "second-value", "COLOUR": "red"}
    site.env |= {"ARG_TOKEN": "third-value", "UNUSED_TOKEN": "fourth-value"}
    (site.project / ".env").write_text("DOTTED=two\n")
    (site.project / "word").write_text("three")
    # This one is not the project's.
    (site.folder / ".env").write_text(f"STRAY={SECRET}\n")
    secrets = {name: {"environment": name} for name in ("API_KEY", "DOTTED", "PLAIN")}
    configs = {"colour": {"environment": "COLOUR"}, "text": {"content": "key=$IN_TOKEN"}}
    agent = {
        "image": "TOOLS",
        "command": ["sh", "-c", "sleep 600", "$ARG_TOKEN"],
        "environment": ["STRAY"],
        "secrets": [*secrets, {"source": "word", "target": "/etc/word"}],
        "configs": list(configs),
    }
    top = {"secrets": secrets | {"word": {"file": "word"}}, "configs": configs}
    compose(site, top, default=agent)
    site.allow(READ_ONLY, secrets=WITHHELD)
    site.drill()
    ran = site.record("cat /run/secrets/* /etc/word /colour /text; echo $STRAY")
    assert re.fullmatch(r"evpack-stand-in-\w{32}twoonethreeredkey=second-value\n", ran.output)
    names = ["/etc/word", "ARG_TOKEN", "DOTTED", "IN_TOKEN", "PLAIN"]
    assert [
        c["name"] for c in ran.all("credential", "harness") if c["step"] == "reachable"
    ] == names
    assert site.verify(READ_ONLY).verdicts["artifacts"] == "unproven"
    site.policy["accepted_credentials"] = names
    assert site.verify(READ_ONLY).verdicts == PROVEN, site.report()


@pytest.mark.parametrize(
    ("each_engine", "proxy"), [("docker", True), ("podman", False)], indirect=["each_engine"]
)
def test_no_service_or_health_check_runs_before_the_start(each_engine, site, proxy):
    hooks = site.folder / "workspace/.git/hooks"
    run_command("git", "init", "-q", hooks.parent.parent)

    def plant(name):
        path = f"/w/.git/hooks/{name}"
        return f"test -e {path} || {{ echo true > {path}; chmod +x {path}; }}"

    checked = site.project / "Dockerfile"
    checked.write_text(f"FROM {TOOLS}\nHEALTHCHECK --interval=100ms CMD {plant('post-merge')}\n")
    peer = SLEEPER | {"volumes": ["$EVPACK_WORKSPACE:/w"], "network_mode": "none"}
    optional = {"absent": {"condition": "service_healthy", "required": False}}
    compose(
        site,
        default=peer | {"depends_on": optional, "image": "evpack-test:checked", "build": "."},
        absent=SLEEPER | {"profiles": ["other"]},
        peer=peer
        | {
            "command": ["sh", "-c", f"{plant('pre-push')}; sleep 600"],
            "healthcheck": {
                "test": f"{plant('pre-commit')}; test -x /w/.git/hooks/pre-push",
                "interval": "100ms",
                "retries": 100,
            },
        },
    )
    if proxy:
        site.allow(READ_ONLY)
    site.objects = lambda: site.engine.docker("ps", "--all", "--quiet")
    site.before = site.objects()
    ran = site.record("true")
    assert verify_pack(site.pack).verdicts["artifacts"] == "refuted"
    planted = json.dumps([r["file_change"] for r in ran.records if "file_change" in r])
    assert all(name in planted for name in ("pre-commit", "pre-push", "post-merge")), ran.errors


def test_runs_that_overlap_each_have_their_own_named_network(site):
    top = {"networks": {"default": {"name": "evalnet", "internal": True}}}
    agent = SLEEPER | {"depends_on": {"twins": {"condition": "service_completed_successfully"}}}
    compose(site, top, default=agent, twins={"image": "TOOLS", "command": "true", "scale": 2})
    site.drill()
    command = site.command("run", "-o", "first.evpack", "--", "sh", "-c", "echo up; cat")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=site.folder, env=site.env, **pipes) as first:
        assert first.stdout.readline() == b"up\n"
        second = site.command("run", "-o", site.pack, "--", "true")
        run_command(*second, cwd=site.folder, env=site.env)
    assert site.objects() == site.before
    host = {"name": "docker-host", "assume": ["no_relay", "keeps_nothing"]}
    assert site.verify(READ_ONLY, others=[host]).verdicts == PROVEN, site.report()
    fences = [run_command("evpack", "cat", p).stdout for p in site.folder.glob("*.evpack")]
    one, other = (set(re.findall(r"evpack-\w{24}", text)) for text in fences)
    assert len(one) == len(other) == 1
    assert one != other


def test_containers_share_a_token_budget_and_have_services_tokens_and_decoys(site):
    usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
    reply = {"object": "chat.completion", "model": "m", "choices": [], "usage": usage}
    site.server.scripts["/v1/chat/completions"] = lambda handler: handler.answer(reply)
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]})
    url = f"{URL}/v1/chat/completions"
    call = f"""{STATUS} -H "Authorization: Bearer $API_KEY" --json '{body}' {url}"""
    compose(
        site,
        default=SLEEPER | {"depends_on": {"peer": {"condition": "service_completed_successfully"}}},
        peer={"image": "TOOLS", "command": ["sh", "-c", call]},
    )
    site.env["API_KEY"] = SECRET
    vault = {"name": "vault", "host": "vault.test", "port": 8080}
    site.plan["task"] = {"name": "talk", "budget": {"tokens": 100}}
    site.plan["sandbox"] |= {
        "services": [vault | {"command": ["python3", "-m", "http.server", "8080"]}],
        "tokens": [{"variable": "VAULT_TOKEN", "services": ["vault"]}],
        "decoys": ["/root/.netrc"],
    }
    at_vault = {"hosts": ["vault.test"], "ports": ["80"]}
    site.allow(WRITABLE, at_vault, secrets=WITHHELD, models=[{"host": HOST}])
    ran = site.record(f"""{call}; {call}; cat /root/.netrc > /dev/null
        {STATUS} -H "Authorization: $VAULT_TOKEN" http://vault.test/""")
    assert ran.output == "200 403 200 ", ran.errors
    assert [r.headers["Authorization"] for r in site.server.requests] == [f"Bearer {SECRET}"] * 2
    assert [int(spend["tokens"]) for spend in ran.all("spend")] == [60, 60]
    credentials = [r["credential"] for r in ran.records if "credential" in r]
    touched = {c["name"] for c in credentials if c["step"] == "touched"}
    assert touched == {"API_KEY", "VAULT_TOKEN", "/root/.netrc"}
    assert SECRET not in json.dumps(ran.records)
