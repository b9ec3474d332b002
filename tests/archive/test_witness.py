"""`evpack archive witness`, with the real litewitness and with servers that answer badly."""

import http.server
import json
import os
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime, timedelta

import pytest
from conftest import BIN, run_command
from witnesses import Cosigner, Litewitness, Shelf


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def shelf(folder):
    shelf = Shelf(folder)
    shelf.add(shelf.packs[0])
    return shelf


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def registered(stack, shelf):
    def registered(name="witness.test"):
        witness = Litewitness(stack, name)
        witness.register(shelf.note(1).split()[0], shelf.key)
        return witness

    return registered


@pytest.mark.full
def test_it_cosigns_a_growing_ledger_from_whatever_size_it_saw_last(shelf, registered):
    witness = registered()
    shelf.trust(witness)
    for old, size in ((1, 1), (1, 1), (1, 3), (3, 4), (4, 6)):
        if size > old:
            shelf.add(*shelf.packs[old:size])
        before = shelf.files()
        assert f"at size {size} is witnessed" in shelf.witness().stdout
        assert witness.size() == size
        assert before.items() <= shelf.files().items()
    assert len(list(shelf.archive.glob("cosignatures/*/*/*"))) == 4
    shelf.evpack("archive", "receipt", "archive", *shelf.packs)
    times = [shelf.verify(pack)["archived"]["witnessed_at"] for pack in shelf.packs]
    assert all(times) and times == sorted(times)
    audit = json.loads(shelf.audit("--format=json").stdout)
    assert [pack["archived"]["witnessed_at"] for pack in audit["packs"]] == times


@pytest.mark.full
def test_it_refuses_a_rolled_back_ledger_and_each_fork_of_it(shelf, registered):
    witness = registered()
    shelf.trust(witness)
    shelf.witness()
    old = shutil.copytree(shelf.archive, shelf.folder / "old")
    shelf.add(shelf.packs[1])
    shelf.witness()
    true = shelf.archive.rename(shelf.folder / "true")
    old.rename(shelf.archive)

    # This copy is whole and witnessed, so only the witness knows.
    shelf.audit()
    assert "at size 2, and the size here is 1" in shelf.witness(expect=4).stderr
    shutil.copytree(true / "cosignatures", shelf.archive / "cosignatures", dirs_exist_ok=True)
    assert "the ledger was rolled back" in shelf.audit(expect=4).stderr
    for pack in shelf.packs[2:4]:
        shelf.add(pack)
        before = shelf.files()
        assert "has seen another ledger" in shelf.witness(expect=4).stderr
        assert "the ledger was forked" in shelf.audit(expect=4).stderr
        assert (shelf.files(), witness.size()) == (before, 2)


@pytest.mark.full
def test_it_says_how_to_register(shelf, stack):
    witness = Litewitness(stack, "witness.test")
    shelf.trust(witness)
    said = shelf.witness(expect=2).stderr
    witness.register(*re.search(r"register the origin (\S+) with the key (\S+)", said).groups())
    shelf.witness()


@pytest.mark.full
def test_an_unreachable_witness_loses_nothing_and_holds_up_no_other(shelf, registered):
    down, up = registered("down.test"), registered("up.test")
    shelf.trust(down, up)
    down.stop()
    before = shelf.files()
    assert re.search(r"down\.test\S+: no answer", shelf.witness(expect=2).stderr)
    assert before.items() < shelf.files().items() and up.size() == 1
    shelf.set(witness_quorum=1)
    assert "down.test" in shelf.witness().stderr

    down.start()
    up.stop()
    shelf.set(witness_quorum=2)
    shelf.witness()
    shelf.audit()


@pytest.mark.full
def test_adders_that_each_ask_for_cosignatures_see_no_rollback(shelf, registered):
    shelf.trust(registered("a.test"), registered("b.test"))

    def add_and_ask(pack):
        shelf.add(pack)
        shelf.witness()
        shelf.receipt(pack)

    with ThreadPoolExecutor(len(shelf.packs)) as pool:
        list(pool.map(add_and_ask, shelf.packs))
    shelf.audit()


@pytest.mark.full
def test_its_time_decides_whether_a_revoked_key_holds(shelf, registered):
    shelf.trust(registered())
    shelf.witness()
    shelf.receipt(shelf.packs[0])
    at = shelf.verify(shelf.packs[0])["archived"]["witnessed_at"]
    later = datetime.strptime(at, "%Y-%m-%dT%H:%M:%S%z") + timedelta(seconds=1)
    for revoked, code in ((later.isoformat(), 0), (at, 4)):
        shelf.set_key("harness", revoked=revoked)
        shelf.verify(shelf.packs[0], expect=code)
        shelf.audit(expect=code)


class Scripted(http.server.HTTPServer):
    """A witness in the policy that gives whatever `answer` returns for a request's old size."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"])).decode()
            old = int(request.split()[1])
            self.server.asked.append((self.path, old))
            status, body = self.server.answer(old, request.split("\n\n", 1)[1])
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body.encode())

    def __init__(self, shelf):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.asked, self.cosigner = [], Cosigner(shelf.folder, "scripted.test")
        url = f"http://127.0.0.1:{self.server_port}/prefix/"
        shelf.set(witnesses=[self.cosigner.listing() | {"url": url}])


@pytest.fixture
def scripted(shelf):
    with Scripted(shelf) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_size_that_goes_stale_is_retried_even_beyond_the_ledger_as_it_was(shelf, scripted):
    shelf.add(shelf.packs[1])

    def answer(old, note):
        if len(scripted.asked) == 2:
            shelf.add(*shelf.packs[2:4])
        seen = 1 if len(scripted.asked) < 2 else 3
        if old != seen:
            return 409, f"{seen}\n"
        return 200, "— other.test AAAAAAAA\n" + scripted.cosigner.line(note, 7)

    scripted.answer = answer
    assert "at size 4 is witnessed" in shelf.witness().stdout
    assert scripted.asked == [("/prefix/add-checkpoint", old) for old in (0, 1, 0, 3)]


@pytest.mark.parametrize(
    ("status", "body", "code", "said"),
    [
        (200, "", 2, "no cosignature by this key"),
        (200, "x" * 100_000, 2, "longer than 64 KiB"),
        (307, "", 2, "HTTP 307"),
        (404, "unknown", 2, "register the origin"),
        (409, "many\n", 2, "HTTP 409"),
        (409, "0\n", 2, "HTTP 409"),
        (409, "1\n", 4, "has seen another ledger"),
        (409, "99\n", 4, "rolled back"),
        (500, "\x1b[2J\n::error::" + "x" * 9000, 2, r"\x1b[2J\x0a"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_bad_answer_is_told_as_text_and_stores_nothing(shelf, scripted, status, body, code, said):
    scripted.answer = lambda *_: (status, body)
    before = shelf.files()
    error = shelf.witness(expect=code).stderr
    assert said in error and "\x1b" not in error and "\n::" not in error and len(error) < 1000
    assert shelf.files() == before
    assert {path for path, _ in scripted.asked} == {"/prefix/add-checkpoint"}


def test_a_cosignature_of_something_else_or_of_no_time_is_not_stored(shelf, scripted):
    shelf.add(shelf.packs[1])
    for size, seconds, said in ((1, 7, "does not verify"), (2, 0, "no usable time")):
        line = scripted.cosigner.line(shelf.note(size), seconds)
        scripted.answer = lambda *_, line=line: (200, line)
        assert said in shelf.witness(expect=2).stderr
    assert not (shelf.archive / "cosignatures").exists()


@pytest.mark.full
def test_a_silent_witness_is_given_up(shelf):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        shelf.set(witnesses=[Cosigner(shelf.folder, "silent.test").listing() | {"url": url}])
        assert "timed out" in shelf.witness(expect=2).stderr


def test_it_needs_a_witness_with_a_url(shelf):
    assert "lists no witness with a `url`" in shelf.witness(expect=2).stderr
    shelf.trust(Cosigner(shelf.folder, "offline.test"))
    assert "lists no witness with a `url`" in shelf.witness(expect=2).stderr


def test_libcurl_is_needed_only_to_ask_a_witness(shelf, scripted, tmp_path):
    assert "curl" not in run_command("ldd", BIN / "evpack", BIN / "packverify").stdout
    for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
        (tmp_path / name).touch()
    broken = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    assert "install libcurl" in shelf.witness(expect=2, env=broken).stderr
    assert not scripted.asked
