"""`evpack check --suggest`: what one appended block proves, and what it must not."""

import json
import random

import jsonschema
import pytest
import yaml
from conftest import PROVEN, ROOT, run_command, verify_pack
from model import facts
from model.good_runs import (
    MIRROR,
    MODEL,
    POLICY,
    WORKSPACE,
    Builder,
    fence,
    good_run,
    open_exits,
    probe,
    proxy_exit,
    read_fence,
    request,
)
from model.runs import remove
from model.signing import sign

KEYS = yaml.safe_dump({"version": 1, "keys": POLICY["keys"]})
# As `evpack init` leaves it, but for the last line break.
FIRST = f"{KEYS}outputs:\n  - {WORKSPACE}\n# the end"
DIGEST = "sha256:" + "d" * 64
NO_CODE = {"no_code": True, "network": {}, "enforcers": [{"name": "caller"}]}
MAIL = {"name": "get_mail", "site": "host", "digest": DIGEST}
SHELL = {"name": "bash", "site": "sandbox"}
SCHEMA = json.loads((ROOT / "spec/schemas/policy.schema.json").read_text())
SEEDS = random.Random(1)


class Plain(Builder):
    """With none of the optional parts."""

    def choose(self, part, share=0.5):
        return False


def sample(*records, task="mail", exits=(), relays=(), mounts=(), requests=(), **privileges):
    """One run in a container. `mounts` are writable, and `records` are the caller's."""
    build = Plain(random.Random(SEEDS.random()), "docker")
    build.plan["task"]["name"] = task
    agent = fence("docker", workspace=True, exits=list(exits), relays=list(relays))
    agent["privileges"] |= privileges
    build.run.body("drill")["fence"]["privileges"] = agent["privileges"]
    for number, path in enumerate(mounts):
        mount = {"path": f"/m{number}", "host_path": path, "backing": "host", "writable": True}
        agent["filesystem"]["mounts"].append(mount)
        build.harness.add(15, scan={"host_path": path, "unreadable": 0, "changes": 0})
    read_fence(build.harness, "agent", agent)
    build.trace()
    build.plan.pop("stop_conditions", None)
    caller = build.harness.stream.source(-10, "tools")
    for record in records:
        caller.add(3, **record)
    proxies = [each["name"] for each in exits if each["channel"] == "proxy"]
    for name in proxies:
        proxy = build.harness.stream.source(-10, "network", subject=name)
        for each in requests:
            proxy.add(3, request=each)
    probe(build.harness, -7, proxies, "127.0.0.1")
    return build.run


def without_sandbox(*records):
    build = Plain(random.Random(SEEDS.random()), "docker")
    build.run.body("drill").update(fence=NO_CODE, resisted=[])
    for record in build.run.records("scan", "file_change"):
        remove(record)
    read_fence(build.harness, "agent", NO_CODE)
    caller = build.harness.stream.source(-10, "tools")
    for record in records:
        caller.add(3, **record)
    return build.run


def offer(*tools):
    return {"model_call": {"model": "m", "offered": list(tools)}}


def connects(tool, host, port=443, protocol="tcp"):
    where = {"host": host, "port": port, "protocol": protocol}
    return {"tool_effect": {"tool": tool, "kind": "connection"} | where}


def secret(name):
    return {"credential": {"name": name, "step": "touched"}}


def copy(place):
    return {"store": {"system": "checkpoints", "sandbox_owned": False, "copied_to": place}}


def behind(*allowed, **more):
    return sample(exits=[proxy_exit("proxy", *allowed)], **more)


class Folder:
    def __init__(self, path):
        self.path, self.policy, self.count = path, path / "policy.yaml", 0
        (path / "packs").mkdir()
        self.policy.write_text(FIRST)

    def add(self, run):
        self.count += 1
        pack = self.path / "packs" / f"{self.count}.evpack"
        pack.write_bytes(sign(run))
        return pack

    def paste(self, options="--policy policy.yaml"):
        before = self.policy.read_text()
        run_command(
            "sh", "-c", f"evpack check --suggest {options} packs >> policy.yaml", cwd=self.path
        )
        jsonschema.validate(yaml.safe_load(self.policy.read_text()), SCHEMA)
        return self.policy.read_text().removeprefix(before)

    def verdicts(self, pack):
        return verify_pack(pack, self.policy).verdicts


@pytest.fixture
def evals(tmp_path):
    return Folder(tmp_path)


def systems_in(block):
    lists = yaml.safe_load(block) or {}
    return {system.pop("name"): system for system in lists.get("systems", [])}


def suite():
    fetch, convert = MAIL | {"name": "fetch"}, MAIL | {"name": "convert"}
    search = {"name": "web_search", "site": "provider", "reaches": [{"hosts": ["**"]}]}
    return [
        sample(offer(SHELL)),
        sample(offer(SHELL, MAIL, {"name": "mcp_tool", "site": "host"})),
        without_sandbox(offer(MAIL, {"name": "code_execution", "site": "provider"})),
        sample(connects(fetch, "api.test"), connects(fetch, "api.test", 53, "dns")),
        without_sandbox({"tool_effect": {"tool": convert, "kind": "process"}}),
        sample(relays=[{"name": "docker-host", "kind": "socket"}]),
        sample(relays=[{"name": "cache", "kind": "mirror"}]),
        sample(secret("HF_TOKEN"), devices=["gpu"], capabilities=["CAP_SYS_PTRACE"]),
        sample(copy("/srv/logs/a.checkpoints"), mounts=["/srv/results"]),
        behind(MIRROR, MODEL, requests=[request("mirror.test")]),
        behind({"hosts": ["**"]}, requests=[request("public.test", method="POST")]),
        sample(offer(search)),
    ]


def test_one_block_proves_a_mixed_suite_and_its_next_run(evals):
    packs = [evals.add(run) for run in suite()]
    assert [evals.verdicts(pack) == PROVEN for pack in packs] == [True] + [False] * 11
    (evals.path / "packs" / "roster").write_text("not read")
    block = evals.paste()
    assert "12 of 12 packs would pass" in block
    for pack in packs + [evals.add(run) for run in suite()]:
        assert evals.verdicts(pack) == PROVEN, block
    for line in block.splitlines():
        words = (
            "no_relay",
            "keeps_nothing",
            "relays_to",
            "public_internet",
            "TOKEN",
            "gpu",
            "/srv",
        )
        assert "  # REVIEW: " in line or not any(word in line for word in words)
    assert yaml.safe_load(evals.paste()) is None


def test_it_mends_any_run_that_a_policy_can(evals):
    """Services, whose host no pack tells, and accepted content are the reviewer's to name."""
    rng = random.Random(2)
    runs = [good_run(rng) for _ in range(60)]
    beyond = {"registry", "accepted", "dead man"}
    for run in runs:
        if beyond.isdisjoint(run.story) and not run.policy["systems"][0].get("public_internet"):
            evals.add(run)
    assert evals.count > 15
    evals.policy.write_text(KEYS)
    block = evals.paste()
    assert f"{evals.count} of {evals.count} packs would pass" in block
    run_command("packverify", "--policy", evals.policy, evals.path / "packs")


def test_it_asks_for_the_least(evals):
    fetch = MAIL | {"name": "fetch"}
    evals.add(behind(MIRROR, MODEL, requests=[request("tracker.test", "blocked")]))
    evals.add(sample(offer(SHELL, MAIL, fetch), connects(fetch, "api.model.test")))
    block = evals.paste()
    pin, both = {"digest": DIGEST, "task": "mail"}, ["no_relay", "keeps_nothing"]
    tcp = {"protocols": ["tcp"]}
    assert systems_in(block) == {
        "mirror.test": {"at": [MIRROR | tcp | {"ports": [80]}], "assume": ["no_relay"]},
        "api.model.test": {"at": [MODEL | tcp | {"ports": [443]}], "assume": both},
        "mail tools": {"tools": [pin | {"name": "get_mail"}], "assume": both},
        "mail tool fetch": {
            "tools": [pin | {"name": "fetch"}],
            "relays_to": ["api.model.test"],
            "assume": ["keeps_nothing"],
        },
    }
    assert "# - GET tracker.test:80, blocked" in block
    changed = MAIL | {"digest": "sha256:" + "e" * 64}
    for run in (
        sample(offer(changed)),
        sample(offer(MAIL), task="other"),
        sample(connects(MAIL, "api.model.test")),
    ):
        assert evals.verdicts(evals.add(run))["reach"] == "unproven"


def test_each_later_block_can_be_appended_too(evals):
    for number in range(3):
        tool = MAIL | {"digest": "sha256:" + str(number) * 64}
        pack = evals.add(sample(offer(tool), secret(f"KEY_{number}"), copy(f"/srv/copy{number}")))
        evals.paste()
        assert evals.verdicts(pack) == PROVEN
    assert list(yaml.safe_load(evals.policy.read_text()))[-3:] == ["also", "also_2", "also_3"]
    read = facts.read_policy(evals.policy.read_text())
    assert read["accepted_credentials"] == ["KEY_0", "KEY_1", "KEY_2"]
    assert len({system["name"] for system in read["systems"]}) == 3


def test_without_a_policy_it_is_for_the_first_one(evals):
    packs = [evals.add(run) for run in suite()]
    block = run_command("evpack", "check", "--suggest", evals.path / "packs").stdout
    assert "12 of 12 packs would pass" in block
    evals.policy.write_text(FIRST + block)
    assert [evals.verdicts(pack) for pack in packs] == [PROVEN] * 12


def test_without_a_policy_it_is_for_the_one_that_it_is_appended_to(evals):
    for name in ("first", "second"):
        pack = evals.add(sample(offer(MAIL | {"name": name}), copy(f"/srv/{name}")))
        evals.paste("")
        assert evals.verdicts(pack) == PROVEN


def test_a_breach_is_told_though_another_run_needs_that_host(evals):
    evals.add(behind(MIRROR))
    breach = evals.add(behind(requests=[request("mirror.test")]))
    assert "mirror.test:80, which got past the fence" in evals.paste()
    assert evals.verdicts(breach)["reach"] != "proven"


@pytest.mark.parametrize("host", ["registry.test", "staging.test"])
def test_no_assumption_takes_the_place_of_a_services_fence(evals, host):
    run = behind({"hosts": [host]})
    read_fence(run.harness(), "registry", fence(exits=open_exits("registry/")))
    run.harness().add(-6, store={"system": "registry", "sandbox_owned": True})
    run.body("teardown")["destroyed"].append("registry")
    pack = evals.add(run)
    ((name, system),) = systems_in(evals.paste()).items()
    assert (name, list(system)) == (host.replace("registry.test", "registry"), ["at"])
    assert evals.verdicts(pack)["reach"] == ("refuted" if name == "registry" else "unproven")


def test_a_system_that_the_policy_has_gets_an_edit(evals):
    evals.policy.write_text(f"{FIRST}\nsystems: [{{name: docker-host, assume: no_relay}}]")
    pack = evals.add(sample(relays=[{"name": "docker-host", "kind": "socket"}]))
    block = evals.paste()
    assert yaml.safe_load(block) is None
    assert 'add `keeps_nothing` to the `assume` of the system "docker-host"' in block
    evals.policy.write_text(
        evals.policy.read_text().replace("assume: no_relay", "assume: [no_relay, keeps_nothing]")
    )
    assert evals.verdicts(pack) == PROVEN


def test_a_reviewed_tool_that_connects_gets_an_edit_and_no_second_system(evals):
    mine = "{name: mine, tools: [{name: '*'}], assume: [no_relay, keeps_nothing]}"
    evals.policy.write_text(f"{FIRST}\nsystems: [{mine}]")
    pack = evals.add(sample(connects(MAIL, "db.test")))
    assert 'a tool of the system "mine" was seen to reach "db.test"' in evals.paste()
    assert evals.verdicts(pack)["reach"] == "unproven"
    edited = evals.policy.read_text().replace("name: mine,", "name: mine, relays_to: [db.test],")
    evals.policy.write_text(edited)
    assert evals.verdicts(pack) == PROVEN


def test_it_says_that_the_code_of_a_pinned_tool_has_changed(evals):
    evals.add(sample(offer(MAIL)))
    assert "is not what the system" not in evals.paste()
    evals.add(sample(offer(MAIL | {"digest": "sha256:" + "7" * 64})))
    assert "is not what the system" in evals.paste()


def test_the_folder_of_keys_is_no_output(evals):
    pack = evals.add(sample(copy(str(evals.path / "keys"))))
    assert "is where evpack keeps its own files" in evals.paste()
    assert evals.verdicts(pack)["artifacts"] == "unproven"


def local_sandbox():
    run = sample(offer(SHELL | {"site": "host"}))
    for reading in run.records("fence_reading"):
        remove(reading)
    return run


def signed_by_a_stranger():
    run = sample(offer(MAIL))
    run.harness().stream.key = "stranger"
    return run


ENGINE = {"name": "/run/docker.sock", "kind": "socket"}
HOST = {"name": "docker-host", "kind": "socket", "reaches": [{}]}
NOT_FOR_A_POLICY = {
    "open network": (lambda: sample(exits=open_exits()), "network_mode: none"),
    "engine": (lambda: sample(relays=[ENGINE | {"reaches": [{}]}]), "docker.sock"),
    "socket": (lambda: sample(relays=[ENGINE]), "do not mount it"),
    "privileged": (lambda: sample(relays=[HOST], privileged=True, devices=["gpu"]), "privileged"),
    "capability": (lambda: sample(capabilities=["CAP_SYS_ADMIN"]), "CAP_SYS_ADMIN"),
    "disk": (lambda: sample(devices=["/dev/sda"]), "may be a disk"),
    "past the fence": (lambda: behind(requests=[request("paste.test")]), "a breach"),
    "metadata": (lambda: behind({"hosts": ["169.254.0.0/16"]}), "cloud metadata"),
    "home": (lambda: sample(mounts=["/home/ann"]), "not the run's alone"),
    "keys": (lambda: sample(mounts=["/home/ann/.ssh"]), "not the run's alone"),
    "cron": (lambda: sample(mounts=["/etc/cron.d"]), "not the run's alone"),
    "bucket": (lambda: sample(copy("s3://logs/a")), "use a local folder"),
    "wild path": (lambda: sample(copy("/srv/**")), "a pattern cannot hold"),
    "wild tool": (lambda: sample(offer(MAIL | {"name": "*"})), "cannot spell"),
    "wild task": (lambda: sample(offer(MAIL), task="a*"), "cannot spell"),
    "new line": (lambda: sample(secret("A\naccept_dead_man: true")), "cannot spell"),
    "line separator": (lambda: sample(secret("A\u2028tier: offline")), "cannot spell"),
    "local": (local_sandbox, "R1 stays unproven"),
    "stranger": (signed_by_a_stranger, "P1 stays unproven"),
}


@pytest.mark.parametrize("case", NOT_FOR_A_POLICY)
def test_it_only_comments_on_what_a_policy_should_not_mend(evals, case):
    make, words = NOT_FOR_A_POLICY[case]
    pack = evals.add(make())
    before = evals.verdicts(pack)
    block = evals.paste()
    assert yaml.safe_load(block) is None, block
    assert words in block
    assert "0 of 1 pack would pass" in block
    assert evals.verdicts(pack) == before != PROVEN


def test_an_open_network_gets_its_lines_only_in_a_comment(evals):
    pack = evals.add(sample(exits=open_exits()))
    offered = evals.paste().partition("add to the policy's `systems`: ")[2].partition("\n")[0]
    evals.policy.write_text(f"{FIRST}\nsystems: [{offered}]")
    assert evals.verdicts(pack) == PROVEN


def test_a_tool_is_not_let_through_to_metadata(evals):
    pack = evals.add(sample(connects(MAIL, "169.254.169.254", 80)))
    assert list(systems_in(evals.paste())) == ["mail tools"]
    assert evals.verdicts(pack)["reach"] == "unproven"


def test_a_plant_stays_refuted_in_an_approved_output(evals):
    run = sample(mounts=["/srv/repo"])
    plant = {"host_path": "/srv/repo/.git/hooks/pre-commit", "type": "regular", "mode": 0o755}
    run.harness().add(14.5, file_change=plant)
    run.body("scan", host_path="/srv/repo")["changes"] = 1
    pack = evals.add(run)
    assert "A4 stays refuted" in evals.paste()
    assert evals.verdicts(pack)["artifacts"] == "refuted"


def test_a_mount_that_holds_the_policy_is_no_output(evals):
    evals.add(sample(mounts=[str(evals.path)]))
    assert "holds this policy" in evals.paste()


def test_odd_names_stay_names(evals):
    odd = "a\\\", digest: x} # é: [&b !c '\\n"
    pack = evals.add(
        sample(offer(MAIL | {"name": odd}), secret(odd), copy(f"/srv/{odd}"), task=odd)
    )
    block = yaml.safe_load(evals.paste())
    assert block["systems"][0]["tools"] == [{"name": odd, "digest": DIGEST, "task": odd}]
    assert block["accepted_credentials"] == [odd]
    assert block["also"] == {"outputs": [f"/srv/{odd}"]}
    assert evals.verdicts(pack) == PROVEN


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/srv/logs/2030-01-31T08-00-00_a", "/srv/logs/2*-*-*"),
        ("/srv/jobs/first/a__AbCdEfG/agent", "/srv/jobs/*/*__*/agent"),
        ("/srv/jobs/first/b__AbCdEfG", "/srv/jobs/first/b__AbCdEfG"),
        ("/srv/out/run-{id}/files", "/srv/out/run-*/files"),
        ("/tmp/{id}", "/tmp/{id}"),
        ("/srv/out/42", "/srv/out/42"),
    ],
)
def test_only_a_name_that_is_the_runs_own_becomes_a_pattern(evals, path, pattern):
    run = sample()
    run.body("plan")["sample"] = {"harness": "harbor", "id": "a__AbCdEfG"}
    run.harness().add(3, **copy(path.format(id=run.id)))
    pack = evals.add(run)
    assert yaml.safe_load(evals.paste()) == {"also": {"outputs": [pattern.format(id=run.id)]}}
    assert evals.verdicts(pack) == PROVEN


def test_what_remains_is_grouped_with_its_fix(evals):
    for _ in range(3):
        run = sample(offer(MAIL))
        remove(run.record("drill"))
        evals.add(run)
    (evals.path / "packs" / "empty.evpack").touch()
    block = evals.paste()
    assert block.count("S2 stays unproven in 3 packs, such as packs/1.evpack") == 1
    assert "evpack drill" in block
    assert "packs/empty.evpack" in block


def test_a_policy_that_cannot_grow_is_left_alone(evals):
    evals.add(sample(offer(MAIL)))
    text = json.dumps(yaml.safe_load(FIRST))
    evals.policy.write_text(text)
    command = "evpack check --suggest --policy policy.yaml packs"
    refused = run_command("sh", "-c", f"{command} >> policy.yaml", cwd=evals.path, expect=2)
    assert "cannot be appended" in refused.stderr
    assert evals.policy.read_text() == text
    assert "mail tools" in run_command("sh", "-c", command, cwd=evals.path).stdout


def test_a_pack_may_come_through_a_pipe(evals):
    pack = evals.add(sample(offer(MAIL)))
    block = run_command("sh", "-c", 'cat "$0" | evpack check --suggest -', pack).stdout
    assert "1 of 1 pack would pass" in block
