"""Where packverify's words go: report files, CI logs, explanations and the terminal."""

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
from gate_tools import COMMANDS, VECTORS, gate, report, write_roster


def assert_inert(text):
    assert not re.search(r"(?im)^\s*::|##\w*\[|[\x00-\x09\x0b-\x1f]", text), text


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
