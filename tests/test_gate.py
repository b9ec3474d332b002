"""packverify as a gate: many packs, rosters, waivers, reports, and the terminal."""

import contextlib
import json
import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, ROOT, run_command

import evpack

VECTORS = ROOT / "testdata" / "vectors"
HOOK = 'mkdir -p "$1/.git/hooks" && cp /bin/true "$1/.git/hooks/pre-push"'
COMMANDS = "::error::a ##[error]b ##VSO[task.complete]c \x1b[2J\n::warning::d"


def gate(*arguments, policy="policy.yaml", **options):
    return run_command("packverify", "--policy", policy, *arguments, **options)


def report(*arguments, **options):
    return json.loads(gate("--format", "json", *arguments, **options).stdout)


def errors(found):
    return [pack["error"] for pack in found["packs"] if "error" in pack]


def run_id(pack):
    return report(pack, expect=None)["packs"][0]["run_id"]


@pytest.fixture
def vectors(tmp_path, monkeypatch):
    """Works in a folder with the vectors' policy, and copies vectors into its `packs`."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(VECTORS / "proxied.yaml", "policy.yaml")
    Path("packs").mkdir()

    def add(*names, times=1):
        for name in names:
            for number in range(times):
                shutil.copy(VECTORS / f"{name}.evpack", f"packs/{name}{number or ''}.evpack")

    return add


@pytest.fixture(scope="module")
def recorded(sandbox, tmp_path_factory):
    """Real runs: `packs` has three good ones, and `hooks` has six that leave a git hook."""
    folder = tmp_path_factory.mktemp("gate")
    run_command("evpack", "init", folder)
    run_command("evpack", "drill", cwd=folder)
    for name in ("packs", "hooks"):
        (folder / name).mkdir()
    for name in "abc":
        run_command("evpack", "run", "-o", f"packs/{name}.evpack", "--", "true", cwd=folder)
    for number, place in enumerate([*["repo"] * 5, COMMANDS]):
        command = ("-o", f"hooks/{number}.evpack", "--", "sh", "-c", HOOK, "sh", place)
        run_command("evpack", "run", *command, cwd=folder)
        shutil.rmtree(folder / "workspace" / place)
    return folder


@pytest.fixture
def runs(recorded, tmp_path, monkeypatch):
    """Works in a copy of `recorded`, and gives the run ids of its good packs."""
    shutil.copytree(recorded, tmp_path / "eval")
    monkeypatch.chdir(tmp_path / "eval")
    return [run_id(f"packs/{name}.evpack") for name in "abc"]


def write_roster(ids, path="packs/roster", key="harness", vantage="outside", end=({"seal": {}},)):
    lines = [{"source": {"id": 1, "name": "scheduler", "vantage": vantage}}]
    for number, each in enumerate(ids):
        attempt = {"run_id": each, "task": "sum", "sample": f"s{number}", "epoch": 1, "number": 2}
        lines.append({"attempt": attempt})
    options = ("-o", path, "--stream", "roster", "--standalone", "--key", f"keys/{key}.key")
    text = "".join(json.dumps(line) + "\n" for line in [*lines, *end])
    run_command("evpack", "record", *options, input=text, expect=None)


def assert_inert(text):
    assert not re.search(r"(?im)^\s*::|##\w*\[|[\x00-\x09\x0b-\x1f]", text), text


# Many packs.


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


# Rosters.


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


# Waivers.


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


# Reports.


def test_several_reports_come_from_one_pass(vectors):
    pack = (VECTORS / "egress.evpack").read_bytes()
    Path("a=b.json").write_text("old" * 100_000)
    both = ("--report", "json=a=b.json", "--report", "text=report.txt", "--color", "always")
    assert b"\x1b[1;31mREFUTED" in gate(*both, "-", input=pack, text=False, expect=1).stdout
    for form, file in (("json", "a=b.json"), ("text", "report.txt")):
        alone = gate("--format", form, "-", input=pack, text=False, expect=1).stdout
        assert Path(file).read_bytes() == alone


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["json=policy.yaml"], "is also an input"),
        (["json=link"], "is also an input"),
        (["json=packs/proxied.evpack"], "is also an input"),
        (["json=elsewhere"], "is a pack"),
        (["json=key"], "holds a secret key"),
        (["json=new.evpack"], "is named like evidence"),
        (["json=packs"], "is a folder"),
        (["json=-"], "is standard output"),
        (["json=/dev/stdout"], "is standard output"),
        (["json=r", "text=./r"], "is named for two reports"),
        (["json=absent/r"], "absent/r: cannot create"),
        (["json=old", "text=/dev/full"], "No space left"),
        (["json"], "write FORMAT=FILE"),
        (["json="], "write FORMAT=FILE"),
        (["xml=r"], "the formats are text, json"),
    ],
)
def test_a_report_that_cannot_be_written_is_an_error_and_changes_no_file(vectors, arguments, why):
    vectors("proxied")
    os.symlink("policy.yaml", "link")
    shutil.copy(VECTORS / "egress.evpack", "elsewhere")
    Path("key").write_text("PRIVATE+KEY+harness+00000000+AAAA\n")
    Path("old").write_text("an earlier report")

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    options = [word for each in arguments for word in ("--report", each)]
    assert why in gate(*options, "packs", expect=2).stderr
    assert files() == before


def test_a_closed_pipe_or_a_full_disk_is_an_error(vectors):
    vectors("proxied", times=200)
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        for output, why in ((pipe, "Broken pipe"), (full, "No space left")):
            assert why in gate("--format", "json", "packs", stdout=output, expect=2).stderr
    Path("old").write_text("an earlier report")
    for script in ("ulimit -f 8; exec $0", "exec $0 >&-"):
        command = "packverify --policy policy.yaml --report json=old packs"
        assert "cannot write" in run_command("sh", "-c", script, command, expect=2).stderr
        assert Path("old").read_text() == "an earlier report"


def test_a_signed_report_takes_its_key_from_a_file_or_a_variable(vectors):
    vectors("proxied")
    run_command("evpack", "init", "own")
    key = Path("own/keys/supervisor.key")
    signed = ("--format", "attestation", "--at", "2027-01-01", "packs")
    env = os.environ | {"REVIEWER": key.read_text()}
    envelope = gate("--sign", key, *signed).stdout
    assert json.loads(envelope)["signatures"]
    assert gate("--sign", "env:REVIEWER", *signed, env=env).stdout == envelope
    for arguments, why in [
        (signed, "give --sign KEY"),
        (("--sign", key, "packs"), "nothing to sign"),
        (("--sign", "ssh-agent", *signed), "cannot use ssh-agent"),
        (("--sign", key.read_text(), *signed), "a key's text, not its place"),
    ]:
        result = gate(*arguments, expect=2)
        assert (why in result.stderr, result.stdout) == (True, "")
        assert key.read_text().strip() not in result.stderr


def test_packverify_holds_no_code_that_opens_a_socket_or_starts_a_program():
    needed = run_command("nm", "--dynamic", "--undefined-only", BIN / "packverify").stdout
    names = set(re.findall(r" U (\w+)", needed))
    assert "read" in names
    assert not names & {"socket", "connect", "getaddrinfo", "fork", "execve", "posix_spawn"}


@pytest.mark.parametrize("options", [[], ["--verbose"], ["--format", "json"]])
def test_text_from_a_run_or_a_file_name_is_no_command_to_a_ci_runner(runs, options):
    names = [COMMANDS, "\u00a0 ::error::e", os.fsdecode(b"\xff")]
    for name in names:
        shutil.copy("hooks/5.evpack", name)
    write_roster([COMMANDS], path="list")
    for many in ([], ["hooks"]):
        result = gate(*options, "--roster", "list", *names, f"{COMMANDS}.gone", *many, expect=1)
        for text in (result.stdout, result.stderr):
            assert_inert(text)
            assert "[error]b" in text
    if "json" in options:
        assert json.loads(result.stdout)["packs"][0]["path"].startswith("::error::a ##[error]b")


def test_an_argument_is_no_command_to_a_ci_runner():
    for arguments in (["--format", COMMANDS], ["--policy", COMMANDS, "x"], ["--explain", COMMANDS]):
        assert_inert(run_command("packverify", *arguments, expect=2).stderr)


# Explanations.


def test_every_id_is_explained_under_its_own_title(vectors):
    vectors("proxied")
    schema = (ROOT / "schema/evpack/v1/policy.proto").read_text()
    controls = [name.lower() for name in re.findall(r"CONTROL_(\w+) = [1-9]", schema)]
    with open("policy.yaml", "a") as policy:
        policy.write(f"controls: {{offline: {json.dumps(controls)}}}\n")
    (pack,) = report("packs", expect=1)["packs"]
    parts = [part for claim in pack["claims"].values() for part in claim["obligations"]]
    parts = pack["preconditions"] + parts + pack["controls"]
    for part in parts:
        text = run_command("packverify", "--explain", part["id"].swapcase()).stdout
        assert text.startswith(f"{part['id']}  {part['title']}: ")
        assert re.findall(r"(?m)^  (\w+) +\S", text) == ["demands", "evidence", "fix"]
    known = run_command("packverify", "--explain", "R9", expect=2).stderr
    ids = [part["id"] for part in parts]
    # Only an archive's audit has P4.
    ids.insert(ids.index("P3") + 1, "P4")
    assert known.endswith("the ids are " + ", ".join(ids) + "\n")


def test_explain_takes_the_id_of_a_finding_and_never_passes_for_a_verdict():
    for given in ("safe-exit", "safe_exit-0123456789abcdef"):
        assert run_command("packverify", "--explain", given).stdout.startswith("safe_exit  ")
    assert "verifies nothing" in gate("--explain", "R2", "run.evpack", expect=2).stderr
    assert "--policy is required" in run_command("packverify", "run.evpack", expect=2).stderr


# The terminal.


def on_terminal(stream, *arguments, **variables):
    """What a terminal is sent when it is packverify's `stream`."""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    command = ["packverify", "--policy", "policy.yaml", *arguments]
    sent = b""
    with subprocess.Popen(command, env=env, **streams), open(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while piece := terminal.read(4096):
                sent += piece
    return sent.decode()


@pytest.mark.parametrize(
    ("options", "variables", "coloured"),
    [
        ([], {}, True),
        ([], {"NO_COLOR": "1"}, False),
        ([], {"TERM": "dumb"}, False),
        (["--color", "never"], {}, False),
        (["--color", "always"], {"NO_COLOR": "1"}, True),
    ],
)
def test_colour_is_for_a_terminal_that_wants_it(vectors, options, variables, coloured):
    vectors("egress")
    shown = on_terminal("stdout", *options, "packs", **variables).replace("\r", "")
    assert ("\x1b[" in shown) == coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", shown) == gate("packs", expect=1).stdout


def test_a_progress_bar_is_drawn_on_a_terminal_alone_and_leaves_no_trace(vectors):
    vectors("proxied", times=8)
    vectors("empty")
    sent = on_terminal("stderr", "packs")
    assert "] 1 of 9 packs, 1 not passed" in sent
    screen = []
    for line in sent.split("\r\n"):
        shown = ""
        for piece in line.split("\r"):
            shown = piece + shown[len(piece) :]
        screen.append(shown.rstrip())
    plain = gate("packs", expect=2).stderr
    assert "\n".join(screen) == plain
    assert on_terminal("stderr", "packs", TERM="dumb") == plain.replace("\n", "\r\n")
