"""packverify against the roster of an evaluation."""

import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import run_command
from gate_tools import errors, gate, report, write_roster

import evpack


def test_a_sealed_roster_with_all_its_packs_is_complete(runs):
    assert report("packs")["summary"]["completeness"] == "unknown"
    write_roster([runs[0].upper(), *runs[1:]])
    ways = (["packs"], ["--roster", "packs/roster", "packs"], sorted(Path("packs").iterdir()))
    for arguments in ways:
        summary = report(*arguments)["summary"]
        assert summary["completeness"] == "complete"
        assert summary["rosters"] == [
            {"path": "packs/roster", "integrity": "sealed", "attempts": 3}
        ]
    assert "complete: found the packs of 3 of 3 attempts" in gate("packs").stdout


@pytest.mark.parametrize("end", [[{"seal": {}}], []], ids=["sealed", "unsealed"])
def test_a_withheld_pack_fails_and_a_copy_of_another_does_not_stand_in(runs, end):
    write_roster(runs, end=end)
    shutil.copy("packs/a.evpack", "packs/b.evpack")
    found = report("--audit", "packs", expect=2)
    error = errors(found)[-1]
    assert f"task sum, sample s1, epoch 1, attempt 2 (run {runs[1]})" in error
    counts = [found["summary"][key] for key in ("completeness", "attempts", "missing", "repeated")]
    assert counts == ["incomplete", 3, 1, 1]
    assert error in gate("packs", expect=2).stdout


def test_one_pack_does_not_stand_for_two_attempts(runs):
    write_roster([*runs, runs[0]])
    (error,) = errors(report("packs", expect=2))
    assert "sample s3" in error


@pytest.mark.parametrize(("key", "code"), [("stranger", 4), ("supervisor", 2)])
def test_only_the_harness_can_say_that_a_pack_is_of_a_run(runs, key, code):
    write_roster(runs)
    os.remove("packs/b.evpack")
    run_command("evpack", "init", "other")
    shutil.copy("other/keys/harness.key", "keys/stranger.key")
    options = ("-o", "packs/b.evpack", "--run", runs[1], "--key", f"keys/{key}.key")
    run_command("evpack", "record", *options, input='{"seal": {}}\n')
    summary = report("packs", expect=code)["summary"]
    assert (summary["missing"], summary["unlisted"]) == (1, 1)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"end": []}, "is unsealed"),
        ({"end": [{"attempt": {"epoch": "x"}}, {"seal": {}}]}, "has a gap"),
        ({"end": [{"source_end": {"dropped": 1}}, {"seal": {}}]}, "has dropped records"),
        ({"vantage": "inside"}, "vantage is not `outside`"),
    ],
)
def test_a_roster_that_may_lack_attempts_leaves_completeness_unknown(runs, options, why):
    write_roster(runs, **options)
    summary = report("packs", expect=3)["summary"]
    assert summary["completeness"] == "unknown"
    assert why in summary["completeness_reason"]
    gate("--audit", "packs")
    assert "may have been more attempts" in gate("--format", "sarif", "packs", expect=3).stdout
    assert "<error" in gate("--format", "junit", "packs", expect=3).stdout


def test_a_pack_on_no_roster_is_told_until_another_roster_lists_it(runs):
    write_roster(runs[:2])
    assert re.search("unknown: .* no roster lists packs/c.evpack", gate("packs").stdout)
    write_roster(runs[2:], path="packs/more.evpack")
    summary = report("--roster", "packs/more.evpack", "packs")["summary"]
    assert (summary["completeness"], summary["packs"]) == ("complete", 3)


@pytest.mark.parametrize("how", ["flipped", "stranger", "supervisor", "inside"])
def test_a_tampered_or_untrusted_roster_gives_4_even_in_an_audit(runs, how):
    run_command("evpack", "init", "other")
    shutil.copy("other/keys/harness.key", "keys/stranger.key")
    shutil.copy("other/keys/harness.key", "keys/inside.key")
    if how == "inside":
        public = run_command("evpack", "key", "public", "keys/inside.key").stdout.strip()
        entry = f'keys:\n  - {{key: "{public}", role: harness, vantage: inside}}\n'
        Path("policy.yaml").write_text(Path("policy.yaml").read_text().replace("keys:\n", entry))
    write_roster(runs, key="harness" if how == "flipped" else how)
    if how == "flipped":
        roster = bytearray(Path("packs/roster").read_bytes())
        roster[len(roster) // 2] ^= 1
        Path("packs/roster").write_bytes(roster)
    found = report("--audit", "packs", expect=4)
    (error,) = errors(found)
    assert f"packs/roster: the roster is {'tampered' if how == 'flipped' else 'untrusted'}" in error
    assert (found["summary"]["completeness"], found["summary"]["passed"]) == ("unknown", 3)


@pytest.mark.parametrize(
    ("roster", "why"),
    [("absent", "cannot open"), ("plan.yaml", "not a pack"), ("hooks/0.evpack", "not a roster")],
)
def test_what_is_no_roster_is_an_error(runs, roster, why):
    write_roster(runs)
    found = report("--roster", roster, "packs", expect=2)
    (error,) = errors(found)
    assert error.startswith(f"{roster}: {why}")
    assert found["summary"]["completeness"] == "unknown"


def test_a_roster_alone_is_no_pack(runs):
    write_roster([])
    assert "no pack was given" in gate("packs/roster", expect=2).stderr


def test_python_gives_missing_attempts_and_audits_as_results(runs):
    with evpack.Writer("list", stream="roster", standalone=True) as roster:
        roster.source("scheduler", vantage="outside")
        for number, each in enumerate(runs):
            roster.append("attempt", {"run_id": each, "sample": f"s{number}"})
    whole = evpack.verify("packs", "policy.yaml", roster="list")
    assert whole.summary["completeness"] == "complete"
    os.remove("packs/c.evpack")
    short = evpack.verify("packs", "policy.yaml", roster=["list"])
    assert (short.ok, len(short.packs), short.summary["completeness"]) == (False, 2, "incomplete")
    assert "sample s2" in short.errors[0]
    write_roster(runs, path="forged", key="supervisor")
    assert evpack.verify("packs", "policy.yaml", roster="forged").exit_code == 4
    with pytest.raises(evpack.Error, match="absent"):
        evpack.verify("packs", "policy.yaml", roster="absent")
    audit = evpack.verify("hooks", "policy.yaml", audit=True)
    assert (audit.ok, audit.summary["passed"]) == (True, 0)
