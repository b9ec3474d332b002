"""Finds the programs, and talks to one in JSON lines without ever waiting for it."""

import asyncio
import atexit
import contextlib
import io
import json
import logging
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

StrPath = str | os.PathLike[str]
Message = dict[str, Any]

BUNDLED = Path(__file__).parent / "_programs" / "bin"
# The bytes of JSON that may wait for the program. Past it, a line gives way to a gap.
QUEUE_LIMIT = 64 << 20
_REFUSALS_SHOWN = 5

_log = logging.getLogger("evpack")


class Error(Exception):
    """A program is missing, failed, or refused its input."""


def program(name: str) -> str:
    """The path of `evpack` or `packverify`: the wheel's own, or in $EVPACK_BIN, or on PATH."""
    for folders in (str(BUNDLED), os.environ.get("EVPACK_BIN", ""), None):
        if found := shutil.which(name, path=folders):
            return os.path.abspath(found)
    raise Error(f"cannot find `{name}`; install the evpack wheel, or set EVPACK_BIN to its folder")


def complaint(stderr: bytes, code: int) -> str:
    """What a program said as it failed, or else how it ended."""
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    lines = stderr.decode(errors="replace").splitlines()
    return (
        "\n".join(line for line in lines if "warning: " not in line).strip() or f"evpack {ending}"
    )


def _as_json(value: object) -> object:
    if isinstance(value, bytes | bytearray | memoryview):
        return {"hex": value.hex()}
    if isinstance(value, os.PathLike):
        return _without_surrogates(os.fsdecode(value))
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a record cannot hold a value of type {type(value).__name__}")


def _without_surrogates(value: object) -> object:
    """Turns text that is not Unicode, as `os.listdir` can give, into bytes."""
    if isinstance(value, Mapping):
        return {key: _without_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            with contextlib.suppress(UnicodeEncodeError):
                return value.encode(errors="surrogateescape")
            return value.encode(errors="surrogatepass")
    return value


_dump = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_as_json
).encode


def _encode(message: object) -> bytes:
    try:
        return (_dump(message) + "\n").encode()
    except UnicodeEncodeError:
        return (_dump(_without_surrogates(message)) + "\n").encode()


def _promise() -> Future[Any]:
    """A future that a cancelled task cannot cancel, for its answer will come all the same."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


@dataclass
class _Request:
    line: int
    answer_key: str
    answer: Future[Message]


class Channel:
    """A running `evpack record` or `evpack watch`. Safe from threads; a forked child cannot use it.

    `on_message` gets every line that the program prints, on a thread of the channel's own, so it
    must not wait for an answer. `greeting` is the line with the run's id. `on_warning` gets
    each warning before any answer that the program gave after it.
    """

    def __init__(
        self,
        argv: Sequence[StrPath],
        cwd: StrPath | None = None,
        on_message: Callable[[Message], object] | None = None,
        on_warning: Callable[[str], object] = _log.warning,
    ) -> None:
        self.on_message = on_message
        self._on_warning = on_warning
        self._stderr_read = 0
        self.dropped = 0
        self.forked = False
        self.greeting: Future[Message] = _promise()
        self._exit_code: Future[int] = _promise()
        # Guards all that follows, and is never held while waiting for the program.
        self._lock = threading.Lock()
        self._wake = threading.Condition(self._lock)
        self._queue = bytearray()
        self._in_flight = 0
        self._lines = 0
        self._sources_with_gap: set[str] = set()
        self._requests = [_Request(-1, "run_id", self.greeting)]
        self._refusals: list[str] = []
        self._refused = 0
        self._sealing = False
        self._why_closed = ""
        with _starting:
            self._start(argv, cwd)
            _running.add(self)
        threading.Thread(target=self._feed, name="evpack-feed", daemon=True).start()
        threading.Thread(target=self._listen, name="evpack-listen", daemon=True).start()

    def send(self, message: Mapping[str, Any]) -> None:
        """Queues a line. One that is too much for the queue, or is not JSON, leaves a gap."""
        try:
            line = _encode(message)
        except (TypeError, ValueError, RecursionError):
            with self._usable_lock():
                self._drop(message, "a record could not be written as JSON")
            raise
        with self._usable_lock():
            # Later records, and gaps, name their source, so a source is never dropped.
            if len(self._queue) + self._in_flight + len(line) <= QUEUE_LIMIT or "source" in message:
                self._enqueue(line)
                self._sources_with_gap.clear()
                return
            self._drop(message, "records were dropped because the writer's queue was full")
            first = self.dropped == 1
        if first:
            _log.warning("evpack's queue is full, so records are dropped and the pack has a gap")

    def request(self, message: Mapping[str, Any], answer_key: str) -> Message:
        """Sends a line and waits for the answer with that key. Raises Error if none will come."""
        return self._ask(message, answer_key).result()

    async def arequest(self, message: Mapping[str, Any], answer_key: str) -> Message:
        return await asyncio.wrap_future(self._ask(message, answer_key))

    def raise_refusals(self) -> None:
        """Raises Error if the program refused any line of `send` since the last call."""
        with self._lock:
            refusals, self._refusals = self._refusals, []
            count, self._refused = self._refused, 0
        if count:
            more = [f"and {count - len(refusals)} more"] if count > len(refusals) else []
            raise Error("refused, so the pack has a gap: " + "; ".join(refusals + more))

    def close(self) -> int | None:
        """Ends the input after all that is queued. Returns the exit code, or None if forked."""
        return self._end_input().result() if not self.forked else None

    async def aclose(self) -> int | None:
        return await asyncio.wrap_future(self._end_input()) if not self.forked else None

    def _start(self, argv: Sequence[StrPath], cwd: StrPath | None) -> None:
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            # In a session of its own, the program outlives a Ctrl-C and signs what it was sent.
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                start_new_session=True,
            )
        except OSError as error:
            self._stderr.close()
            raise Error(f"cannot start {argv[0]}: {error}") from error
        self._stdin = cast(io.FileIO, self._process.stdin)
        self._stdout = cast(io.FileIO, self._process.stdout)

    def _usable_lock(self) -> threading.Lock:
        # In a forked child, a thread that no longer exists may hold the lock.
        if self.forked:
            raise Error("this writer belongs to the parent process; open another after a fork")
        return self._lock

    def _require_open(self) -> None:
        # A line behind the seal would be lost without a gap.
        if self._sealing or self._why_closed:
            raise Error("the stream has ended with its seal" if self._sealing else self._why_closed)

    def _enqueue(self, line: bytes) -> None:
        self._require_open()
        if not self._queue:
            self._wake.notify()
        self._queue += line
        self._lines += 1

    def _drop(self, message: Mapping[str, Any], reason: str) -> None:
        """Leaves one gap for each source in an unbroken series of drops."""
        self._require_open()
        self.dropped += 1
        source = message.get("source_id")
        if repr(source) not in self._sources_with_gap:
            self._sources_with_gap.add(repr(source))
            named = {"source_id": source} if isinstance(source, int | str) else {}
            self._enqueue(_encode({"gap": {"reason": reason}, **named}))

    def _ask(self, message: Mapping[str, Any], answer_key: str) -> Future[Message]:
        line, answer = _encode(message), _promise()
        with self._usable_lock():
            self._enqueue(line)
            self._requests.append(_Request(self._lines, answer_key, answer))
            self._sealing = "seal" in message
        return answer

    def _end_input(self, why: str = "the writer is closed") -> Future[int]:
        with self._lock:
            self._why_closed = self._why_closed or why
            self._wake.notify()
        return self._exit_code

    def _feed(self) -> None:
        # If the program is gone, the listener says why, whatever the application does on SIGPIPE.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        with contextlib.suppress(BrokenPipeError), self._stdin:
            while batch := self._take_queue():
                while batch:
                    batch = batch[self._stdin.write(batch) :]

    def _take_queue(self) -> memoryview:
        with self._lock:
            self._in_flight = 0
            self._wake.wait_for(lambda: self._queue or self._why_closed)
            batch, self._queue = self._queue, bytearray()
            self._in_flight = len(batch)
        return memoryview(batch)

    def _listen(self) -> None:
        rest = b""
        with self._stdout:
            while data := self._stdout.read(1 << 16):
                self._pass_on_warnings()
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    try:
                        self._receive(json.loads(line))
                    except Exception:
                        _log.exception("cannot handle evpack's message %r", line)
        self._finish(self._process.wait())

    def _pass_on_warnings(self) -> None:
        # The program shares the file's position, so this leaves it alone.
        unread = os.fstat(self._stderr.fileno()).st_size - self._stderr_read
        text = os.pread(self._stderr.fileno(), unread, self._stderr_read)
        whole = text[: text.rfind(b"\n") + 1]
        self._stderr_read += len(whole)
        for line in whole.decode(errors="replace").splitlines():
            if "warning: " in line:
                self._on_warning(line)

    def _receive(self, message: Message) -> None:
        if "ping" in message:
            # From the thread that would hear of a stop, to show that it would.
            with self._lock, contextlib.suppress(Error):
                self._enqueue(b'{"heartbeat":{}}\n')
            return
        refused = "error" in message
        with self._lock:
            request = self._take_request(message)
            if refused and request and request.answer_key == "sealed":
                self._sealing = False
            if refused and not request:
                self._refused += 1
                if len(self._refusals) < _REFUSALS_SHOWN:
                    self._refusals.append(f"line {message.get('line')}: {message['error']}")
        try:
            if self.on_message:
                self.on_message(message)
        finally:
            if request and refused:
                request.answer.set_exception(Error(message["error"]))
            elif request:
                request.answer.set_result(message)

    def _take_request(self, message: Message) -> _Request | None:
        for index, request in enumerate(self._requests):
            if request.answer_key in message or request.line == message.get("line"):
                return self._requests.pop(index)
        return None

    def _finish(self, code: int) -> None:
        self._pass_on_warnings()
        with self._stderr:
            self._stderr.seek(0)
            why = complaint(self._stderr.read(), code)
        self._end_input(why)
        with self._lock:
            unanswered, self._requests = self._requests, []
        for request in unanswered:
            request.answer.set_exception(Error(why))
        _running.discard(self)
        self._exit_code.set_result(code)

    def _disown(self) -> None:
        """While a child holds the pipe, the program cannot see its input end."""
        self.forked = True
        for file in (self._stdin, self._stdout, self._stderr):
            file.close()


_running: set[Channel] = set()
# Held over a fork, so that a child inherits no pipe that `_running` lacks.
_starting = threading.Lock()


def _after_fork_in_child() -> None:
    _starting.release()
    while _running:
        _running.pop()._disown()


@atexit.register
def _deliver_what_is_queued() -> None:
    for exit_code in [channel._end_input() for channel in _running.copy()]:
        exit_code.result()


os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_after_fork_in_child
)
