"""An archive with a policy to judge it by, and two kinds of witness for its ledger."""

import base64
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml
from conftest import run_command, wait_for
from report_tools import VECTORS
from venvs import cached

TORCHWOOD = "v0.6.1"
GO = (1, 24)
# Different packs, each proven under the vectors' proxied.yaml.
GOOD = ("proxied", "many-chunks", "reordered", "copy", "attachment", "ignorable-field")


def encode(data):
    return base64.b64encode(data).decode()


def note_of(archive, size):
    """The ledger's signed checkpoint at that size."""
    return (archive / f"ledger/000/000/{size - 1:03}").read_text().partition("\n\n")[2]


class Shelf:
    """An `evpack init` folder with copies of some vectors, and an archive in `archive`."""

    def __init__(self, folder):
        self.folder = folder
        self.archive = folder / "archive"
        self.packs = [Path(shutil.copy(VECTORS / f"{name}.evpack", folder)) for name in GOOD]
        self.key = self.evpack("key", "public", "keys/archive.key").stdout.strip()
        self.policy = yaml.safe_load((VECTORS / "proxied.yaml").read_text())
        self.policy["keys"].append({"key": self.key, "role": "archive"})
        self.set()

    def set(self, **keys):
        self.policy |= keys
        (self.folder / "policy.yaml").write_text(yaml.safe_dump(self.policy))

    def set_key(self, role, /, **fields):
        next(key for key in self.policy["keys"] if key["role"] == role).update(fields)
        self.set()

    def trust(self, *witnesses, **keys):
        self.set(witnesses=[witness.listing() for witness in witnesses], **keys)

    def evpack(self, *words, **options):
        return run_command("evpack", *words, cwd=self.folder, **options)

    def add(self, *packs):
        self.evpack("archive", "add", "archive", *packs)

    def witness(self, **options):
        return self.evpack("archive", "witness", "archive", **options)

    def receipt(self, pack):
        self.evpack("archive", "receipt", "archive", pack)
        return Path(f"{pack}.tlog-proof")

    def packverify(self, *words, **options):
        return run_command(
            "packverify", "--policy", "policy.yaml", *words, cwd=self.folder, **options
        )

    def verify(self, *words, expect=0):
        """The JSON of one pack."""
        report = self.packverify("--format=json", *words, expect=expect).stdout
        (pack,) = json.loads(report)["packs"]
        return pack

    def audit(self, *words, expect=0):
        command = ("archive", "audit", "archive", "--policy", "policy.yaml", *words)
        return self.evpack(*command, expect=expect)

    def note(self, size):
        return note_of(self.archive, size)

    def files(self):
        return {path: path.read_bytes() for path in self.archive.rglob("*") if path.is_file()}


class Cosigner:
    """A witness's key, with which OpenSSL cosigns any checkpoint at any time."""

    def __init__(self, folder, name):
        self.name, self.secret = name, folder / f"{name}.pem"
        run_command("openssl", "genpkey", "-algorithm", "ed25519", "-out", self.secret)
        public = ("openssl", "pkey", "-in", self.secret, "-pubout", "-outform", "DER")
        self.typed = b"\4" + run_command(*public, text=False).stdout[-32:]

    def digest(self):
        return hashlib.sha256(self.name.encode() + b"\n" + self.typed).digest()

    def listing(self):
        return {"key": f"{self.name}+{self.digest()[:4].hex()}+{encode(self.typed)}"}

    def line(self, note, seconds):
        message = self.secret.with_suffix(".message")
        message.write_text(f"cosignature/v1\ntime {seconds}\n" + note.partition("\n\n")[0] + "\n")
        sign = ("openssl", "pkeyutl", "-sign", "-rawin", "-inkey", self.secret, "-in", message)
        signature = seconds.to_bytes(8, "big") + run_command(*sign, text=False).stdout
        return f"— {self.name} {encode(self.digest()[:4] + signature)}\n"

    def cosign(self, archive, size, seconds):
        """Stores a cosignature as spec/receipts.md describes."""
        file = archive / f"cosignatures/000/000/{size - 1:03}.{self.digest()[:8].hex()}"
        file.parent.mkdir(parents=True, exist_ok=True)
        note = note_of(archive, size)
        file.write_text(note + self.line(note, seconds))
        return file


def recent_go(scratch):
    if shutil.which("go"):
        version = re.search(r"go(\d+)\.(\d+)", run_command("go", "version").stdout)
        if tuple(map(int, version.groups())) >= GO:
            return ["go"]
    if not shutil.which("micromamba"):
        pytest.skip("there is no Go 1.24 to build litewitness, and no micromamba to install it")
    create = ("micromamba", "create", "--quiet", "--yes", "--prefix", scratch / "go")
    run_command(*create, "-c", "conda-forge", "go-nocgo=1.24", timeout=600)
    return ["micromamba", "run", "--prefix", scratch / "go", "go"]


def litewitness_folder():
    """The folder that holds litewitness and witnessctl."""

    def make(folder):
        names = ("litewitness", "witnessctl")
        packages = [f"filippo.io/torchwood/cmd/{name}@{TORCHWOOD}" for name in names]
        with tempfile.TemporaryDirectory() as scratch:
            settings = os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0"}
            run_command(*recent_go(Path(scratch)), "install", *packages, env=settings, timeout=900)

    if not shutil.which("ssh-agent"):
        pytest.skip("ssh-agent is missing")
    return cached("litewitness", TORCHWOOD, make)


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Litewitness:
    """The real witness on loopback, with an ssh-agent of its own. `stack` ends both."""

    def __init__(self, stack, name):
        self.programs, self.name = litewitness_folder(), name
        # pytest's own folders can be too long for a socket's path.
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        agent = self.home / "litewitness.sock"
        serve = started("ssh-agent", "-D", "-a", agent, stdout=subprocess.PIPE)
        stack.enter_context(serve).stdout.readline()
        run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.home / "key")
        run_command("ssh-add", self.home / "key", env=os.environ | {"SSH_AUTH_SOCK": str(agent)})
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.running = stack.enter_context(ExitStack())
        self.start()

    def start(self):
        fingerprint = run_command("ssh-keygen", "-lf", self.home / "key").stdout.split()[1]
        options = ("-name", self.name, "-key", fingerprint, "-listen", f"127.0.0.1:{self.port}")
        log = self.home / "log"
        with log.open("w") as out:
            serve = started(self.programs / "litewitness", *options, cwd=self.home, stderr=out)
            process = self.running.enter_context(serve)

        def listens():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                address = ("127.0.0.1", self.port)
                return "listening" in log.read_text() and probe.connect_ex(address) == 0

        wait_for(listens)
        self.key = re.search(r'vkey="?([^"\s]+)', log.read_text())[1]

    def stop(self):
        self.running.close()

    def listing(self):
        return {"key": self.key, "url": f"http://127.0.0.1:{self.port}"}

    def control(self, *words):
        return run_command(self.programs / "witnessctl", *words, cwd=self.home).stdout

    def register(self, origin, key):
        self.control("add-log", "-origin", origin)
        self.control("add-key", "-origin", origin, "-key", key)

    def size(self):
        return json.loads(self.control("list-logs"))["size"]
