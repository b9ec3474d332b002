"""`evpack cat`, and the handling of arguments and errors that all commands share."""

import json
import re

import pytest
from conftest import ROOT

PACK = ROOT / "examples" / "registry" / "recorded" / "strong.evpack"


def records(output):
    return [json.loads(line) for line in output.splitlines()]


def test_each_stream_counts_from_zero_and_ends_in_a_seal(run):
    result = run("evpack", "cat", PACK)
    assert result.stderr == ""
    lines = records(result.stdout)
    assert any("plan" in line and line["stream"] == "harness" for line in lines)
    expected = 0
    for line in lines:
        assert line["index"] == expected
        expected = 0 if "seal" in line else expected + 1
    assert expected == 0


def test_it_shows_the_streams_around_their_records(run):
    lines = records(run("evpack", "cat", "--streams", PACK).stdout)
    assert [line for line in lines if "index" in line] == records(run("evpack", "cat", PACK).stdout)
    headers = [line["header"] for line in lines if "header" in line]
    assert [header["standalone"] for header in headers] == [True, False, False]
    assert [line["ending"] for line in lines if "ending" in line] == ["sealed"] * 3
    (pin,) = next(line["plan"]["pins"] for line in lines if "plan" in line)
    assert pin["origin"] == headers[0]["origin"]
    assert pin["root"] in [line["checkpoint"]["root"] for line in lines if "checkpoint" in line]


def test_a_pipe_reads_as_the_file_does(run):
    piped = run("evpack", "cat", "-", input=PACK.read_bytes(), text=False)
    assert piped.stdout.decode() == run("evpack", "cat", PACK).stdout


def test_file_names_survive_and_stay_text(run, drilled):
    names = r"'caf\303\251' 'bad\377' '\033[2J\342\200\256'"
    script = f'for name in {names}; do : > "$(printf "$name")"; done'
    run("evpack", "run", "-o", "run.evpack", "--", "sh", "-c", script, cwd=drilled)
    output = run("evpack", "cat", drilled / "run.evpack").stdout
    assert all(line.isprintable() for line in output.split("\n"))
    paths = [line["file_write"]["path"] for line in records(output) if "file_write" in line]
    texts = {path.rpartition("/")[2] for path in paths if isinstance(path, str)}
    assert texts >= {"café", "\x1b[2J\u202e"}
    (not_text,) = {path["hex"] for path in paths if isinstance(path, dict)}
    assert bytes.fromhex(not_text).endswith(b"bad\xff")


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        pytest.param(lambda pack: pack[:-20], 3, id="cut"),
        pytest.param(lambda pack: pack[:-20] + bytes([pack[-20] ^ 1]) + pack[-19:], 4, id="edited"),
    ],
)
def test_trouble_is_told_with_its_offset_after_the_signed_records(run, tmp_path, spoil, code):
    (tmp_path / "bad.evpack").write_bytes(spoil(PACK.read_bytes()))
    result = run("evpack", "cat", "bad.evpack", cwd=tmp_path, expect=code)
    assert re.match(r"evpack: bad\.evpack: .*at byte \d+: \w", result.stderr)
    whole = run("evpack", "cat", PACK).stdout
    assert whole.startswith(result.stdout)
    assert 0 < len(result.stdout) < len(whole)


@pytest.mark.parametrize("content", [None, b"", b"hello, this is no pack\n"])
def test_what_is_not_a_pack_is_refused_by_name(run, tmp_path, content):
    if content is not None:
        (tmp_path / "x.evpack").write_bytes(content)
    result = run("evpack", "cat", tmp_path / "x.evpack", expect=2)
    assert re.match(r"evpack: .*x\.evpack", result.stderr)
    assert result.stdout == ""


@pytest.mark.parametrize("arguments", [["cat", PACK], ["--version"]])
def test_a_failed_write_is_an_error(run, arguments):
    with open("/dev/full", "w") as full:
        result = run("evpack", *arguments, stdout=full, expect=2)
    assert result.stderr.startswith("evpack: cannot write to standard output")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["evpack"], "Usage: evpack"),
        (["evpack", "cta"], "not expected: cta"),
        (["evpack", "cat"], "evpack: PACK is required\nsee `evpack cat --help`"),
        (["evpack", "cat", "\x1b[2J"], r"\x1b[2J"),
        (["evpack", "cat", "--", "--help"], "--help: cannot open"),
        (["evpack", "run", "-o", "--", "sh", "-c", "true"], "needs a value"),
        (["packverify", "--policy", "p", "--format", "xml", "x"], "'xml' is not one of text, "),
    ],
)
def test_bad_arguments_exit_with_2_and_say_why(run, tmp_path, command, message):
    assert message in run(*command, cwd=tmp_path, expect=2).stderr


@pytest.mark.parametrize("program", ["evpack", "packverify"])
def test_each_program_tells_its_version(run, program):
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", run(program, "--version").stdout)


def test_all_that_follows_two_dashes_passes_through(run, drilled):
    words = ["[a,b]", "{}", "%%", "", "--", "-o", "--help", "cat", "\x1fx"]
    command = ["evpack", "run", "-o", "run.evpack", "--", "printf", "<%s>", *words]
    assert run(*command, cwd=drilled).stdout == "".join(f"<{word}>" for word in words)
