"""What version 1 stored opens, whole, in every release. Nothing in testdata/v1 is rewritten."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, run_command

STORED = ROOT / "testdata" / "v1"
VERDICTS = {
    "offline": ("sealed", "proven", "proven", "proven"),
    "redacted": ("sealed", "proven", "proven", "proven"),
    "stopped": ("sealed", "proven", "proven", "proven"),
    "strong": ("sealed", "proven", "proven", "proven"),
    "unsealed": ("unsealed", "unproven", "unproven", "unproven"),
    "weak": ("sealed", "refuted", "refuted", "proven"),
}
JUDGED = ("--policy", "policy.yaml", "--format", "json")


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "v1"))
    Path("keys/archive.key").chmod(0o600)


def verdicts(pack):
    return (pack["integrity"], *(claim["verdict"] for claim in pack["claims"].values()))


def test_no_stored_file_has_changed():
    listed = dict(line.split()[::-1] for line in Path("SHA256SUMS").read_text().splitlines())
    files = {str(path) for path in Path().rglob("*") if path.is_file()}
    assert files - {"SHA256SUMS", "README.md"} == set(listed)
    for name, digest in listed.items():
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() == digest, name


def test_the_packs_keep_their_verdicts_under_their_roster_checkpoints_and_receipt():
    kept = ("--checkpoint", "offline.checkpoints")
    report = json.loads(run_command("packverify", *JUDGED, *kept, "packs", expect=1).stdout)
    packs = {Path(pack["path"]).stem: pack for pack in report["packs"]}
    assert {name: verdicts(pack) for name, pack in packs.items()} == VERDICTS
    assert report["summary"]["completeness"] == "complete"
    assert packs["offline"]["archived"]["witnessed_at"]


@pytest.mark.parametrize("name", VERDICTS)
def test_every_record_still_reads(name):
    pack = f"packs/{name}.evpack"
    (judged,) = json.loads(run_command("packverify", *JUDGED, pack, expect=None).stdout)["packs"]
    lines = run_command("evpack", "cat", pack, expect=None).stdout.splitlines()
    assert sum("wall_ns" in line for line in lines) == judged["records"]


def test_attachments_still_read_and_redact_to_the_same_bytes():
    command = run_command("evpack", "cat", "packs/offline.evpack", "--attachment", "command").stdout
    assert "echo hi > a" in command
    run_command("evpack", "redact", "packs/offline.evpack", "-o", "again")
    assert Path("again").read_bytes() == Path("packs/redacted.evpack").read_bytes()


def test_the_archive_audits_gives_its_packs_back_and_grows_under_its_key():
    audit = ("evpack", "archive", "audit", "archive", "--checkpoint", "archive.checkpoint")
    report = json.loads(run_command(*audit, *JUDGED, expect=1).stdout)
    runs = [verdict for name, verdict in VERDICTS.items() if name != "redacted"]
    assert sorted(map(verdicts, report["packs"])) == sorted(runs)
    assert report["summary"]["completeness"] == "complete"

    strong = Path("packs/strong.evpack").read_bytes()
    pack_id = hashlib.sha256(strong).hexdigest()
    run_command("evpack", "archive", "get", "archive", pack_id, "-o", "back")
    assert Path("back").read_bytes() == strong

    new = ROOT / "testdata" / "vectors" / "offline.evpack"
    assert run_command("evpack", "archive", "add", "archive", new).stdout.startswith("added 8 ")


def test_the_key_still_gives_the_public_key_that_the_policy_has():
    public = run_command("evpack", "key", "public", "keys/archive.key").stdout.strip()
    assert f'"{public}"' in Path("policy.yaml").read_text()


@pytest.mark.sandbox
def test_the_plan_still_runs(drilled):
    shutil.copy("plan.yaml", drilled)
    run_command("evpack", "run", "-o", "run.evpack", "--", "true", cwd=drilled)
    assert "offline-example" in run_command("evpack", "cat", drilled / "run.evpack").stdout
