"""Adding to an archive, getting from it, and redacting in it."""

import base64
import hashlib
import itertools
import os
import random
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from archive_tools import (
    SOURCE,
    add,
    archive,
    audit,
    contents,
    entries,
    entry_file,
    object_file,
    pointer_file,
    preloaded,
    record,
    sha256,
    stream,
)
from conftest import ROOT, run_command

VECTORS = ROOT / "testdata" / "vectors"
SECRETS = [{"attach": {"name": name, "content": f"secret {name}"}} for name in ("prompt", "body")]
# A kill from outside would mostly find an adder starting up, or done. This one comes just before or
# just after one of the calls that change the archive.
KILLER = """
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long step(long result) {
  static long steps;
  if (++steps == atol(getenv("KILL_AT"))) raise(SIGKILL);
  return result;
}
#define CALL(...) (step(0), step(syscall(__VA_ARGS__)))

ssize_t write(int fd, const void* data, size_t size) { return CALL(SYS_write, fd, data, size); }
int fsync(int fd) { return CALL(SYS_fsync, fd); }
int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  return CALL(SYS_linkat, from_folder, from, to_folder, to, flags);
}
"""


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.fixture
def in_memory(inside):
    """Puts the archive where a sync costs nothing. A kill loses no unsynced byte anyway."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as place:
        os.symlink(place, "arc")
        yield


def streams(count):
    return [stream(f"{number}.evpack") for number in range(count)]


def many_packs(count):
    """Pairs of a few streams are many packs."""
    parts = [path.read_bytes() for path in streams(int(count**0.5) + 2)]
    Path("many").mkdir()
    for number, pair in zip(range(count), itertools.permutations(parts, 2), strict=False):
        Path(f"many/{number}.evpack").write_bytes(b"".join(pair))
    return sorted(Path("many").iterdir())


def holds(text):
    return any(text in content for content in contents().values())


def test_a_pack_comes_back_as_it_went_in_and_adding_again_changes_nothing():
    first, second = streams(2)
    assert archive("add", first, second).stdout == (
        f"added 0 {sha256(first)} {first}\nadded 1 {sha256(second)} {second}\n"
    )
    before = contents()
    assert archive("add", first).stdout == f"held 0 {sha256(first)} {first}\n"
    assert contents() == before
    assert entries() == [(0, "add", sha256(first)), (1, "add", sha256(second))]
    archive("get", sha256(first).upper(), "-o", "out.evpack")
    assert sha256("out.evpack") == sha256(first)
    assert "already exists" in archive("get", sha256(second), "-o", "out.evpack", expect=2).stderr
    assert "holds no pack" in archive("get", "0" * 64, "-o", "other", expect=2).stderr
    assert "not a pack's id" in archive("get", "../x", "-o", "other", expect=2).stderr


def test_no_file_is_written_twice():
    first, *others = streams(4)
    add(first)
    before = contents()
    add(*others)
    assert before.items() < contents().items()


def test_each_checkpoint_is_the_rfc_6962_root_of_the_first_lines():
    def root(leaves):
        if len(leaves) == 1:
            return hashlib.sha256(b"\0" + leaves[0]).digest()
        half = 1 << (len(leaves) - 1).bit_length() - 1
        return hashlib.sha256(b"\1" + root(leaves[:half]) + root(leaves[half:])).digest()

    for pack in streams(9):
        add(pack)
    texts = [entry_file(index).read_bytes() for index in range(9)]
    leaves = [text.splitlines(keepends=True)[0] for text in texts]
    origins = set()
    for size, text in enumerate(texts, start=1):
        origin, said, signed = text.split(b"\n\n")[1].splitlines()
        origins.add(origin)
        assert (int(said), base64.b64decode(signed)) == (size, root(leaves[:size]))
    add("0.evpack", folder="other")
    assert len(origins) == 1
    assert origins.pop() not in Path("other/ledger/000/000/000").read_bytes()


def test_it_takes_every_vector_that_is_a_pack_however_damaged():
    added = archive("add", VECTORS, expect=None)
    acknowledged = {
        line.split()[3]: line.split()[2]
        for line in added.stdout.splitlines()
        if line.startswith("added")
    }
    assert len(acknowledged) > 20
    assert all("not a pack" in line for line in added.stderr.splitlines())
    for path, pack_id in acknowledged.items():
        assert sha256(object_file(pack_id)) == sha256(path)


def test_what_is_no_pack_is_refused_and_the_others_go_in():
    assert "plan.yaml: not a pack" in archive("add", "plan.yaml", expect=2).stderr
    assert not Path("arc").exists()
    (pack,) = streams(1)
    result = archive("add", "plan.yaml", "absent.evpack", "workspace", pack, expect=2)
    for name in ("plan.yaml: not a pack", "absent.evpack: cannot open", "workspace: holds no"):
        assert name in result.stderr
    assert entries() == [(0, "add", sha256(pack))]
    assert "give the archive's folder first" in archive("add", pack, folder=pack, expect=2).stderr
    assert "not an archive" in archive("list", folder="workspace", expect=2).stderr


def test_standard_input_is_a_pack_too():
    (pack,) = streams(1)
    result = archive("add", "-", input=pack.read_bytes(), text=False)
    assert result.stdout.decode() == f"added 0 {sha256(pack)} -\n"


def test_a_pack_that_is_still_growing_is_refused():
    pack = stream("live.evpack")
    os.truncate(pack, 8 << 20)
    done = threading.Event()

    def grow():
        with open(pack, "ab", buffering=0) as file:
            while not done.is_set():
                file.write(b"\0")

    grower = threading.Thread(target=grow)
    grower.start()
    try:
        result = archive("add", pack, expect=2)
    finally:
        done.set()
        grower.join()
    assert "live.evpack: changed while it was read" in result.stderr
    assert contents() == {}


def test_the_key_is_found_wherever_the_archive_is_named_from(folder, tmp_path, monkeypatch):
    pack = stream("a.evpack").resolve()
    add(pack, folder=".")
    add(pack, folder=tmp_path / "far/away/")
    add(pack, folder=folder / "arc", cwd=tmp_path)
    add(pack, folder="eval", cwd=tmp_path)
    refused = archive("add", pack, folder="lost", cwd=tmp_path, expect=2)
    assert "give --key, or set $EVPACK_ARCHIVE_KEY" in refused.stderr
    add(pack, "--key", folder / "keys/archive.key", folder="lost", cwd=tmp_path)
    monkeypatch.setenv("EVPACK_ARCHIVE_KEY", Path("keys/archive.key").read_text())
    add(pack, folder="named", cwd=tmp_path)
    for place in (".", "arc", "../far/away", "../lost", "../named"):
        audit(folder=place)


def remove_entry(index):
    return lambda: entry_file(index).unlink()


def edit_entry(index):
    return lambda: entry_file(index).write_bytes(
        entry_file(index).read_bytes().replace(b" add ", b" redact ")
    )


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (remove_entry(0), "ledger/000/000/000"),
        (remove_entry(2), "ledger/000/000/002"),
        (edit_entry(4), "entry 4 does not verify"),
        (lambda: entry_file(4).write_text(""), "entry 4 was edited"),
        (lambda: shutil.rmtree("arc/ledger"), "the ledger was removed"),
    ],
)
def test_a_broken_ledger_is_not_extended(damage, named):
    *packs, last = streams(6)
    add(*packs)
    damage()
    before = contents("arc/ledger")
    assert named in archive("add", last, expect=4).stderr
    assert contents("arc/ledger") == before


def test_the_next_add_finishes_one_that_died_before_its_pointer():
    first, second = streams(2)
    (pack_id,) = add(first)
    pointer_file(pack_id).unlink()
    assert "the next add writes it" in audit().stderr
    archive("get", pack_id, "-o", "out.evpack")
    add(second)
    assert archive("add", first).stdout.startswith("held 0 ")
    assert audit().stderr == ""


def test_a_lost_file_is_put_back_and_an_edited_one_is_not_acknowledged():
    (pack,) = streams(1)
    (pack_id,) = add(pack)
    stored = object_file(pack_id)
    stored.unlink()
    assert "was deleted" in archive("get", pack_id, "-o", "out.evpack", expect=4).stderr
    assert archive("add", pack).stdout.startswith("held 0 ")
    audit()
    stored.write_bytes(stream("other.evpack").read_bytes())
    for command in (("add", pack), ("get", pack_id, "-o", "out.evpack")):
        result = archive(*command, expect=4)
        assert (result.stdout, f"{stored}: was edited or swapped" in result.stderr) == ("", True)
    assert not Path("out.evpack").exists()


def test_redaction_keeps_the_id_and_the_attachments_stay_gone():
    pack = stream("a.evpack", *SECRETS)
    (pack_id,) = add(pack)
    assert (
        "no attachment is named 'x'"
        in archive("redact", pack_id, "--attachment", "x", expect=2).stderr
    )
    redacted = archive("redact", pack_id, "--attachment", "prompt").stdout
    assert redacted == f"redacted 1 {pack_id} 1 attachment\n"
    assert (holds(b"secret prompt"), holds(b"secret body")) == (False, True)
    archive("redact", pack_id)
    assert archive("redact", pack_id).stdout == f"held 2 {pack_id} no attachments\n"
    assert archive("add", pack).stdout == f"held 2 {pack_id} {pack}\n"
    assert not holds(b"secret")
    assert entries() == [(0, "add", pack_id), (1, "redact", pack_id), (2, "redact", pack_id)]
    archive("get", pack_id, "-o", "out.evpack")
    run_command("evpack", "redact", pack, "-o", "expected.evpack")
    assert sha256("out.evpack") == sha256("expected.evpack") == pack_id
    assert audit().stderr == ""


def test_an_interrupted_redaction_is_told_and_finished():
    (pack_id,) = add(stream("a.evpack", *SECRETS))
    old = object_file(pack_id)
    archive("redact", pack_id)
    shutil.copy("a.evpack", old)
    assert f"{old}: still holds attachments" in audit().stderr
    archive("redact", pack_id)
    assert not holds(b"secret")


def test_a_torn_pack_is_redacted_under_the_same_id():
    pack = record("a.evpack", [SOURCE, *SECRETS], "--standalone", expect=3)
    pack.write_bytes(pack.read_bytes() + bytes(7))
    (pack_id,) = add(pack)
    assert "keeps 7 unsigned bytes" in archive("redact", pack_id).stderr
    assert sha256(object_file(pack_id)) == pack_id
    assert not holds(b"secret")


def test_adders_racing_a_redaction_do_not_bring_the_attachments_back():
    packs = [stream(f"{number}.evpack", *SECRETS) for number in range(10)]
    ids = add(*packs)
    jobs = [("add", *packs)] * 4
    for pack, pack_id in zip(packs, ids, strict=True):
        jobs += [("redact", pack_id), ("add", *[pack] * 5), ("redact", pack_id)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda job: archive(*job), jobs))
    assert not holds(b"secret")
    assert [kind for _, kind, _ in entries()] == ["add"] * 10 + ["redact"] * 10
    assert audit().stderr == ""


def test_eight_adders_of_the_same_packs_enter_each_once():
    packs = many_packs(40)
    orders = [random.sample(packs, len(packs)) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda order: archive("add", *order).stdout, orders))
    lines = [line.split() for output in outputs for line in output.splitlines()]
    assert sum(word == "added" for word, *_ in lines) == len(entries()) == 40
    assert {(int(index), "add", pack_id) for _, index, pack_id, _ in lines} == set(entries())
    assert audit().stderr == ""


def test_two_hundred_kills_among_eight_adders_lose_nothing_and_fork_nothing(in_memory, tmp_path):
    packs = many_packs(1100)
    environment = preloaded(KILLER, tmp_path)

    def killed_while_adding(number):
        # A pack takes 50 to 70 steps. Its neighbour races for the last ones.
        own = packs[5 * number : 5 * number + 8]
        moment = {"KILL_AT": str(random.randint(1, 250))}
        lines = archive("add", *own, env=environment | moment, expect=-9).stdout.splitlines()
        return [(int(index), "add", pack_id) for _, index, pack_id, _ in map(str.split, lines)]

    add(packs[-1])
    with ThreadPoolExecutor(8) as pool:
        adders = pool.map(killed_while_adding, range(200))
        # Audits run beside the adders, and each holds the ledger against the one before.
        audit("--save-checkpoint", "kept")
        for _ in range(2):
            audit("--checkpoint", "kept", "--save-checkpoint", "kept")
        acknowledged = set(itertools.chain(*adders))
    listed = entries()
    assert len(acknowledged) > 100
    # Some died between an entry and its acknowledgement, and some before their entry.
    assert acknowledged | {listed[0]} < set(listed)
    assert "is in no entry" in audit("--checkpoint", "kept").stderr
    assert len({pack_id for *_, pack_id in listed}) == len(listed)

    # That is more than one folder of the ledger holds.
    add(*packs)
    assert len(entries()) == 1100
    assert audit("--checkpoint", "kept").stderr == ""
    shutil.rmtree("arc/ledger/000/000")
    assert "ledger/000/000: is missing" in archive("add", packs[0], expect=4).stderr
