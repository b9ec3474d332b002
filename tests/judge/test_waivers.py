"""Waivers, from the policy to the exit code and the report."""

import json
from pathlib import Path

from conftest import run_command
from gate_tools import VECTORS, gate, report


def waive(*waivers):
    usual = {"scope": "*", "owner": "evals", "reason": "on trial", "expires": "2027-01-01"}
    text = (VECTORS / "proxied.yaml").read_text()
    entries = json.dumps([usual | waiver for waiver in waivers])
    Path("policy.yaml").write_text(f"{text}waivers: {entries}\n")


def test_a_refutation_is_waived_only_by_name_in_scope_and_in_time(vectors):
    vectors("slow-drill", times=6)
    (group,) = report("packs", expect=1)["summary"]["groups"]
    named = {"obligation": "S2", "finding": group["finding"]["id"]}
    before, after = ("--at", "2026-12-31", "packs"), ("--at", "2027-01-01", "packs")
    for useless in ({"obligation": "S2"}, named | {"scope": "other"}):
        waive(useless)
        assert "by evals: unused\n" in gate(*before, expect=1).stdout

    waive(named | {"scope": "sum"}, {"obligation": "R3", "expires": "2026-01-01"})
    text = gate(*before).stdout
    assert "refuted but waived in 6 packs: S2" in text
    assert "stop          6 REFUTED" in text
    assert "S2 for sum, by evals: covers 6 packs until 2027-01-01" in text
    assert "R3 for *, by evals: unused, and expired on 2026-01-01" in text
    assert "EXPIRED on 2027-01-01T00:00:00Z, and would cover 6" in gate(*after, expect=1).stdout
    waivers = report(*after, expect=1)["summary"]["waivers"]
    assert [(each["expired"], each["packs"]) for each in waivers] == [(True, 6), (True, 0)]

    alone = gate("--at", "2027-01-01", "packs/slow-drill.evpack", expect=1).stdout
    assert ("EXPIRED" in alone, "unused" in alone) == (True, False)


def test_no_waiver_covers_an_unsealed_pack(vectors):
    vectors("drill-removed")
    waive({"obligation": "S2"}, {"obligation": "S3"})
    found = report("--at", "2026-12-31", "packs", expect=3)
    assert [waiver["packs"] for waiver in found["summary"]["waivers"]] == [0, 0]


def test_a_doubt_that_points_at_another_is_shown_only_once_that_is_waived(runs):
    records = map(json.loads, run_command("evpack", "cat", "packs/a.evpack").stdout.splitlines())
    unprobed = [each for each in records if each["stream"] == "harness" and "probe" not in each]
    text = "".join(json.dumps(each) + "\n" for each in unprobed)
    run_command("evpack", "record", "-o", "harness", "--run", runs[0], input=text)
    run_command("evpack", "join", "-o", "unprobed.evpack", "harness", *Path("drills").iterdir())

    def failing():
        groups = report("unprobed.evpack", expect=3)["summary"]["groups"]
        return {group["obligation"] for group in groups if not group["finding"]["waiver"]}

    assert failing() == {"R3"}
    with open("policy.yaml", "a") as policy:
        policy.write(
            "waivers: [{obligation: r3, scope: '*', owner: a, reason: b, expires: 2099-01-01}]"
        )
    assert failing() == {"A2", "S1"}
