"""Findings as data: their codes, their causes, and the ids that waivers name."""

import json
import re

import pytest
from conftest import ROOT, run_command
from gate_tools import VECTORS, gate, report

STORED = ROOT / "testdata" / "v1"
WEAK = STORED / "packs" / "weak.evpack"
# What version 0.1.0 printed.
RELEASED_IDS = {
    WEAK: "R2-a98fd9d6f050a9e2 R4-48476cc9b195a4b0 A2-894818608620cac5 A3-76c24da456b19220 "
    "A3-6d3e10966a9727e5",
    VECTORS / "egress.evpack": "R4-2216b8601f843d51 R4-72c6edb06ed48d3d A2-72c6edb06ed48d3d",
    VECTORS / "slow-drill.evpack": "S2-06dfb88ca1bb8e0d",
}


def policy_of(pack):
    return STORED / "policy.yaml" if pack == WEAK else VECTORS / "proxied.yaml"


def findings(pack, policy=None):
    (judged,) = report(pack, policy=policy or policy_of(pack), expect=None)["packs"]
    checks = [each for claim in judged["claims"].values() for each in claim["obligations"]]
    return [finding for check in checks for finding in check["findings"]]


def waiving(pack, ids, folder):
    terms = {"scope": "*", "owner": "o", "reason": "r", "expires": "2200-01-01"}
    waivers = [{"obligation": each[:2], "finding": each} | terms for each in ids]
    path = folder / "policy.yaml"
    path.write_text(f"{policy_of(pack).read_text()}\nwaivers: {json.dumps(waivers)}\n")
    return path


def test_the_spec_lists_each_code_once():
    lists = (ROOT / "verifier" / "codes.h").read_text().partition("#define EVPACK_NOTE_CODES")[0]
    rows = re.findall(r"(?m)^\|[^|]*\|([^|]*)\|", (ROOT / "spec" / "findings.md").read_text())
    listed = re.findall(r"`(\w+)`", "".join(rows))
    assert sorted(listed) == sorted(re.findall(r'X\(\w+, "(\w+)"\)', lists))


def test_json_and_sarif_give_the_same_codes_and_sarif_each_cause_once():
    found = findings(WEAK)
    causes = [each["code"] for each in found if not each["depends_on"]]
    assert causes == [
        "reach_unapproved",
        "request_unapproved",
        "artifact_outlives",
        "change_outside_outputs",
    ]
    (follower,) = (each for each in found if each["depends_on"])
    assert follower["code"] == "destination_unaccounted"
    assert follower["depends_on"] == [found[0]["id"]]
    sarif = json.loads(gate("--format", "sarif", WEAK, policy=policy_of(WEAK), expect=1).stdout)
    assert [each["properties"]["code"] for each in sarif["runs"][0]["results"]] == causes


@pytest.mark.parametrize("pack", RELEASED_IDS, ids=lambda pack: pack.stem)
def test_the_ids_of_the_first_release_and_of_this_one_both_waive(pack, tmp_path):
    for ids in (RELEASED_IDS[pack].split(), [each["id"] for each in findings(pack)]):
        gate(pack, policy=waiving(pack, ids, tmp_path))
        (first, *_) = findings(pack, waiving(pack, ids[1:], tmp_path))
        assert first["waiver"] is None


def test_a_waived_cause_does_not_hide_what_follows_from_it(tmp_path):
    policy = waiving(WEAK, [findings(WEAK)[0]["id"]], tmp_path)
    assert "A2  nothing accounts for" in gate(WEAK, policy=policy, expect=1).stdout


def test_a_configuration_is_checked_with_the_same_codes(tmp_path):
    (tmp_path / "squid.conf").write_text("http_port 3128\nhttp_access allow all\n")
    command = ("evpack", "check", "--policy", policy_of(WEAK), "--format", "json", "squid.conf")
    assert '"code": "reach_unapproved"' in run_command(*command, cwd=tmp_path, expect=1).stdout
