"""A server on loopback for the proxy to reach, which keeps each request that it gets."""

import hashlib
import http.server
import os
import subprocess

from stand_ins.https import Exchange


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files, git, and a few paths with a behaviour of their own."""

    protocol_version = "HTTP/1.1"

    def __init__(self, request, address, server):
        super().__init__(request, address, server, directory=server.root)

    def log_message(self, *_):
        pass

    read_body = Exchange.read_body

    def reply(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def git(self):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        command = ["git", "http-backend"]
        output = subprocess.check_output(command, input=self.body, env=variables)
        head, _, body = output.partition(b"\r\n\r\n")
        self.reply(body, headers=[line.split(": ") for line in head.decode().splitlines()])

    def do_GET(self):
        self.body = self.read_body()
        self.server.requests.append(self)
        if self.path in self.server.raw:
            self.wfile.write(self.server.raw[self.path])
            if "Upgrade" in self.headers:
                self.wfile.write(self.rfile.readline().upper())
        elif self.path == "/together":
            self.server.barrier.wait(60)
            self.reply(b"ok")
        elif ".git/" in self.path:
            self.git()
        elif self.command == "POST":
            self.reply(hashlib.sha256(self.body).hexdigest().encode())
        else:
            super().do_GET()

    def do_POST(self):
        self.do_GET()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        # HTTPServer.server_bind would look up a name.
        self.socket.bind(self.server_address)
        self.server_activate()
        self.port = self.socket.getsockname()[1]
        self.root, self.tls, self.barrier = root, None, None
        self.requests, self.raw, self.connections = [], {}, 0

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        if self.tls:
            connection = self.tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, address
