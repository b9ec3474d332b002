"""Records that a tool on the host connects, looks up a name or starts a process.

Python's audit events report most acts before they happen; the rest are seen by wrapping.
"""

import asyncio.unix_events
import contextlib
import functools
import ipaddress
import multiprocessing.process
import socket
import ssl
import sys
import weakref
from collections.abc import Callable
from typing import Any

from inspect_ai.log._transcript import Transcript
from inspect_ai.model import Model
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment

from evpack._process import Error
from evpack._wrap import Original, Seam, replace
from evpack.inspect import _events as events
from evpack.inspect._attempt import Attempt
from evpack.inspect._scope import apart, current

PROCESS: events.Body = {"kind": "process"}
# Its end is unknown, or is a local socket.
CONNECTION: events.Body = {"kind": "connection"}

# The model can choose hosts. Past these, one is recorded as unknown.
_MOST_EFFECTS, _LONGEST_HOST = 1000, 253
_MOST_ADDRESSES = 10_000


_recorded: weakref.WeakKeyDictionary[Attempt, set[str]] = weakref.WeakKeyDictionary()
# The name that each address was last looked up by, since a policy knows a system by its name.
_names: dict[str, str] = {}


def note(effect: events.Body) -> None:
    """Records an effect of the tool that is at work, if there is one and it is new."""
    if not (scope := current()):
        return
    known = _recorded.setdefault(scope.attempt, set())
    key = repr((scope.tool, effect))
    if key not in known and len(known) >= _MOST_EFFECTS and "host" in effect:
        note(CONNECTION)
    elif key not in known:
        known.add(key)
        # A thread can outlive its attempt. A recorder that died leaves its pack unsealed.
        with contextlib.suppress(Error):
            scope.attempt.record([("tool_effect", {"tool": scope.tool} | effect)])


def connection(host: object, port: object, protocol: str) -> events.Body:
    name = _as_text(host)
    if not (0 < len(name) <= _LONGEST_HOST and isinstance(port, int) and 0 <= port < 1 << 16):
        return CONNECTION
    return CONNECTION | {"host": name, "port": port, "protocol": protocol}


def _as_text(host: object) -> str:
    if isinstance(host, bytes | bytearray):
        return host.decode(errors="replace")
    return host if isinstance(host, str) else ""


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _reach(sock: socket.socket, address: Any = None) -> None:
    if address is None:
        try:
            address = sock.getpeername()
        except OSError:
            return
        # One of a pair, as the event loop has for waking itself.
        if not address:
            return
    if sock.family not in (socket.AF_INET, socket.AF_INET6):
        note(CONNECTION)
        return
    protocol = {socket.SOCK_STREAM: "tcp", socket.SOCK_DGRAM: "udp"}.get(sock.type, "other")
    host = _as_text(address[0])
    note(connection(_names.get(host, host), address[1], protocol))


def _look_up(host: object, *_: object) -> None:
    if host and not _is_address(_as_text(host)):
        note(connection(host, 53, "dns"))


def _look_up_address(host: Any) -> None:
    note(connection(host[0] if isinstance(host, tuple) else host, 53, "dns"))


def _start_process(*_: object) -> None:
    note(PROCESS)


_AUDITED: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), _reach),
    **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), _look_up),
    **dict.fromkeys(("socket.gethostbyaddr", "socket.getnameinfo"), _look_up_address),
    **dict.fromkeys(("os.exec", "os.fork", "os.forkpty", "os.posix_spawn"), _start_process),
    **dict.fromkeys(("os.system", "subprocess.Popen"), _start_process),
}
# These have no audit event, or use a connection or a process that was there before the call.
_UNAUDITED: list[tuple[Any, str, Callable[..., None]]] = [
    (socket.socket, "send", _reach),
    (socket.socket, "sendall", _reach),
    (socket.socket, "sendfile", _reach),
    (ssl.SSLSocket, "send", _reach),
    (ssl.SSLSocket, "write", _reach),
    (multiprocessing.process.BaseProcess, "start", _start_process),
    (vars(asyncio.unix_events)["_UnixWritePipeTransport"], "write", _start_process),
]


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDITED and (scope := current()):
        with scope.attempt.gap_on_failure():
            _AUDITED[event](*arguments)


def _report(tell: Original, original: Original, this: Any, /, *args: Any, **kwargs: Any) -> Any:
    if current():
        tell(this)
    return original(this, *args, **kwargs)


@functools.cache
def listen() -> None:
    """Begins with the first tool on the host, so that an eval with none pays nothing."""
    sys.addaudithook(_audit)
    for owner, name, tell in _UNAUDITED:
        replace(owner, name, functools.partial(_report, tell))


def _getaddrinfo(original: Original, arguments: dict[str, Any]) -> Any:
    found = original(**arguments)
    name = _as_text(arguments["host"])
    if name and not _is_address(name):
        if len(_names) > _MOST_ADDRESSES:
            _names.clear()
        _names.update((entry[4][0], name) for entry in found)
    return found


async def _on_sandbox(original: Original, arguments: dict[str, Any]) -> Any:
    scope = current()
    if not scope or arguments["self"] not in scope.attempt.environments:
        return await original(**arguments)
    with apart():
        return await original(**arguments)


async def _on_model(original: Original, arguments: dict[str, Any]) -> Any:
    with apart():
        return await original(**arguments)


def _on_log(original: Original, arguments: dict[str, Any]) -> Any:
    with apart():
        return original(**arguments)


SEAMS = [
    Seam(socket, "getaddrinfo", _getaddrinfo, ("host",)),
    *(
        Seam(DockerSandboxEnvironment, name, _on_sandbox)
        for name in ("exec", "read_file", "write_file", "connection")
    ),
    *(Seam(Model, name, _on_model) for name in ("_generate", "compact", "count_tokens")),
    *(Seam(Transcript, name, _on_log) for name in ("_event", "_event_updated")),
]
