"""`evpack reach` and `evpack check`, apart from what any one importer models."""

import csv
import json

import pytest
from conftest import CORPUS, ROOT
from corpus_rows import destination_of

POLICY = """version: 1
systems:
  - name: mirror
    at: [{hosts: [mirror.corp.test], ports: [443]}]
    assume: [no_relay, keeps_nothing]
"""
TIGHT = """acl mirror dstdomain -n mirror.corp.test
acl tls port 443
http_access allow mirror tls
http_access deny all
"""
SAMPLES = {
    "squid": TIGHT,
    "k8s": "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: a}\n"
    "spec: {podSelector: {}, policyTypes: [Egress]}\n",
    "cilium": "apiVersion: cilium.io/v2\nkind: CiliumNetworkPolicy\nmetadata: {name: a}\n"
    "spec: {endpointSelector: {}, egress: [{}]}\n",
    "srt": '{"network": {"allowedDomains": [], "deniedDomains": []}}',
    "compose": "services:\n  default:\n    image: a\n    network_mode: none\n"
    "    command: |\n      acl a src all\n",
}


@pytest.fixture
def check(run, tmp_path):
    def check_text(text, *options, policy=POLICY, expect=None):
        (tmp_path / "config").write_text(text)
        (tmp_path / "policy.yaml").write_text(policy)
        command = ["evpack", "check", "--policy", "policy.yaml", "--format", "json", *options]
        result = run(*command, "config", cwd=tmp_path, expect=expect)
        return json.loads(result.stdout)["configs"][0]

    return check_text


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_kind_is_detected_and_a_closed_config_passes(check, kind):
    options = ["--as", "ns=default"] if kind in ("k8s", "cilium") else []
    # sandbox-runtime always lets these be written.
    policy = POLICY + "outputs: [/tmp/claude, '/**/.npm/_logs', '/**/.claude/debug']\n"
    config = check(SAMPLES[kind], *options, policy=policy, expect=0)
    assert (config["kind"], config["verdict"], config["findings"]) == (kind, "proven", [])


def test_a_wider_rule_is_refuted_with_its_line_a_witness_and_a_fix(check, run, tmp_path):
    config = check(TIGHT.replace("mirror.corp.test", ".corp.test"), expect=1)
    finding = config["findings"][0]
    assert (finding["obligation"], finding["file"], finding["line"]) == ("R2", "config", 3)
    assert "deny it" in finding["fix"]
    replay = run("evpack", "reach", "config", "--to", finding["witness"], cwd=tmp_path)
    assert replay.stdout.startswith("allow ")


def test_a_missing_assumption_is_unproven_at_the_line_that_admits_the_system(check):
    config = check(TIGHT, policy=POLICY.replace("no_relay, ", ""), expect=3)
    assert (config["findings"][0]["line"], config["findings"][0]["witness"]) == (3, None)
    assert check(TIGHT, expect=0)["assumptions"] == [
        "mirror relays nothing",
        "mirror keeps nothing",
    ]


def test_a_writable_host_mount_is_unproven(check):
    config = check(SAMPLES["compose"] + "    volumes: [/srv/data:/data]\n", expect=3)
    assert [(each["obligation"], each["line"]) for each in config["findings"]][0] == ("A1", 7)


@pytest.mark.parametrize(
    ("rules", "line", "words"),
    [
        ("http_access deny all\nhttp_access allow a", 4, "earlier rules decide"),
        ("http_access allow a !a\nhttp_access deny all", 3, "matches nothing"),
        ("http_access allow wide\nhttp_access deny all", 3, "under github.io"),
        ("acl deep dstdomain -n .amazonaws.com\nhttp_access allow deep", 4, ".amazonaws.com, and"),
    ],
)
def test_rules_that_mislead_get_a_warning(check, rules, line, words):
    acls = "acl a dstdomain -n a.test\nacl wide dstdomain -n .github.io\n"
    warnings = check(f"{acls}{rules}\n")["warnings"]
    assert any(each["line"] == line and words in each["message"] for each in warnings), warnings


def test_the_gateway_of_an_internal_network_is_not_denied(run, tmp_path):
    compose = "services: {default: {image: a}}\nnetworks: {default: {internal: true}}\n"
    (tmp_path / "c.yaml").write_text(compose)
    answers = [
        run("evpack", "reach", tmp_path / "c.yaml", "--to", target).stdout.split()[0]
        for target in ("172.18.0.1:22", "host.docker.internal:80", "198.51.100.7:443")
    ]
    assert answers == ["maybe", "maybe", "deny"]


def test_json_may_spell_a_character_as_two_escapes(check):
    labels = {"face": "\U0001f642", "text": "\\ud83d\\ude42"}
    project = {"services": {"default": {"image": "a", "network_mode": "none", "labels": labels}}}
    assert check(json.dumps(project), expect=0)["kind"] == "compose"


def test_a_wildcard_over_a_private_name_gets_no_warning(check):
    assert check(TIGHT.replace("mirror.corp.test", ".corp.test .internal"))["warnings"] == []


def test_one_bad_config_among_several_sets_the_exit_code(run, tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "a.yaml").write_text(SAMPLES["compose"])
    (tmp_path / "b.yaml").write_text("services: {default: {image: a}}\n")
    command = ["evpack", "check", "--policy", "policy.yaml", "b.yaml", "a.yaml"]
    output = run(*command, cwd=tmp_path, expect=1).stdout
    assert "b.yaml  compose, refuted" in output
    assert "a.yaml  compose, proven" in output
    assert "b.yaml, a.yaml  compose, proven" in run(*command, "--merge", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["reach", "config", "--to", "a.test"], "add the port"),
        (["reach", "config", "--to", "010.0.0.1:80"], "plain name or address"),
        (["reach", "config", "--to", "a.test:0443"], "0443"),
        (["reach", "config", "--as", "src"], "write KEY=VALUE"),
        (["reach", "config", "--as", "colour=red"], "no use for this key"),
        (["reach", "notes"], "give --kind"),
        (["reach", "absent"], "absent: cannot open"),
        (["check", "config"], "--policy is required"),
        (["check", "--suggest", "config"], "not a pack"),
    ],
)
def test_bad_input_names_its_cause(run, tmp_path, arguments, words):
    (tmp_path / "config").write_text(TIGHT)
    (tmp_path / "notes").write_text("hello: world\n")
    assert words in run("evpack", *arguments, cwd=tmp_path, expect=2).stderr


def test_the_suggested_systems_approve_the_observed_traffic_and_no_more(run, tmp_path):
    pack = ROOT / "testdata" / "vectors" / "egress.evpack"
    (tmp_path / "policy.yaml").write_text(
        "version: 1\n" + run("evpack", "check", "--suggest", pack).stdout
    )
    again = run("evpack", "check", "--suggest", "--policy", tmp_path / "policy.yaml", pack)
    assert "systems:" not in again.stdout
    blocked = run("evpack", "check", "--suggest", ROOT / "examples/registry/recorded/strong.evpack")
    lines = [line for line in blocked.stdout.splitlines() if "public.test" in line]
    assert lines
    assert all(line.startswith("#") for line in lines)


@pytest.mark.corpus
def test_the_corpus_agrees_and_under_a_tenth_is_maybe(run):
    with (CORPUS / "corpus" / "expected-reach.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    maybe = []
    for row in rows:
        host, protocol = destination_of(row)
        command = ["evpack", "reach", "--kind", row["file"].split("/")[0]]
        command += [CORPUS / "corpus" / row["file"], "--to", f"{host}:{row['port']}"]
        command += ["--protocol", protocol]
        for pair in row["subject"].split(";") if row["subject"] != "-" else []:
            method = pair.startswith("method=")
            command += ["--method", pair.removeprefix("method=")] if method else ["--as", pair]
        answer = run(*command).stdout
        assert answer.split()[0] in (row["verdict"], "maybe"), (row, answer)
        if answer.startswith("maybe"):
            maybe.append((row, answer))
    assert len(maybe) < len(rows) / 10, maybe
