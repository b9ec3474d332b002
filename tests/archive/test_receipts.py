"""Receipts, the quorum of witnesses, and what they mean for revoked keys."""

import base64
import json
import os
import shutil
from datetime import datetime, timezone

import jsonschema
import pytest
import yaml
from conftest import ROOT, run_command
from report_tools import VECTORS, record_roster
from witnesses import Cosigner, Shelf, encode

REVOKED = 2_000_000_000


def spelt(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def shelf(folder):
    shelf = Shelf(folder)
    shelf.add(*shelf.packs)
    return shelf


@pytest.fixture(scope="module")
def cosigners(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cosigners")
    return [Cosigner(folder, f"{name}.test") for name in "abc"]


def refusal(shelf, integrity, *words):
    """Why the pack is refused."""
    pack = shelf.verify(*words, expect=4)
    assert pack["integrity"] == integrity
    assert "proven" not in [claim["verdict"] for claim in pack["claims"].values()]
    return " ".join(finding["message"] for finding in pack["preconditions"][0]["findings"])


def with_lines(shelf, pack, *lines):
    """The pack's receipt by its own checkpoint, with these cosignatures, whatever they are."""
    policy = dict(shelf.policy)
    shelf.set(witnesses=[], witness_quorum=0)
    receipt = shelf.receipt(pack)
    receipt.write_text(receipt.read_text() + "".join(lines))
    shelf.policy = policy
    shelf.set()
    return receipt


def audited(shelf, expect):
    """The JSON of each pack, in the ledger's order."""
    packs = json.loads(shelf.audit("--format=json", expect=expect).stdout)["packs"]
    return [pack for pack in packs if "error" not in pack]


def test_a_receipt_places_its_pack_in_the_ledger_without_the_archive(shelf):
    origin = shelf.note(1).split()[0]
    assert shelf.verify(shelf.packs[0])["archived"] is None
    elsewhere = shelf.archive.rename(shelf.folder.parent / "elsewhere")
    shelf.evpack("archive", "receipt", elsewhere, ".")
    shutil.rmtree(elsewhere)
    report = json.loads(shelf.packverify("--format=json", ".").stdout)
    jsonschema.validate(report, json.loads((ROOT / "spec/schemas/report.schema.json").read_text()))
    places = {os.path.basename(pack["path"]): pack["archived"] for pack in report["packs"]}
    assert places == {
        pack.name: {"ledger": origin, "index": index, "witnessed_at": None}
        for index, pack in enumerate(shelf.packs)
    }
    for form in ("text", "html"):
        said = shelf.packverify("--format", form, shelf.packs[2]).stdout
        assert f"entry 2 of {origin}, not witnessed" in said


def test_a_named_receipt_is_for_one_pack_which_may_come_from_a_pipe(shelf):
    shelf.evpack("archive", "receipt", "archive", shelf.packs[1], "-o", "named")
    with shelf.packs[1].open("rb") as pack:
        assert "entry 1 of" in shelf.packverify("--receipt", "named", "-", stdin=pack).stdout
    assert "for one pack" in shelf.packverify("--receipt", "named", ".", expect=2).stderr
    assert "absent" in shelf.packverify("--receipt", "absent", shelf.packs[1], expect=2).stderr
    many = shelf.evpack("archive", "receipt", "archive", *shelf.packs, "-o", "all", expect=2)
    assert "one pack" in many.stderr


def test_a_receipt_survives_redaction(shelf):
    pack = shelf.folder / "attachment.evpack"
    receipt = shelf.receipt(pack)
    shelf.evpack("redact", pack, "-o", "less.evpack")
    assert (shelf.folder / "less.evpack").read_bytes() != pack.read_bytes()
    assert shelf.verify("--receipt", receipt, "less.evpack")["archived"]["index"] == 4


def test_a_receipt_is_never_overwritten_and_a_stray_pack_has_none(shelf):
    receipt = shelf.receipt(shelf.packs[0])
    assert shelf.receipt(shelf.packs[0]) == receipt
    shelf.packverify("--report", f"json={receipt}", shelf.packs[0], expect=2)
    receipt.write_text("another")
    stray = shutil.copy(VECTORS / "egress.evpack", shelf.folder)
    said = shelf.evpack("archive", "receipt", "archive", stray, *shelf.packs[:2], expect=2).stderr
    assert "egress.evpack: is not in the archive" in said and "already exists" in said
    assert receipt.read_text() == "another"
    assert shelf.verify(shelf.packs[1])["archived"]


def test_a_receipt_for_another_pack_fails_and_hides_no_breach(shelf):
    receipt = shelf.receipt(shelf.packs[0])
    shutil.copy(VECTORS / "egress.evpack", shelf.packs[0])
    pack = shelf.verify(shelf.packs[0], expect=4)
    assert (pack["archived"], pack["claims"]["reach"]["verdict"]) == (None, "refuted")
    assert "not for this one" in refusal(shelf, "tampered", "--receipt", receipt, shelf.packs[1])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"role": "harness"}, "does not have as an `archive` key"),
        ({"vantage": "inside"}, "vantage"),
        ({"revoked": "2200-01-01"}, "revoked"),
        ({"not_after": "2001-01-01"}, "valid only until"),
        ({"not_before": "2200-01-01"}, "valid only from"),
    ],
)
def test_a_receipt_of_an_untrusted_ledger_fails(shelf, change, said):
    shelf.receipt(shelf.packs[0])
    shelf.set_key("archive", **change)
    assert said in refusal(shelf, "untrusted", shelf.packs[0])
    assert said in shelf.evpack("archive", "receipt", "archive", shelf.packs[5], expect=4).stderr
    assert len(list(shelf.folder.glob("*.tlog-proof"))) == 1


def test_an_archive_key_signs_no_stream(shelf):
    shelf.set_key("observer", role="archive")
    assert "signs ledgers and no stream" in refusal(shelf, "untrusted", shelf.packs[0])


def test_no_line_of_a_receipt_can_be_changed_or_dropped(shelf, cosigners):
    shelf.trust(cosigners[0])
    cosigners[0].cosign(shelf.archive, 6, REVOKED)
    receipt = shelf.receipt(shelf.packs[2])
    lines = receipt.read_text().splitlines()

    def rewrite(at, *instead):
        receipt.write_text("\n".join([*lines[:at], *instead, *lines[at + 1 :], ""]))

    # Three hashes, the root and two signatures.
    encoded = [at for at, line in enumerate(lines) if at > 2 and line.endswith("=")]
    assert len(encoded) == 6
    for at in encoded:
        *words, last = lines[at].split()
        flipped = bytearray(base64.b64decode(last))
        flipped[10] ^= 1
        rewrite(at, " ".join([*words, encode(flipped)]))
        assert "the receipt is bad" in refusal(shelf, "tampered", shelf.packs[2])
    entry = base64.b64decode(lines[1].split()[1])
    redated = "extra " + encode(entry[:-21] + b"2001-01-01T00:00:00Z\n")
    for at, line in ((1, redated), (2, "index 3"), (2, "index 6"), (lines.index("6"), "5")):
        rewrite(at, line)
        assert "the receipt is bad" in refusal(shelf, "tampered", shelf.packs[2])
    for at in (at for at, line in enumerate(lines) if line):
        rewrite(at)
        assert shelf.packverify(shelf.packs[2], expect=None).returncode in (2, 4)


def test_a_receipt_reads_the_same_however_it_was_saved(shelf):
    receipt = shelf.receipt(shelf.packs[3])
    text, clean = receipt.read_text(), shelf.verify(shelf.packs[3])
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", " \n\n"), text.strip()):
        receipt.write_bytes(saved.encode())
        assert shelf.verify(shelf.packs[3]) == clean


def test_what_is_no_receipt_is_an_error_that_names_the_place(shelf):
    receipt = shelf.receipt(shelf.packs[3])
    text = receipt.read_text()
    for content, said in (
        (b"", ".tlog-proof:1: expected `c2sp.org/tlog-proof@v1`"),
        (text.encode("utf-16"), "in UTF-8"),
        (text.replace("index 3", "index 03").encode(), ".tlog-proof:3: expected the entry's"),
        (text.encode() + b"\n" * (1 << 20), "larger than"),
    ):
        receipt.write_bytes(content)
        assert said in shelf.packverify(shelf.packs[3], expect=2).stderr
    receipt.unlink()
    os.mkfifo(receipt)
    assert "not a regular file" in shelf.packverify(shelf.packs[3], expect=2).stderr


def test_a_policy_can_require_that_packs_be_archived(shelf):
    shelf.set(controls={"offline": ["archived"]})
    assert shelf.verify(shelf.packs[0], expect=3)["controls"][0]["result"] == "unknown"
    shelf.receipt(shelf.packs[0])
    assert shelf.verify(shelf.packs[0])["controls"][0]["result"] == "passed"
    assert {pack["controls"][0]["result"] for pack in audited(shelf, 0)} == {"passed"}


def test_the_quorum_counts_distinct_keys_of_the_policy(shelf, cosigners):
    a, b, stranger = cosigners
    shelf.trust(a, b)
    note = shelf.note(1)
    lines = (a.line(note, 10), a.line(note, 11), stranger.line(note, 12))
    receipt = with_lines(shelf, shelf.packs[0], *lines)
    said = refusal(shelf, "untrusted", shelf.packs[0])
    assert "by 1 of the policy's witnesses, and the quorum is 2" in said
    receipt.write_text(receipt.read_text() + b.line(note, 20))
    assert shelf.verify(shelf.packs[0])["archived"]["witnessed_at"] == spelt(20)
    shelf.set(witness_quorum=1)
    assert f"witnessed at {spelt(10)}" in shelf.packverify(shelf.packs[0]).stdout


def test_a_policy_cannot_count_a_key_twice_or_ask_the_impossible(shelf):
    witness = Cosigner(shelf.folder, "one")
    one = witness.listing()
    witness.name = "alias"
    alias = witness.listing()
    witness.typed = b"\4" + base64.b64decode(shelf.key.split("+", 2)[2])[1:]
    for witnesses, quorum, said in (
        ([one, alias], 2, "already listed"),
        ([witness.listing()], 1, "already listed"),
        ([one], 2, "`witness_quorum` is 2"),
        ([{"key": shelf.key}], 1, "not an Ed25519 key for cosignatures"),
        ([{"key": one["key"].replace("one", "two", 1)}], 1, "id does not match"),
        ([one | {"url": "127.0.0.1:1"}], 1, "https://"),
        ([one | {"url": "http://me:secret@127.0.0.1"}], 1, "no user"),
    ):
        shelf.set(witnesses=witnesses, witness_quorum=quorum)
        error = shelf.packverify(shelf.packs[0], expect=2).stderr
        assert said in error and "policy.yaml:" in error and "secret" not in error


def test_a_receipt_and_the_audit_take_the_checkpoint_that_had_its_quorum_first(shelf, cosigners):
    a, b, c = cosigners
    shelf.trust(a, b, c, witness_quorum=2)
    seen = {1: {a: 10, b: 11}, 2: {a: 20}, 3: {a: 30, c: 90}, 5: {a: 50, b: 51}}
    for size, times in seen.items():
        for witness, seconds in times.items():
            witness.cosign(shelf.archive, size, seconds)
    expected = [spelt(11), *[spelt(51)] * 4]
    for pack, at in zip(shelf.packs, expected, strict=False):
        shelf.receipt(pack)
        assert shelf.verify(pack)["archived"]["witnessed_at"] == at
    said = shelf.evpack("archive", "receipt", "archive", shelf.packs[5], expect=3).stderr
    assert "evpack archive witness" in said

    packs = audited(shelf, 3)
    assert [pack["archived"]["witnessed_at"] for pack in packs] == [*expected, None]
    assert [len(pack["controls"]) for pack in packs] == [0] * 5 + [1]
    b.cosign(shelf.archive, 6, 60)
    c.cosign(shelf.archive, 6, 95)
    shelf.audit()


def test_the_audit_fails_without_cosignatures_and_names_a_bad_one(shelf, cosigners):
    shelf.trust(cosigners[0])
    assert "no checkpoint is cosigned" in shelf.audit(expect=4).stderr
    cosigners[0].cosign(shelf.archive, 6, 60)
    file = cosigners[0].cosign(shelf.archive, 3, 30)
    for content in ("", shelf.note(3) + cosigners[0].line(shelf.note(2), 1), shelf.note(2)):
        file.write_text(content)
        assert file.name in shelf.audit(expect=4).stderr


@pytest.mark.parametrize("role", ["harness", "observer", "supervisor", "archive"])
@pytest.mark.parametrize(
    ("quorum", "times", "trusted"),
    [
        (2, [REVOKED - 9, REVOKED - 1], True),
        (2, [REVOKED - 9, REVOKED], False),
        (1, [REVOKED + 9, REVOKED - 1], True),
        (0, [REVOKED - 1], True),
        (0, [], False),
    ],
)
def test_a_revoked_key_holds_only_for_what_a_quorum_saw_earlier(
    shelf, cosigners, role, quorum, times, trusted
):
    shelf.trust(*cosigners, witness_quorum=quorum)
    for witness, seconds in zip(cosigners, times, strict=False):
        witness.cosign(shelf.archive, 6, seconds)
    shelf.receipt(shelf.packs[0])
    shelf.set_key(role, revoked=spelt(REVOKED))
    if not trusted:
        assert "was revoked" in refusal(shelf, "untrusted", shelf.packs[0])
        result = shelf.audit(expect=4)
        assert "revoked" in result.stdout + result.stderr
        return
    said = shelf.packverify(shelf.packs[0]).stdout
    assert ("had not leaked before it was revoked" in said) == (role != "archive")
    assert len(audited(shelf, 0)) == 6


@pytest.mark.parametrize("quorum", [0, 1])
def test_a_key_that_takes_over_from_a_revoked_one_gives_receipts_again(shelf, cosigners, quorum):
    shelf.trust(cosigners[0], witness_quorum=quorum)
    shelf.set_key("archive", revoked=spelt(REVOKED))
    successor = shelf.evpack("key", "new", "next.key").stdout.strip()
    shelf.set(keys=[*shelf.policy["keys"], {"key": successor, "role": "archive"}])
    shelf.add(VECTORS / "egress.evpack", "--key", "next.key", "--rotate-from", shelf.key)
    for size in (6, 7) if quorum else ():
        cosigners[0].cosign(shelf.archive, size, REVOKED + size)
    assert shelf.note(7) in shelf.receipt(shelf.packs[0]).read_text()
    assert shelf.verify(shelf.packs[0])["archived"]["index"] == 0


def test_a_checkpoint_from_before_the_pack_does_not_save_it(shelf, cosigners):
    shelf.trust(cosigners[0])
    cosigners[0].cosign(shelf.archive, 2, REVOKED - 1)
    cosigners[0].cosign(shelf.archive, 6, REVOKED + 1)
    shelf.evpack("archive", "receipt", "archive", *shelf.packs)
    shelf.set_key("harness", revoked=spelt(REVOKED))
    assert shelf.verify(shelf.packs[1])["integrity"] == "sealed"
    assert "not witnessed before" in refusal(shelf, "untrusted", shelf.packs[2])
    assert [pack["integrity"] for pack in audited(shelf, 4)] == ["sealed"] * 2 + ["untrusted"] * 4


def test_a_stream_joined_later_is_not_saved_by_the_receipt(shelf, cosigners):
    whole = shelf.packs[0].read_bytes()
    # Each stream starts with the pack's magic, then the size of its header and the header's tag.
    starts = [at for at in range(len(whole)) if whole.startswith(whole[:4], at)]
    last = max(at for at in starts if whole[at + 8 : at + 12] == whole[8:12])
    part = shelf.folder / "part.evpack"
    part.write_bytes(whole[:last])
    shutil.rmtree(shelf.archive)
    shelf.add(part)
    shelf.trust(cosigners[0])
    cosigners[0].cosign(shelf.archive, 1, REVOKED - 1)
    shelf.receipt(part)
    for role in ("harness", "observer", "supervisor"):
        shelf.set_key(role, revoked=spelt(REVOKED))
    assert shelf.verify(part, expect=3)["integrity"] == "unsealed"

    part.write_bytes(whole)
    said = refusal(shelf, "tampered", part)
    assert "not for this one" in said and "was revoked" in said
    shelf.add(part)
    cosigners[0].cosign(shelf.archive, 2, REVOKED + 1)
    assert [pack["integrity"] for pack in audited(shelf, 4)] == ["unsealed", "untrusted"]


@pytest.mark.parametrize("seconds", [0, 2**63, 2**64 - 1])
def test_a_cosignature_without_a_usable_time_saves_nothing(shelf, cosigners, seconds):
    shelf.trust(cosigners[0])
    with_lines(shelf, shelf.packs[0], cosigners[0].line(shelf.note(1), seconds))
    shelf.set_key("harness", revoked=spelt(REVOKED))
    assert "no usable time" in refusal(shelf, "tampered", shelf.packs[0])
    cosigners[0].cosign(shelf.archive, 6, seconds)
    assert "no usable time" in shelf.audit(expect=4).stderr


def test_a_witnessed_roster_outlives_its_key(folder, cosigners):
    keys = yaml.safe_load((folder / "policy.yaml").read_text())["keys"]
    shelf = Shelf(folder)
    roster = record_roster(folder, ["first"])
    harness = next(key for key in keys if key["role"] == "harness")
    shelf.trust(cosigners[0], keys=[*shelf.policy["keys"], harness | {"revoked": spelt(REVOKED)}])
    shelf.add(roster)
    shelf.add(shelf.packs[0])

    def integrity(result):
        return json.loads(result.stdout)["summary"]["rosters"][0]["integrity"]

    verify = ("--format=json", roster, shelf.packs[0])
    assert integrity(shelf.packverify(*verify, expect=4)) == "untrusted"
    cosigners[0].cosign(shelf.archive, 2, REVOKED + 1)
    assert "not witnessed before" in shelf.audit(expect=4).stderr
    cosigners[0].cosign(shelf.archive, 1, REVOKED - 1)
    shelf.receipt(roster)
    # Its one attempt has no pack.
    assert integrity(shelf.packverify(*verify, expect=2)) == "sealed"
    assert integrity(shelf.audit("--format=json", expect=2)) == "sealed"


@pytest.mark.full
def test_go_accepts_every_receipt_and_refuses_a_wrong_one(shelf, cosigners, tmp_path):
    if not shutil.which("go"):
        pytest.skip("Go is not installed")
    check = tmp_path / "check"
    build = ("go", "build", "-buildvcs=false", "-o", check, "./receipt")
    run_command(*build, cwd=ROOT / "tests" / "conformance", timeout=600)
    shelf.trust(cosigners[0])
    for size in range(1, 7):
        # Each is earlier than the one before it, so all its packs' receipts move to it.
        cosigners[0].cosign(shelf.archive, size, 100 - size)
        for pack in shelf.packs[:size]:
            receipt = shelf.receipt(pack)
            assert shelf.note(size) in receipt.read_text()
            assert run_command(check, shelf.key, receipt).stdout.startswith("evpack-entry/1 add ")
            receipt = receipt.replace(tmp_path / "last")
    receipt.write_text(receipt.read_text().replace("index 5", "index 4"))
    run_command(check, shelf.key, receipt, expect=1)
