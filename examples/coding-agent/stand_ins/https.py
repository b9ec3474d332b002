"""An HTTPS server on loopback that hands each request to the site that its `Host` names."""

import contextlib
import http.server
import socket
import socketserver
import ssl
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

Headers = Mapping[str, str]


def certify(folder: Path, hosts: Iterable[str]) -> ssl.SSLContext:
    """A server's context for those hosts, under a new authority in `folder`/authority.pem."""

    def issue(name: str, *options: str) -> None:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
        files = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        words = [*command.split(), *files.split(), *options]
        subprocess.run(words, cwd=folder, check=True, capture_output=True)

    names = ",".join(f"DNS:{host}" for host in hosts)
    issue("authority", "-addext", "keyUsage=keyCertSign")
    issue(
        "server",
        *("-CA", "authority.pem", "-CAkey", "authority.key"),
        *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    for key in ("authority.key", "server.key"):
        (folder / key).unlink()
    return context


class Exchange(http.server.BaseHTTPRequestHandler):
    """One request, with its whole `body`, and the ways to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"
    body: bytes

    def reply(self, status: int, body: bytes, headers: Headers | None = None) -> None:
        self.start(status, {**(headers or {}), "Content-Length": str(len(body))})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces: Iterable[bytes], headers: Headers | None = None) -> None:
        self.start(200, {**(headers or {}), "Transfer-Encoding": "chunked"})
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def start(self, status: int, headers: Headers) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def read_body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def serve(self) -> None:
        self.body = self.read_body()
        if site := self.server.sites.get(self.headers.get("Host", "").partition(":")[0]):
            site(self)
        else:
            self.reply(421, b"no such host\n")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def handle(self) -> None:
        # A run that is stopped hangs up at any point.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass


Site = Callable[[Exchange], None]


class Server(socketserver.ThreadingTCPServer):
    """Listens on a free port. Without `tls` it speaks plain HTTP."""

    daemon_threads = True

    def __init__(self, sites: Mapping[str, Site], tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.sites, self.tls = sites, tls
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def get_request(self) -> tuple[socket.socket, object]:
        connection, peer = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, peer
