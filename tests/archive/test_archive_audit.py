"""What an archive's audit catches, and what it must let pass."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import archive_tools
import pytest
from archive_tools import (
    add,
    archive,
    audit,
    audited,
    contents,
    entries,
    entry_file,
    errors,
    object_file,
    pointer_file,
    record,
    stream,
)
from conftest import ROOT, run_command

recorded, runs = archive_tools.recorded, archive_tools.runs

VECTORS = ROOT / "testdata" / "vectors"


@pytest.fixture
def ids(folder, monkeypatch):
    """Works beside an archive of five streams."""
    monkeypatch.chdir(folder)
    return add(*(stream(f"{number}.evpack") for number in range(5)))


def edit_policy(old, new):
    text = Path("policy.yaml").read_text()
    assert old in text
    Path("policy.yaml").write_text(text.replace(old, new, 1))


def new_key(name):
    run_command("evpack", "key", "new", f"{name}.key")
    return public(f"{name}.key")


def public(key):
    return run_command("evpack", "key", "public", key).stdout.strip()


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def verify_json(*packs, policy="policy.yaml"):
    command = ("packverify", "--policy", policy, "--format", "json", *packs)
    return json.loads(run_command(*command, expect=None).stdout)


def test_proven_runs_pass_with_their_drill_and_fence_test(runs):
    run_command("evpack", "fence-test", "-o", "fence.evpack")
    add("packs", "drills", "fence.evpack")
    assert len(entries()) == 4
    result = audit()
    assert result.stderr == ""
    assert re.search(r"added +.* after the run, as entry 1\n", result.stdout)
    assert re.search(r"ledger +evpack-archive/[0-9a-f]{32}, size 4; without", result.stdout)
    assert audited()["summary"]["passed"] == 2


def test_verdicts_count_as_in_packverify(runs):
    add("packs", "hook.evpack")
    assert "A4" in audit(expect=1).stdout
    audit("--audit")
    object_file(entries()[2][2]).unlink()
    audit("--audit", expect=4)


@pytest.mark.parametrize("jobs", [1, 3])
def test_every_vector_gets_the_result_that_packverify_gives(folder, monkeypatch, shifted, jobs):
    monkeypatch.chdir(folder)
    policy = (VECTORS / "proxied.yaml").read_text()
    key = json.dumps({"key": public("keys/archive.key"), "role": "archive"})
    Path("policy.yaml").write_text(policy.replace("keys:\n", f"keys:\n  - {key}\n", 1))
    # The vectors' dates are fixed, and no entry may be older.
    archive("add", VECTORS, expect=None, env=shifted(3_000_000_000 - int(time.time())))
    found = [pack for pack in audited("--jobs", jobs, expect=4)["packs"] if "error" not in pack]
    assert len(found) > 20
    expected = verify_json(*(pack["path"] for pack in found))["packs"]
    for pack, alone in zip(found, expected, strict=True):
        assert pack["preconditions"].pop()["verdict"] == "proven"
        assert pack.pop("archived") and not alone.pop("archived")
        if "archived_drill_failed" not in json.dumps(pack):
            assert {key: pack[key] for key in alone} == alone


def test_every_report_can_be_written_and_none_into_the_archive(runs):
    add("packs", "hook.evpack")
    forms = ["json", "sarif", "junit", "markdown", "html", "attestation"]
    reports = [word for form in forms for word in ("--report", f"{form}=out.{form}")]
    audit(*reports, "--sign", "keys/supervisor.key", expect=1)
    for form in forms[:-1]:
        assert "pre-push" in Path(f"out.{form}").read_text()
    assert len(Path("out.attestation").read_text().splitlines()) == 3
    before = contents()
    for option in (f"--report=json={entry_file(0)}", "--save-checkpoint=arc/index/x"):
        assert "is inside the archive" in audit(option, expect=2).stderr
    assert contents() == before


def test_a_copy_of_the_bytes_alone_audits_and_grows(ids):
    for path, data in contents().items():
        copy = Path("copy", *path.parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(data)
        copy.chmod(0o444)
    assert audit(folder="copy").stdout == audit().stdout
    add(stream("new.evpack"), folder="copy")
    assert audit(folder="copy").stderr == ""


@pytest.mark.parametrize(
    ("damage", "how"),
    [
        (Path.unlink, "was deleted"),
        (lambda path: shutil.copy(stream("other.evpack"), path), "was edited or swapped"),
        (lambda path: flip(path, 200), "was edited or swapped"),
        (lambda path: flip(path, 0), "was edited or swapped"),
        (lambda path: os.truncate(path, 100), "was edited or swapped"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "was swapped"),
    ],
)
def test_a_pack_that_is_not_its_entrys_is_named(ids, damage, how):
    path = object_file(ids[2])
    damage(path)
    (error,) = errors(expect=4)
    assert error.startswith(f"{path}: the pack of entry 2 {how}")
    assert error in audit(expect=4).stdout


def test_a_changed_byte_in_any_file_fails_the_audit(ids):
    for path, data in contents().items():
        step = 29 if path == entry_file(3) else len(data) // 2
        for at in range(0, len(data), step):
            flip(path, at)
            assert str(path) in audit(expect=4).stderr, (path, at)
            path.write_bytes(data)


def test_removed_and_reordered_entries_are_named(ids):
    one, two = entry_file(0).read_bytes(), entry_file(2).read_bytes()
    entry_file(2).unlink()
    assert errors(expect=4)[0].startswith(f"{entry_file(2)}: entry 2 was removed")
    entry_file(0).write_bytes(two)
    entry_file(2).write_bytes(one)
    assert [error.split(":")[0] for error in errors(expect=4)] == [
        str(entry_file(index)) for index in (0, 2)
    ]


def test_an_entry_of_another_ledger_with_the_same_key_is_named(ids):
    add(*(f"{number}.evpack" for number in range(5)), folder="other")
    shutil.copy("other/ledger/000/000/004", entry_file(4))
    assert "entry 4 was edited: the checkpoint is of another ledger" in errors(expect=4)[0]


def test_a_deleted_pointer_is_named(ids):
    pointer_file(ids[1]).unlink()
    assert errors(expect=4)[0].startswith(f"{pointer_file(ids[1])}: the pointer to entry 1")


def test_a_rollback_shows_by_what_it_leaves_or_against_a_kept_checkpoint(ids):
    audit("--save-checkpoint", "kept")
    kept = Path("kept").read_text()
    entry_file(4).unlink()
    assert "rolled back: entry 4 of this pack was removed" in errors(expect=4)[0]
    pointer_file(ids[4]).unlink()
    assert f"{object_file(ids[4])}: is in no entry" in audit().stderr
    object_file(ids[4]).unlink()
    assert "a rollback would go unseen" in audit().stdout

    both = ("--checkpoint", "kept", "--save-checkpoint", "kept")
    (error,) = errors(*both, expect=4)
    assert "rolled back: its size is 4, and was 5 in the checkpoint kept at kept:1" in error
    add(stream("x.evpack"), stream("y.evpack"))
    assert "the ledger was rewritten" in errors(*both, expect=4)[0]
    shutil.rmtree("arc")
    assert "not an archive" in audit(expect=2).stderr
    assert "rolled back: its size is 0" in errors(*both, expect=4)[0]
    add(*(f"{number}.evpack" for number in range(5)))
    assert "the ledger was replaced" in errors(*both, expect=4)[0]
    assert Path("kept").read_text() == kept


def test_a_kept_checkpoint_moves_on_and_survives_an_editor(ids):
    audit("--save-checkpoint", "kept")
    old = Path("kept").read_text()
    add(stream("x.evpack"))
    assert "give it as --checkpoint too" in audit("--save-checkpoint", "kept", expect=2).stderr
    assert "extends the kept" in audit("--checkpoint", "kept", "--save-checkpoint", "kept").stdout
    new = Path("kept").read_text()
    assert [text.splitlines()[1] for text in (old, new)] == ["5", "6"]
    Path("mailed").write_bytes(("\ufeff" + old + "\n" + new).replace("\n", " \r\n").encode())
    audit("--checkpoint", "mailed")
    Path("kept").write_text(new.replace("\n6\n", "\n7\n"))
    assert "kept:1: no `archive` key" in audit("--checkpoint", "kept", expect=2).stderr
    assert "holds no checkpoint" in audit("--checkpoint", "plan.yaml", expect=2).stderr


def test_stray_files(ids):
    Path("arc/README").touch()
    Path("arc/objects/.DS_Store").touch()
    assert re.fullmatch(r"evpack: warning: arc/objects/\.DS_Store: .*\n", audit().stderr)
    Path("arc/objects/\x1b[2J.evpack").touch()
    assert errors(expect=2) == [
        r"arc/objects/\x1b[2J.evpack: is no file of an archive; move it out"
    ]


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ("role: observer", "does not have as an outside `archive` key"),
        ("role: archive\n    vantage: inside", "does not have as an outside `archive` key"),
        ("role: archive\n    not_after: 2020-01-01", "was not valid at"),
        ("role: archive\n    not_before: 2200-01-01", "was not valid at"),
        ("role: archive\n    revoked: 2200-01-01", "was revoked"),
    ],
)
def test_the_policy_must_trust_the_ledgers_key(ids, entry, why):
    edit_policy("role: archive", entry)
    result = audit("--save-checkpoint", "kept", expect=4)
    assert why in result.stderr
    assert not Path("kept").exists()


def test_a_new_key_takes_over_only_when_told_to(ids):
    audit("--save-checkpoint", "kept")
    key = new_key("next")
    pack = stream("x.evpack")
    assert "--rotate-from" in archive("add", pack, "--key", "next.key", expect=4).stderr
    add(pack, "--key", "next.key", "--rotate-from", public("keys/archive.key"))
    (error,) = errors(expect=4)
    assert "entry 5 is signed by next+" in error
    assert error.endswith(key)
    revoked = "role: archive\n    revoked: 2020-01-01"
    edit_policy("role: archive", f'{revoked}\n  - key: "{key}"\n    role: archive')
    audit("--checkpoint", "kept")
    archive("add", stream("y.evpack"), expect=4)
    add("y.evpack", "--rotate-from", key)
    assert "which was revoked" in errors(expect=4)[0]


def test_a_stream_of_no_run_fails_if_untrusted_or_damaged(ids):
    new_key("stranger")
    add(record("strange.evpack", [{"seal": {}}], "--standalone", "--key", "stranger.key"))
    flip(stream("bent.evpack"), -30)
    add("bent.evpack")
    strange, bent = errors(expect=4)
    assert "which the policy lacks" in strange
    assert "is damaged" in bent


def test_a_roster_in_a_folder_is_archived_and_called(runs):
    run_ids = [pack["run_id"] for pack in verify_json("packs")["packs"]]
    attempts = [{"attempt": {"task": "t", "sample": run, "run_id": run}} for run in run_ids]
    stream("packs/roster", *attempts)
    os.rename("packs/b.evpack", "withheld.evpack")
    add("packs")
    (error,) = errors(expect=2)
    assert f"no trusted pack of task t, sample {run_ids[1]}" in error
    add("withheld.evpack")
    assert audited()["summary"]["completeness"] == "complete"


def test_an_unsealed_roster_gives_way_to_its_whole_copy(runs):
    run_ids = [pack["run_id"] for pack in verify_json("packs")["packs"]]
    first, second = ({"attempt": {"sample": run, "run_id": run}} for run in run_ids)
    whole = stream("roster", first, {"flush": True}, second).read_bytes()
    Path("early").write_bytes(whole[:-1])
    add("packs", "early")
    assert "is unsealed" in audit(expect=3).stdout
    add("roster")
    assert audited()["summary"]["completeness"] == "complete"


def test_a_file_that_is_cut_before_it_shows_a_run_is_not_passed_over(ids):
    Path("cut").write_bytes(stream("whole").read_bytes()[:-1])
    add("cut")
    (error,) = errors(expect=3)
    assert "entry 5 is unsealed" in error


def test_adding_again_puts_back_a_lost_pointer_and_makes_no_entry(ids):
    pointer_file(ids[1]).unlink()
    assert archive("add", "1.evpack").stdout.startswith("held 1 ")
    assert len(entries()) == 5
    audit()


def test_one_damaged_copy_keeps_no_other_pack_out(ids):
    damaged = object_file(ids[1])
    damaged.unlink()
    damaged.write_bytes(Path("2.evpack").read_bytes())
    result = archive("add", "1.evpack", stream("new.evpack"), expect=4)
    assert damaged.name in result.stderr
    assert result.stdout.startswith("added 5 ")


def test_it_warns_when_attachments_or_a_new_key_are_not_taken(ids):
    packs = ROOT / "testdata" / "v1" / "packs"
    add(packs / "redacted.evpack")
    assert "other attachments" in archive("add", packs / "offline.evpack").stderr
    old = run_command("evpack", "key", "public", "keys/archive.key").stdout.strip()
    run_command("evpack", "key", "new", "next.key")
    rotation = ("--key", "next.key", "--rotate-from", old)
    assert "no entry was made" in archive("add", "1.evpack", *rotation).stderr


def test_a_backdated_entry_is_flagged_and_a_late_one_shown(runs, shifted):
    add("packs/a.evpack", env=shifted(-86400))
    add("packs/b.evpack", env=shifted(3 * 86400))
    first, second = audited(expect=3)["packs"]
    (finding,) = first["preconditions"][3]["findings"]
    assert re.match("entry 0 is backdated: .* the pack has a record of", finding["message"])
    assert {claim["verdict"] for claim in first["claims"].values()} == {"unproven"}
    assert second["preconditions"][3]["verdict"] == "proven"
    assert "added      3 days after the run, as entry 1" in audit(expect=3).stdout
    add("drills")
    (error,) = errors(expect=2)
    assert re.search("entry 2 is backdated: .* the entry before it says", error)


def test_a_backdated_redaction_does_not_hide_a_backdated_entry(runs, shifted):
    run_command("evpack", "run", "-o", "c.evpack", "--attach", "command", "--", "true")
    (first,) = add("c.evpack", env=shifted(10 * 86400))
    archive("redact", first)
    add("packs/b.evpack")
    (finding,) = audited(expect=3)["packs"][1]["preconditions"][3]["findings"]
    assert finding["code"] == "entry_before_previous"
