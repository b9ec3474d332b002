"""Joining and redacting packs, attachments, and checkpoints that are kept elsewhere."""

import base64
import contextlib
import ctypes
import ctypes.util
import hashlib
import json
import os
import pty
import resource
import shlex
import signal
import struct
import subprocess

import pytest
from conftest import PROVEN, ROOT

RECORDED = ROOT / "examples" / "registry" / "recorded"
STRONG = (RECORDED / "strong.evpack").read_bytes()
WEAK = (RECORDED / "weak.evpack").read_bytes()
COMMAND = ["sh", "-c", "true", "it's hush-hush", "", "\x1b[2J\n"]


def parts(pack):
    """Yields the kind and the stored bytes of each part."""
    at = 0
    while at < len(pack):
        size, kind = 8 + struct.unpack_from("<I", pack, at + 4)[0], pack[at + 11 : at + 12]
        if kind == b"C":
            size += struct.unpack_from("<I", pack, at + 16)[0]
        yield kind, pack[at : at + size]
        at += size


def streams(pack):
    found = []
    for kind, stored in parts(pack):
        found.append(stored if kind == b"H" else found.pop() + stored)
    return found


def notes(stream):
    return [stored[16:] for kind, stored in parts(stream) if kind == b"S"]


def frame(kind, body):
    size = len(body) + 8
    return struct.pack("<II3sci", 0x184D2A57, size, b"EVP", kind, ~size) + body


def attachment(name, content):
    return frame(b"A", bytes(32) + struct.pack("<I", len(name)) + name + content)


def root(leaves):
    if len(leaves) == 1:
        return hashlib.sha256(b"\0" + leaves[0]).digest()
    half = 1 << (len(leaves) - 1).bit_length() - 1
    return hashlib.sha256(b"\1" + root(leaves[:half]) + root(leaves[half:])).digest()


def rewritten(folder, stream, extra):
    """The harness's stream as the holder of its key could sign it again, with more parts in it."""
    _, _, name, key_id, seed = (folder / "keys" / "harness.key").read_text().split("+", 4)
    sodium = ctypes.CDLL(ctypes.util.find_library("sodium"))
    public, secret, signature = (ctypes.create_string_buffer(64) for _ in range(3))
    sodium.crypto_sign_seed_keypair(public, secret, base64.b64decode(seed)[1:])
    header, *rest = [stored for kind, stored in parts(stream) if kind != b"S"]
    origin = notes(stream)[0].splitlines()[0]
    out, leaves = [], []

    def add(stored):
        out.append(stored)
        leaves.append(stored[11:12] + hashlib.sha256(stored).digest())

    for stored in [header, *extra, *rest]:
        add(stored)
        text = b"%s\n%d\n%s\n" % (origin, len(leaves), base64.b64encode(root(leaves)))
        sodium.crypto_sign_detached(signature, None, text, ctypes.c_ulonglong(len(text)), secret)
        signed = base64.b64encode(bytes.fromhex(key_id) + signature.raw)
        add(frame(b"S", text + f"\n— {name} ".encode() + signed + b"\n"))
    return b"".join(out)


def flipped(pack, at):
    return pack[:at] + bytes([pack[at] ^ 1]) + pack[at + 1 :]


@pytest.fixture(scope="module")
def recorded(sandbox, run, tmp_path_factory):
    """A folder, not to be changed, with run.evpack, its attachments and run.checkpoints."""
    folder = tmp_path_factory.mktemp("recorded")
    run("evpack", "init", folder)
    run("evpack", "drill", cwd=folder)
    options = ["-o", "run.evpack", "--attach", "command,plan", "--checkpoint", "run.checkpoints"]
    assert run("evpack", "run", *options, "--", *COMMAND, cwd=folder).stderr == ""
    return folder


@pytest.fixture
def pack(recorded, tmp_path):
    """A copy of that run's pack, alone in a folder."""
    (tmp_path / "run.evpack").write_bytes((recorded / "run.evpack").read_bytes())
    return tmp_path / "run.evpack"


@pytest.fixture
def join(run, tmp_path):
    """Joins packs given as bytes. Returns the result, or None if no file was left, and stderr."""

    def join(*packs, expect=0):
        names = [f"{number}.in" for number in range(len(packs))]
        for name, content in zip(names, packs, strict=True):
            (tmp_path / name).write_bytes(content)
        (tmp_path / "out").unlink(missing_ok=True)
        before = set(os.listdir(tmp_path))
        said = run("evpack", "join", "-o", "out", *names, cwd=tmp_path, expect=expect).stderr
        made = set(os.listdir(tmp_path)) - before
        assert made <= {"out"}
        return (tmp_path / "out").read_bytes() if made else None, said

    return join


@pytest.fixture
def listed(run):
    def listed(pack):
        lines = map(json.loads, run("evpack", "cat", pack, expect=None).stdout.splitlines())
        return [line["attachment"] for line in lines if "attachment" in line]

    return listed


def test_join_puts_the_streams_of_several_signers_together(join, verify, tmp_path):
    assert len(streams(STRONG)) > 1
    assert join(*streams(STRONG)) == (STRONG, "")
    join(*reversed(streams(STRONG)))
    assert verify(tmp_path / "out", RECORDED / "policy.yaml").verdicts == PROVEN


def test_join_trims_a_torn_tail_and_counts_it(join):
    signed = STRONG[: -sum(len(stored) for _, stored in list(parts(STRONG))[-2:])]
    out, said = join(STRONG[: len(signed) + 50], expect=3)
    assert out == signed
    assert f"at byte {len(signed)}: left out 50 unsigned bytes" in said
    assert "is unfinished" in said
    assert join(signed, expect=3)[0] == signed


def test_join_keeps_the_longer_copy_wherever_the_other_was_cut(join):
    for size in range(1, len(STRONG), 397):
        assert join(STRONG[:size], STRONG)[0] == STRONG
        assert join(STRONG + STRONG[:size])[0] == STRONG


def test_join_refuses_damage_even_beside_a_good_copy(join):
    for at in range(20, len(STRONG), 397):
        out, said = join(STRONG, flipped(STRONG, at), expect=4)
        assert out is None
        assert said.startswith("evpack: 1.in: ")
    assert join(STRONG + b"more", expect=4)[0] is None


def test_join_refuses_two_runs(join):
    for packs in ([STRONG, WEAK], [STRONG + WEAK]):
        out, said = join(*packs, expect=4)
        assert out is None
        assert "keep each run in a pack of its own" in said


def test_join_refuses_two_histories(join, recorded, pack):
    harness = streams(pack.read_bytes())[-1]
    assert rewritten(recorded, harness, []) == harness
    one, two = (rewritten(recorded, harness, [attachment(b"a", text)]) for text in (b"1", b"2"))
    for packs in ([harness, one], [one, harness], [one, two], [one[:-9], two], [one + two]):
        out, said = join(*packs, expect=4)
        assert out is None
        assert "stream harness has a different signed history" in said


def test_join_does_not_bring_back_what_was_redacted(join, run, pack):
    whole = pack.read_bytes()
    run("evpack", "redact", "--in-place", pack)
    assert join(whole, pack.read_bytes())[0] == pack.read_bytes()


@pytest.mark.parametrize("content", [b"", b"hello\n", STRONG[:30]])
def test_join_needs_a_signed_stream(join, content):
    assert join(content, expect=2)[0] is None


@pytest.mark.parametrize("verb", ["join", "redact"])
class TestBothRewrites:
    def test_read_a_pipe(self, run, verb, tmp_path):
        run("evpack", verb, "-", "-o", tmp_path / "out", input=STRONG, text=False)
        assert (tmp_path / "out").read_bytes() == STRONG

    def test_never_overwrite(self, run, verb, tmp_path):
        (tmp_path / "out").write_text("mine")
        command = ("evpack", verb, RECORDED / "strong.evpack", "-o", tmp_path / "out")
        assert "already exists" in run(*command, expect=2).stderr
        assert (tmp_path / "out").read_text() == "mine"

    def test_leave_nothing_when_a_write_fails(self, run, verb, tmp_path):
        def limit():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        command = ("evpack", verb, RECORDED / "strong.evpack", "-o", tmp_path / "out")
        assert "out: cannot write" in run(*command, preexec_fn=limit, expect=2).stderr
        assert os.listdir(tmp_path) == []

    def test_need_less_memory_than_the_pack(self, run, verb, recorded, pack):
        harness = streams(pack.read_bytes())[-1]
        large = rewritten(recorded, harness, [attachment(b"a", bytes(1 << 20))] * 64)

        def limit():
            resource.setrlimit(resource.RLIMIT_DATA, (32 << 20, 32 << 20))

        out = pack.with_name("out")
        run("evpack", verb, "-", "-o", out, input=large, text=False, preexec_fn=limit)
        assert (out.stat().st_size == len(large)) == (verb == "join")
        out.unlink()


def test_a_run_attaches_nothing_unless_asked(run, drilled, listed):
    run("evpack", "run", "-o", "run.evpack", "--", *COMMAND, cwd=drilled)
    assert listed(drilled / "run.evpack") == []
    assert "hush-hush" not in run("evpack", "cat", drilled / "run.evpack").stdout


def test_attachments_come_back_exactly(run, recorded, pack, listed):
    command = run("evpack", "cat", pack, "--attachment", "command").stdout
    assert shlex.split(command) == COMMAND
    plan = run("evpack", "cat", "-", "--attachment", "plan", input=pack.read_bytes(), text=False)
    assert plan.stdout == (recorded / "plan.yaml").read_bytes()
    assert listed(pack) == [
        {"name": "command", "size": len(command)},
        {"name": "plan", "size": len(plan.stdout)},
    ]


def test_an_attachment_is_escaped_on_a_terminal(run, pack):
    master, terminal = pty.openpty()
    run("evpack", "cat", pack, "--attachment", "command", stdout=terminal)
    shown = os.read(master, 4096)
    os.close(master)
    os.close(terminal)
    assert rb"\x1b[2J" in shown
    assert b"\x1b" not in shown


def test_an_attachment_with_an_odd_name_goes_by_the_name_listed(run, recorded, pack, listed):
    harness = streams(pack.read_bytes())[-1]
    pack.write_bytes(rewritten(recorded, harness, [attachment(b"\xff\0", b"odd")]))
    name = listed(pack)[0]["name"]
    assert run("evpack", "cat", pack, "--attachment", name).stdout == "odd"
    run("evpack", "redact", pack, "--in-place", "--attachment", name)
    assert listed(pack)[0] == {"redacted": True}


def test_a_redacted_pack_verifies_the_same(run, verify, recorded, pack, listed):
    before = verify(pack, recorded / "policy.yaml")
    assert before.verdicts == PROVEN
    assert b"hush-hush" in pack.read_bytes()
    run("evpack", "redact", pack, "--in-place")
    assert b"hush-hush" not in pack.read_bytes()
    assert listed(pack) == [{"redacted": True}] * 2
    assert verify(pack, recorded / "policy.yaml") == before
    assert "2 redacted" in run("evpack", "cat", pack, "--attachment", "plan", expect=2).stderr


def test_redact_takes_only_what_is_named(run, pack, listed):
    run("evpack", "redact", "--attachment", "command", pack, "-o", pack.with_name("out"))
    assert listed(pack.with_name("out")) == [{"redacted": True}, listed(pack)[1]]


def test_redact_in_place_follows_a_link_and_keeps_the_mode(run, pack):
    pack.chmod(0o640)
    pack.with_name("link").symlink_to(pack)
    run("evpack", "redact", "--in-place", pack.with_name("link"))
    assert b"hush-hush" not in pack.read_bytes()
    assert pack.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(pack.parent)) == ["link", "run.evpack"]


def test_redact_in_place_refuses_a_pack_with_another_name(run, pack):
    os.link(pack, pack.with_name("other"))
    assert "hard links" in run("evpack", "redact", "--in-place", pack, expect=2).stderr


def test_redact_drops_an_attachment_in_a_torn_tail(run, verify, recorded, pack):
    whole, out = pack.read_bytes(), pack.with_name("out")
    pack.write_bytes(whole[: whole.index(b"hush-hush") + 10])
    assert "unsigned bytes" in run("evpack", "redact", pack, "-o", out, expect=3).stderr
    assert b"hush-hush" not in out.read_bytes()
    assert verify(out, recorded / "policy.yaml").integrity == "unsealed"


@pytest.mark.parametrize(
    ("spoil", "options", "code", "message"),
    [
        (
            bytes,
            ["--in-place", "--attachment", "plan", "--attachment", "comand"],
            2,
            "named 'comand'",
        ),
        (bytes, ["-o", "out", "--attachment", ""], 2, "named ''"),
        (bytes, [], 2, "either -o FILE or --in-place"),
        (bytes, ["-o", "out", "--in-place"], 2, "either -o FILE or --in-place"),
        (lambda pack: pack[:-9], ["--in-place"], 2, "may still be writing"),
        (lambda pack: pack + pack[:30], ["-o", "out"], 2, "`evpack join` first"),
        (lambda pack: pack.replace(b"hush-hush", b"hash-hash"), ["--in-place"], 4, "damaged"),
    ],
)
def test_a_refused_redaction_changes_nothing(run, pack, spoil, options, code, message):
    given = spoil(pack.read_bytes())
    pack.write_bytes(given)
    assert message in run("evpack", "redact", pack, *options, cwd=pack.parent, expect=code).stderr
    assert pack.read_bytes() == given
    assert os.listdir(pack.parent) == ["run.evpack"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--attach", "command,keys"], "cannot attach 'keys'"),
        (["--checkpoint", "workspace/notes"], "the sandbox could see this"),
        (["--checkpoint", "inward"], "the sandbox could see this"),
        (["--checkpoint", "workspace/outward"], "the sandbox could see this"),
        (["--checkpoint", "/dev/stdout"], "which the command shares"),
        (["--checkpoint", "run.evpack"], "is the pack"),
        (["--checkpoint", "plan.yaml"], "something other than checkpoints"),
        (["--checkpoint", "missing/notes"], "cannot open for checkpoints"),
    ],
)
def test_a_refused_run_leaves_no_file(run, sandbox, folder, options, message):
    (folder / "inward").symlink_to("workspace/notes")
    (folder / "workspace" / "outward").symlink_to("../notes")
    command = ("evpack", "run", "-o", "run.evpack", *options, "--", "touch", "ran")
    assert message in run(*command, cwd=folder, expect=2).stderr
    for name in ("run.evpack", "notes", "workspace/notes", "workspace/ran"):
        assert not (folder / name).exists()


def test_checkpoints_reach_a_pipe_that_the_command_does_not_hold(run, drilled):
    script = "evpack run -o run.evpack --checkpoint >(cat >kept) -- ls /proc/self/fd && wait $!"
    result = run("bash", "-c", script, cwd=drilled)
    assert (result.stdout.split(), result.stderr) == (["0", "1", "2", "3"], "")
    signed = notes(streams((drilled / "run.evpack").read_bytes())[-1])
    kept = (drilled / "kept").read_bytes()
    assert kept == b"".join(note for note in signed if note in kept)
    assert kept.endswith(signed[-1])


@pytest.mark.parametrize("reader", ["absent", "dead", "stuck"])
def test_a_bad_reader_of_checkpoints_holds_up_no_stop(run, verify, drilled, reader):
    os.mkfifo(drilled / "pipe")
    command = ["evpack", "run", "-o", "run.evpack", "--checkpoint", "pipe", "--"]
    with contextlib.ExitStack() as stack:
        if reader != "absent":
            end = stack.enter_context(open(drilled / "pipe", "r+b", buffering=0))
        if reader == "stuck":
            os.set_blocking(end.fileno(), False)
            while end.write(bytes(4096)):
                pass
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        harness = stack.enter_context(
            subprocess.Popen([*command, "sh", "-c", "echo up; sleep 60"], cwd=drilled, **pipes)
        )
        stack.callback(harness.kill)
        assert harness.stdout.readline() == b"up\n"
        if reader == "dead":
            end.close()
        run("evpack", "stop", cwd=drilled)
        assert harness.wait(timeout=60) == 137
        assert b"warning: pipe: " in harness.stderr.read()
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_kept_checkpoints_expose_a_cut_and_a_rewrite(run, recorded, pack):
    def integrity(*options):
        command = ("packverify", "--policy", "policy.yaml", "--format", "json", *options, pack)
        return json.loads(run(*command, cwd=recorded, expect=None).stdout)["packs"][0]["integrity"]

    kept = ("--checkpoint", "run.checkpoints")
    drill, harness = streams(pack.read_bytes())
    run("evpack", "redact", "--in-place", pack)
    assert integrity(*kept) == "sealed"
    pack.write_bytes(drill + harness[:-9])
    assert (integrity(), integrity(*kept)) == ("unsealed", "tampered")
    pack.write_bytes(drill + rewritten(recorded, harness, [attachment(b"a", b"")]))
    assert (integrity(), integrity(*kept)) == ("sealed", "tampered")
