"""packverify on many packs at once."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import run_command
from gate_tools import HOOK, VECTORS, errors, gate, report


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_number_of_jobs_changes_no_byte(vectors, form):
    vectors(*(pack.stem for pack in VECTORS.glob("*.evpack")), times=3)
    results = [
        gate("--format", form, "--verbose", "--jobs", jobs, "packs", expect=4) for jobs in (1, 2, 7)
    ]
    assert len({(result.stdout, result.stderr) for result in results}) == 1
    assert results[0].stdout.count("packs/egress2.evpack") >= 1


def test_one_bad_pack_hides_no_other(vectors):
    vectors("proxied", "empty", "text")
    os.mkfifo("packs/fifo.evpack")
    os.symlink("nowhere", "packs/dangling.evpack")
    os.symlink("/dev/zero", "packs/device.evpack")
    os.symlink(".", "packs/loop")
    os.symlink(VECTORS, "packs/shard")
    with open("packs/huge.evpack", "wb") as huge:
        huge.truncate(1 << 36)
    Path("packs/z/deep").mkdir(parents=True)
    shutil.copy(VECTORS / "egress.evpack", "packs/z/deep/LAST.EVPACK")
    found = report("packs", "absent.evpack", expect=1)
    judged = [pack["path"] for pack in found["packs"] if "error" not in pack]
    assert judged == ["packs/proxied.evpack", "packs/z/deep/LAST.EVPACK"]
    bad = ["dangling", "device", "empty", "fifo", "huge", "shard", "text", "absent"]
    assert [Path(error.split(":")[0]).stem for error in errors(found)] == bad
    assert [found["summary"][key] for key in ("packs", "passed", "errors")] == [2, 1, 8]


def test_a_named_pipe_is_read_and_one_without_a_writer_is_given_up(vectors):
    vectors("proxied")
    os.mkfifo("idle")
    script = "packverify --policy policy.yaml --format json idle <(cat packs/*) - - < packs/*"
    idle, piped, given, again = json.loads(run_command("bash", "-c", script, expect=2).stdout)[
        "packs"
    ]
    assert "idle: not a pack" in idle["error"]
    assert piped["integrity"] == given["integrity"] == "sealed"
    assert "only once" in again["error"]


def test_equal_findings_are_grouped_with_the_worst_first(vectors):
    vectors("proxied", "stream-removed", times=20)
    vectors("egress", times=7)
    vectors("trailing-bytes")
    text = gate("packs", expect=4).stdout
    headings = re.findall(r"(?m)^(\w+) in (\d+) packs?: (\w+)", text)
    assert headings[0] == ("TAMPERED", "1", "P1")
    assert headings.index(("REFUTED", "7", "R4")) < headings.index(("UNSEALED", "20", "P1"))
    assert "as in packs/egress.evpack\n" in text
    assert "fix: add it with `evpack join`" in text
    assert "20 of 48 passed" in text
    assert "20 proven, 21 UNPROVEN, 7 REFUTED" in text
    assert "mirror relays nothing (20 packs)" in text
    assert "completeness  unknown: without a roster" in text
    assert "packs/proxied" not in text
    assert len(text.splitlines()) < 50
    assert gate("--verbose", "packs", expect=4).stdout.count(" records\n") == 48


def test_findings_of_distinct_runs_share_a_group_and_distinct_findings_do_not(runs):
    groups = report("hooks", expect=1)["summary"]["groups"]
    assert [(group["obligation"], group["packs"]) for group in groups] == [("A4", 5), ("A4", 1)]
    assert groups[0]["examples"] == [f"hooks/{number}.evpack" for number in range(3)]


def test_findings_that_differ_only_in_an_offset_share_a_group(vectors):
    whole = (VECTORS / "proxied.evpack").read_bytes()
    for copies in (1, 2, 3):
        Path(f"packs/{copies}.evpack").write_bytes(whole * copies + b"\n")
    (group,) = report("packs", expect=4)["summary"]["groups"]
    assert group["packs"] == 3


def test_a_flood_of_findings_is_bounded_and_counted(runs, recorded):
    flood = f"for i in $(seq 45); do set -- $0$i; {HOOK}; done"
    Path("flood").mkdir()
    for name in "xyz":
        pack = Path(f"flood/{name}.evpack").resolve()
        run_command("evpack", "run", "-o", pack, "--", "sh", "-c", flood, name, cwd=recorded)
    summary = report("flood", expect=1)["summary"]
    assert (len(summary["groups"]), summary["ungrouped"]) == (100, 35)
    text = gate("flood", "packs", expect=1).stdout
    assert "A4 has 97 more groups" in text
    assert "no room to group 35 more findings" in text


def test_a_flood_of_errors_is_cut_short_unless_verbose(vectors):
    vectors("empty", times=25)
    result = gate("packs", expect=2)
    for text in (result.stdout, result.stderr):
        assert (text.count("not a pack"), "and 15 more errors" in text) == (10, True)
    assert gate("--verbose", "packs", expect=2).stderr.count("not a pack") == 25


@pytest.mark.parametrize(
    ("names", "plain", "audited"),
    [
        (["egress", "stream-removed"], 1, 0),
        (["stream-removed"], 3, 0),
        (["egress", "empty"], 1, 2),
        (["egress", "stranger"], 4, 4),
    ],
)
def test_an_audit_fails_on_no_verdict_and_says_so(vectors, names, plain, audited):
    vectors(*names)
    strict, lenient = report("packs", expect=plain), report("--audit", "packs", expect=audited)
    assert strict["packs"] == lenient["packs"]
    assert (lenient["exit_code"], lenient["summary"]["audit"]) == (audited, True)
    assert "audit mode" in gate("--audit", "packs", expect=audited).stdout
