"""Shell commands that speak raw HTTP and TLS to the proxy, from inside the sandbox."""

import contextlib
import inspect
import os
import shutil
import socket
import ssl
import textwrap

import pytest


def need(program):
    if not shutil.which(program, path="/usr/bin:/bin"):
        pytest.skip(f"{program} is not installed")


# These run in the sandbox, by way of `python`.


def dial():
    port = int(os.environ["http_proxy"].rstrip("/").rpartition(":")[2])
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def read_all(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def ask(request):
    with dial() as connection:
        connection.sendall(request)
        return read_all(connection)


def tunnel(target):
    connection = dial()
    connection.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 200")
    return connection


def client_hello(name):
    context, output = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), ssl.MemoryBIO()
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), output, server_hostname=name).do_handshake()
    return output.read()


def python(code):
    """A shell command that runs this code beside the functions above."""
    need("python3")
    shared = "".join(map(inspect.getsource, (dial, read_all, ask, tunnel, client_hello)))
    imports = "import contextlib, json, os, socket, ssl, time"
    return f"python3 - <<'END'\n{imports}\n{shared}\n{textwrap.dedent(code)}\nEND\n"


def asking(*requests):
    """A command that sends each on its own connection, and prints the answers as JSON."""
    return python(f"print(json.dumps([ask(r.encode()).decode() for r in {requests!r}]))")


def get(url, *headers):
    return "\r\n".join([f"GET {url} HTTP/1.1", *headers, "Connection: close", "", ""])
