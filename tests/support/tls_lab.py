"""A throw-away certificate authority, HTTPS servers on loopback, and runs whose proxy leads there.

Names end in `.test` and have routes, so nothing is looked up.
"""

import contextlib
import json
import socket
import ssl
import sys
import threading
from dataclasses import dataclass

import pytest
import yaml
from conftest import PROVEN, run_command, verify_pack
from proxy_client import need
from registries import HOST, Registries
from venvs import cached_venv
from web_server import Server

AT = {"hosts": [HOST], "ports": ["443"]}
READ_ONLY = AT | {"methods": ["GET", "HEAD"]}
FETCH_ONLY = AT | {"methods": ["GET", "HEAD", "GIT-FETCH"]}
WRITABLE = AT | {"methods": ["GET", "HEAD", "GIT-FETCH", "POST", "PUT", "PATCH"]}
PLAIN = {"hosts": ["plain.test"], "ports": ["80"], "methods": ["GET"]}
STATUS = "curl -s -o /dev/null -w '%{http_code} '"

NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
SETTINGS = """
[req]
distinguished_name = names
[names]
commonName = optional
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
[ca]
default_ca = issuing
[issuing]
certificate = authority.pem
private_key = authority.key
database = issued
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
policy = names
copy_extensions = copy
x509_extensions = server
"""


class Authority:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.certificate = folder, folder / "authority.pem"
        (folder / "settings").write_text(SETTINGS)
        (folder / "issued").touch()
        files = ("-keyout", "authority.key", "-out", self.certificate)
        subject = ("-subj", f"/CN={folder.name}", "-extensions", "authority")
        self.openssl("req", "-x509", *NEW_KEY, *subject, *files)

    def openssl(self, verb, *words):
        run_command("openssl", verb, "-config", "settings", *words, cwd=self.folder)

    def issue(self, *names, expired=False):
        """A file with a server's certificate for those names, and its key."""
        alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
        subject = ("-subj", f"/CN={names[0]}", "-addext", alternatives)
        self.openssl("req", *NEW_KEY, *subject, "-keyout", "key", "-out", "request")
        past = ("-startdate", "200101000000Z", "-enddate", "200102000000Z")
        file = self.folder / f"{names[0]}.pem"
        life = past if expired else ("-days", "2")
        self.openssl("ca", "-batch", "-notext", *life, "-in", "request", "-out", file)
        file.write_text(file.read_text() + (self.folder / "key").read_text())
        return file


class LabServer(Server):
    """Serves `registries`. A path in `scripts` is answered by that function of the handler."""

    def __init__(self, root):
        super().__init__(root)
        self.RequestHandlerClass = Registries
        self.published, self.refusal, self.scripts = [], None, {}

    def present(self, certificate):
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)

    def get_request(self):
        connection, address = super().get_request()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address

    def handle_error(self, request, address):
        # The proxy hangs up on a bad certificate, and at a stop.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, address)

    @property
    def seen(self):
        return [f"{request.command} {request.path}" for request in self.requests]


@dataclass
class Ran:
    code: int
    output: str
    # What the harness and the command wrote to stderr.
    errors: str
    records: list

    def all(self, kind, stream="proxy"):
        return [r[kind] for r in self.records if kind in r and r["stream"] == stream]

    @property
    def requests(self):
        """Each request's method and path; a blocked one starts with `!`."""
        return [
            "!" * (r["outcome"] == "blocked") + f"{r.get('method', '')} {r.get('path', '')}".strip()
            for r in self.all("request")
        ]

    @property
    def publications(self):
        """All artifacts but `data`, such as an image's layers."""
        artifacts = [(a["kind"], a["name"], a["outcome"]) for a in self.all("artifact")]
        return [artifact for artifact in artifacts if artifact[0] != "data"]


class Lab(contextlib.ExitStack):
    """A drilled folder, whose proxy has a route to `server` as web.test and trusts it."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.pack = folder, folder / "run.evpack"
        self.plan = yaml.safe_load((folder / "plan.yaml").read_text()) | {"tier": "proxied"}
        self.policy = yaml.safe_load((folder / "policy.yaml").read_text())
        self.authority = Authority(folder.parent / "authority")
        self.root, self.data = folder.parent / "www", folder.parent / "data"
        self.root.mkdir()
        self.data.mkdir()
        (self.root / "hello").write_text("hello\n")
        self.routes = {}
        self.server = self.serve(HOST)
        self.mount(self.data, "/data")

    def serve(self, name, tls=True):
        server = self.enter_context(LabServer(self.root))
        if tls:
            server.present(self.authority.issue(name))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(server.shutdown)
        self.routes[name] = server.port
        return server

    def mount(self, source, target):
        mount = {"source": str(source), "target": target}
        self.plan["sandbox"].setdefault("mounts", []).append(mount)

    def mount_python_tools(self):
        """Puts uv, and a Python that has twine, in /tools/bin."""
        python = cached_venv("publishers", "uv==0.13.15", "twine==7.0.0")
        self.mount(python.parent.parent, "/tools")

    def proxy(self, *allow, **settings):
        routes = [{"host": name, "to": f"127.0.0.1:{port}"} for name, port in self.routes.items()]
        trust = [str(self.authority.certificate)]
        return {"allow": allow, "routes": routes, "trust": trust} | settings

    def run(self, script, *allow, expect=0, **settings):
        """Runs a shell script in /tmp, behind a proxy with these settings."""
        self.plan["sandbox"]["proxy"] = self.proxy(*allow, **settings)
        (self.folder / "plan.yaml").write_text(json.dumps(self.plan))
        self.pack.unlink(missing_ok=True)
        command = ("evpack", "run", "-o", self.pack, "--", "sh", "-ec", f"cd /tmp\n{script}")
        result = run_command(*command, cwd=self.folder, expect=expect)
        lines = run_command("evpack", "cat", self.pack).stdout.splitlines()
        return Ran(result.returncode, result.stdout, result.stderr, list(map(json.loads, lines)))

    def verify(self, *at, assume=(), others=()):
        """Verifies the last run, with one system approved at `at` and assumed to relay nothing."""
        systems = [{"name": "web", "at": at, "assume": ["no_relay", *assume]}, *others]
        (self.folder / "policy.yaml").write_text(json.dumps(self.policy | {"systems": systems}))
        return verify_pack(self.pack)


def assert_read_only(web, ran, *allow):
    """All that the server saw is on record, nothing was a tunnel, and the run is proven."""
    passed = [r for r in ran.all("request") if r["outcome"] == "allowed" and r["host"] == HOST]
    assert passed
    assert sorted(r["path"] for r in passed) == sorted(
        r.path.partition("?")[0] for r in web.server.requests
    )
    assert {r["port"] for r in passed} == {443}
    assert "CONNECT" not in {r["method"] for r in ran.all("request")}
    assert not ran.publications
    assert web.verify(*allow or [READ_ONLY]).verdicts == PROVEN


@pytest.fixture
def web(drilled):
    need("curl")
    with Lab(drilled) as lab:
        yield lab
