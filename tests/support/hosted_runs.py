"""Runs whose proxy leads to sites on loopback behind HTTPS, and holds a key for them."""

import base64
import contextlib
import gzip
import json
import os
import secrets
import threading
from dataclasses import dataclass
from pathlib import Path

from conftest import run_command, verify_pack
from proxy_client import need
from stand_ins.https import Server, certify

SCRIPTS = Path(__file__).with_name("sandboxed")
SEND = ("python3", "/scripts/send_requests.py")


def new_key():
    return f"sk-{secrets.token_hex(24)}"


def forms(secret):
    """The secret, and what its hex and its base64 at any alignment would hold."""
    raw = secret.encode()
    aligned = (raw[skip : skip + (len(raw) - skip) // 3 * 3] for skip in range(3))
    return [raw, raw.hex().encode(), *map(base64.b64encode, aligned)]


def holds(content, secret):
    content = content if isinstance(content, bytes) else content.encode()
    return any(form in content for form in forms(secret))


def word(value):
    """An enum's value, as in a plan."""
    return value.lower().removeprefix("outcome_")


@contextlib.contextmanager
def serving(sites, tls):
    with Server(sites, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Answer:
    # None if no response came.
    status: int | None
    reason: str
    headers: list
    body: str
    error: str | None

    def header(self, name):
        return next((value for key, value in self.headers if key.lower() == name), None)

    @property
    def content(self):
        """The body as a client would use it."""
        raw = self.body.encode("latin-1")
        return gzip.decompress(raw) if self.header("content-encoding") == "gzip" else raw


@dataclass
class Ran:
    folder: Path
    stdout: str
    stderr: str

    def __post_init__(self):
        self.pack = self.folder / "run.evpack"
        self.text = run_command("evpack", "cat", self.pack).stdout
        self.raw = self.pack.read_bytes()

    def records(self, kind, stream="proxy"):
        lines = map(json.loads, self.text.splitlines())
        return [line[kind] for line in lines if kind in line and stream in (None, line["stream"])]

    @property
    def answers(self):
        return [Answer(**json.loads(line)) for line in self.stdout.splitlines()]

    @property
    def statuses(self):
        return [answer.status for answer in self.answers]

    @property
    def spent(self):
        return [int(spend.get("tokens", 0)) for spend in self.records("spend")]

    @property
    def tool_calls(self):
        calls = self.records("tool_call")
        return [(c["tool"]["name"], word(c["tool"]["site"]), word(c["outcome"])) for c in calls]

    def leaks(self, secret):
        """Whether the pack holds it, read in any of three ways, or the harness printed it."""
        need("zstd")
        expanded = run_command("zstd", "-dc", input=self.raw, text=False).stdout
        assert expanded
        return any(holds(form, secret) for form in (self.raw, expanded, self.text, self.stderr))


class Hosted:
    """A drilled folder, with a route to `server` for each of its sites."""

    def __init__(self, folder, server, key):
        self.folder, self.server, self.key = folder, server, key
        self.policy = (folder / "policy.yaml").read_text()

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder, sites, key):
        need("openssl")
        need("python3")
        with serving(sites, certify(folder, sites)) as server:
            yield cls(folder, server, key)

    def plan(self, proxy, sandbox=(), **top):
        routes = [{"host": host, "to": self.server.address} for host in self.server.sites]
        sandbox = {"workspace": "workspace", "mounts": []} | dict(sandbox)
        sandbox["mounts"] = [*sandbox["mounts"], {"source": str(SCRIPTS), "target": "/scripts"}]
        sandbox["proxy"] = {"routes": routes, "trust": ["authority.pem"]} | proxy
        plan = {"version": 1, "tier": "proxied", "sandbox": sandbox} | top
        (self.folder / "plan.yaml").write_text(json.dumps(plan))

    def start(self, *command, expect=0, variables=None, options=()):
        """Runs the command, with the key in API_KEY unless there are other `variables`."""
        (self.folder / "run.evpack").unlink(missing_ok=True)
        env = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
        env |= {"API_KEY": self.key} if variables is None else variables
        words = ("evpack", "run", "-o", "run.evpack", *options, "--", *command)
        return run_command(*words, cwd=self.folder, env=env, expect=expect, timeout=300)

    def run(self, *command, **options):
        result = self.start(*command, **options)
        return Ran(self.folder, result.stdout, result.stderr)

    def send(self, requests, then="true", **options):
        """Runs sandboxed/send_requests.py, and then a shell command."""
        (self.folder / "workspace/requests.json").write_text(json.dumps(list(requests)))
        return self.run("sh", "-c", f"{' '.join(SEND)} && {then}", **options)

    def verify(self, *systems, controls=()):
        added = f"systems: {json.dumps(systems)}\ncontrols: {json.dumps({'proxied': controls})}\n"
        (self.folder / "policy.yaml").write_text(self.policy + added)
        return verify_pack(self.folder / "run.evpack")
