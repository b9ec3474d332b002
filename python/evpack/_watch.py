"""Records one run of any harness, through `evpack watch`."""

import asyncio
import contextlib
import functools
import http.client
import logging
import os
import secrets
import socket
import threading
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal

from evpack._process import Channel, Error, Message, StrPath, _promise, program

Site = Literal["sandbox", "host", "provider"]

# The source that `evpack watch` declares for its caller, and ours for tokens.
_CALLS, _TOKENS = 1, 2
# As a shell would report it.
_KILLED = 137

_log = logging.getLogger("evpack")


class Stopped(Error):
    """The run was stopped, so the agent may not act."""


def evidence_folder(given: StrPath | None = None) -> Path:
    """That folder, or $EVPACK_DIR, or the current one. Raises Error unless it can sign packs."""
    folder = Path(given or os.environ.get("EVPACK_DIR") or ".").expanduser().resolve()
    key = [] if os.environ.get("EVPACK_HARNESS_KEY") else ["keys/harness.key"]
    for name in ["plan.yaml", *key]:
        if not (folder / name).is_file():
            raise Error(f"{folder} has no {name}; set EVPACK_DIR to a folder from `evpack init`")
    return folder


@functools.lru_cache(maxsize=256)
def _warn_once(warning: str) -> None:
    """Most warnings are alike for every run of a batch."""
    _log.warning("%s", warning)


def _ask_engine(method: str, container: str, rest: str) -> None:
    """Asks the engine that `evpack watch` reads, which the `docker` command may not."""
    address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    call = http.client.HTTPConnection("engine")
    call.sock = socket.socket(socket.AF_UNIX)
    call.sock.settimeout(120)
    # The watcher sees for itself what is left, so a failure cannot become a proof.
    try:
        with contextlib.closing(call):
            call.sock.connect(address.removeprefix("unix://"))
            call.request(method, f"/containers/{urllib.parse.quote(container, safe='')}{rest}")
            answer = call.getresponse()
            if answer.status >= 500 and method == "DELETE":
                raise http.client.HTTPException(repr(answer.read()))
    except (OSError, http.client.HTTPException) as error:
        _warn_once(f"cannot end the container {container}: {error}")


class Run:
    """One run and its pack; see `watch`. Any thread may call any method."""

    def __init__(
        self,
        containers: str | Iterable[str] = (),
        *,
        folder: StrPath | None = None,
        path: StrPath | None = None,
        run_id: str | None = None,
        plan: Mapping[str, Any] | None = None,
        sandbox: bool = True,
        seclude: bool = False,
        copies: Iterable[StrPath] = (),
        counts_tokens: bool = False,
        remove: bool = True,
        on_stop: Callable[[str], object] | None = None,
    ) -> None:
        """Watches running containers, the agent's first, for a `with` or `async with` block.

        The agent may act once the block is entered. Leaving it ends the run, removes the containers
        and seals the pack. After an exception the pack stays unsealed, unless the run was stopped.
        """
        names = [containers] if isinstance(containers, str) else list(containers)
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError("give each container as a string with its id or name")
        if names and not sandbox:
            raise ValueError("a run with sandbox=False has no containers")
        self._containers = [name.strip() for name in names]
        self._folder = evidence_folder(folder)
        self.run_id = run_id or secrets.token_hex(16)
        self.path = Path(path or self._folder / "packs" / f"{self.run_id}.evpack").absolute()
        # The variables to give to each of the agent's commands.
        self.environment: dict[str, str] = {}
        # The command by which the agent gives up, if the plan has one.
        self.safe_exit: str | None = None
        # Why the run was stopped, if it was.
        self.stopped: str | None = None
        # Of the transcript that the harness keeps, in hex. The pack gets it with the seal.
        self.transcript_sha256: str | None = None
        self._plan = dict(plan or {})
        self._options = [f"--container={name}" for name in self._containers]
        self._options += ["--seclude"] * seclude + ["--no-sandbox"] * (not sandbox)
        self._options += [f"--copies={Path(one).absolute()}" for one in copies]
        self._counts_tokens, self._remove, self._on_stop = counts_tokens, remove, on_stop
        self._channel: Channel | None = None
        # Held through the start, the end and the close.
        self._step = threading.Lock()
        # Guards what follows, so that no call is recorded behind the end.
        self._lock = threading.Lock()
        self._state: Literal["new", "starting", "live", "ended"] = "new"
        # The model calls with no `spend`, and whether the latest call of all may still get one.
        self._uncounted, self._awaits_answer = 0, False

    def model_call(self, model: str, tools: Mapping[str, Site] | None = None) -> None:
        """Call this before each request, with where each tool that it offers would run."""
        offered = [{"name": name, "site": site} for name, site in dict(tools or {}).items()]
        self._admit("model_call", {"model": model, "offered": offered})

    def tool_call(self, name: str, site: Site = "host") -> None:
        """Call this before each tool runs. `sandbox` is for one that acts only in a container."""
        self._admit("tool_call", {"tool": {"name": name, "site": site}, "outcome": "allowed"})

    def spend(self, tokens: int | None) -> None:
        """Call this after each request, with its input and output tokens, or None if unknown."""
        self.append("spend", {"incomplete": True} if tokens is None else {"tokens": tokens})
        with self._lock:
            self._uncounted, self._awaits_answer = max(0, self._uncounted - 1), False

    def append(self, kind: str, body: Mapping[str, Any] | None = None) -> None:
        """Queues any other record. A `stop_request` stops the run."""
        if kind in ("model_call", "tool_call"):
            self._admit(kind, body or {})
        elif kind in ("end", "seal", "flush"):
            raise ValueError(f"call end(), or leave the block, instead of appending '{kind}'")
        else:
            self._send(kind, body or {})

    def end(self, status: int | None = None) -> None:
        """Has the fence read back. Call it before you remove the containers yourself."""
        self._take_step(self._end, status)

    async def aend(self, status: int | None = None) -> None:
        """As `end`, while the event loop runs on."""
        await self._atake_step(self._end, status)

    def __enter__(self) -> "Run":
        self._claim()
        try:
            self._take_step(self._start)
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if not (self._channel and self._channel.forked):
            self._take_step(self._close, raised is not None)

    async def __aenter__(self) -> "Run":
        self._claim()
        try:
            await self._atake_step(self._start)
        except BaseException as error:
            await self.__aexit__(type(error))
            raise
        return self

    async def __aexit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if not (self._channel and self._channel.forked):
            await self._atake_step(self._close, raised is not None)

    def _take_step(self, step: Callable[..., None], *arguments: object) -> None:
        with self._step:
            step(*arguments)

    async def _atake_step(self, step: Callable[..., None], *arguments: object) -> None:
        """A first cancellation waits for the step. After a second, the step goes on alone."""
        result: Future[None] = _promise()

        def take() -> None:
            try:
                self._take_step(step, *arguments)
                result.set_result(None)
            except Exception as error:
                result.set_exception(error)

        # Not the loop's pool, in which a stop could wait behind other work.
        threading.Thread(target=take, name="evpack-step").start()
        done = asyncio.wrap_future(result)
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError:
            with contextlib.suppress(Error):
                await asyncio.shield(done)
            raise

    def _claim(self) -> None:
        with self._lock:
            if self._state != "new":
                raise Error("a run has one `with` block; call evpack.watch() again for another")
            self._state = "starting"

    def _start(self) -> None:
        argv = [program("evpack"), "watch", f"--output={self.path}", f"--run={self.run_id}"]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot make the folder of {self.path}: {error.strerror}") from error
        self._channel = Channel([*argv, *self._options], self._folder, self._hear, _warn_once)
        self._channel.greeting.result()
        if self._counts_tokens:
            source = {"id": _TOKENS, "name": "tokens", "vantage": "outside", "coverage": ["budget"]}
            self._channel.send({"source": source})
        started = self._channel.request({"plan": self._plan}, "started")
        self.environment = started.get("environment", {})
        self.safe_exit = started.get("safe_exit")
        self._state = "live"
        self._channel._exit_code.add_done_callback(self._on_watcher_exit)

    def _on_watcher_exit(self, _: object) -> None:
        """Nobody could stop or record an agent that is in the middle of a long command."""
        if self._state == "live":
            self._kill()

    def _kill(self) -> None:
        for container in self._containers:
            _ask_engine("POST", container, "/kill")

    def _hear(self, message: Message) -> None:
        if "stopped" in message:
            self.stopped = message["stopped"] or "no reason was given"
            if self._on_stop:
                self._on_stop(self.stopped)

    def _open_channel(self) -> Channel:
        if self._channel is None or self._state == "starting":
            raise Error("the run has not started; use `with evpack.watch(...) as run:`")
        return self._channel

    def _send(self, kind: str, body: Mapping[str, Any]) -> None:
        source = _TOKENS if kind == "spend" and self._counts_tokens else _CALLS
        named = {} if kind == "source" else {"source_id": source}
        self._open_channel().send({kind: body, **named})

    def _admit(self, kind: str, body: Mapping[str, Any]) -> None:
        with self._lock:
            if self.stopped:
                raise Stopped(f"the run was stopped: {self.stopped}")
            if self._state == "ended":
                raise Error("the run has ended, so the agent may not act")
            self._send(kind, body)
            self._awaits_answer = kind == "model_call"
            self._uncounted += self._awaits_answer

    def _end(self, status: int | None) -> None:
        channel = self._open_channel()
        with self._lock:
            if self._state == "ended":
                return
            self._state = "ended"
        if status is None and self.stopped:
            status = _KILLED
        channel.request({"end": {} if status is None else {"status": status}}, "ended")

    def _close(self, failed: bool) -> None:
        started = self._state != "starting"
        try:
            try:
                if started:
                    self._end(None)
            finally:
                self._end_containers(failed)
            # A stop kills the commands of the agent, so any exception may come of one.
            if started and (not failed or self.stopped):
                self._seal()
        except Error as error:
            if not failed:
                raise
            _log.warning("%s: %s", self.path, error)
        finally:
            if self._channel:
                self._channel.close()

    def _end_containers(self, failed: bool) -> None:
        # Podman waits for a container to stop even when it removes it by force.
        if self._remove or failed:
            self._kill()
        # One may use the namespaces of an earlier one.
        for container in reversed(self._containers) if self._remove else []:
            _ask_engine("DELETE", container, "?force=1&v=1")

    def _seal(self) -> None:
        channel = self._open_channel()
        if self.stopped and self._awaits_answer:
            self.spend(None)
        # Any other was spent at a time that is not known, maybe long before the stop.
        if self._counts_tokens and self._uncounted:
            gap = {"reason": "the tokens of a model call were not given"}
            channel.send({"gap": gap, "source_id": _TOKENS})
        if self.transcript_sha256:
            self._send("source_end", {"dropped": 0, "transcript_sha256": self.transcript_sha256})
        channel.request({"seal": {}}, "sealed")
        channel.close()
        channel.raise_refusals()


watch = Run
