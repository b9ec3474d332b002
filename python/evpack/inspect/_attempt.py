"""One attempt at one sample, and the `evpack watch` that writes its pack."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence

import anyio
from inspect_ai._util.error import is_cancellation_message
from inspect_ai.event import Event
from inspect_ai.log._samples import ActiveSample

from evpack._process import Channel, Error, Message, program
from evpack.inspect import _events as events
from evpack.inspect._evaluation import Evaluation

# The source that `evpack watch` declares for its caller's records.
_SOURCE = 1
# As a shell would report them.
_CANCELLED, _KILLED = 130, 137

_log = logging.getLogger("evpack")


class Attempt:
    """Nothing here waits for the watcher but by `await`. All runs on the sample's event loop."""

    def __init__(self, sample: ActiveSample) -> None:
        self.sample = sample
        # Inspect's handles on the containers that are watched.
        self.environments: list[object] = []
        self.containers_exist = False
        # The tool calls that were recorded as they ran, by their events' `execution_id`.
        self.executions: set[str | None] = set()
        self._loop = asyncio.get_running_loop()
        self._channel: Channel | None = None
        self._why_not_started = "its recorder has not started"
        self._stopped = False
        self._ended = False
        self._cancelled = False

    async def start(self, evaluation: Evaluation | None, containers: Sequence[str]) -> None:
        """Returns once the agent may run. If it raises, then so will `admit`."""
        try:
            if evaluation is None:
                raise Error("the roster could not be opened; see the earlier warning")
            await self._start(evaluation, containers)
        except Exception as error:
            self._why_not_started = str(error)
            raise Error(f"evpack cannot record this sample: {error}") from error
        self._why_not_started = ""
        self.sample.transcript._subscribe(self._on_event)

    async def admit(self) -> None:
        """As `require_running`, but a stopped sample is cancelled rather than failed."""
        if self._stopped:
            self._cancel_sample()
            await anyio.lowlevel.checkpoint()
        self.require_running()

    def require_running(self) -> None:
        if self._why_not_started:
            raise Error(f"evpack cannot record this sample: {self._why_not_started}")
        if self._stopped:
            raise Error("evpack has stopped this sample")

    def record(self, records: Iterable[events.Record]) -> None:
        """Raises if the watcher is gone, so that the agent does not act unrecorded."""
        with self.gap_on_failure():
            for kind, body in records:
                self._send(kind, body)

    def gap(self, reason: str) -> None:
        # A watcher that takes no more lines leaves its pack unsealed.
        with contextlib.suppress(Error):
            self._send("gap", {"reason": reason})

    @contextlib.contextmanager
    def gap_on_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Its message could quote a prompt.
            self.gap(f"recording Inspect failed with {type(error).__name__}")
            raise

    async def end(self) -> None:
        """Has the fence read back. Never raises, so that Inspect goes on to clean up."""
        if self._ended or self._why_not_started:
            return
        self._ended = True
        # Inspect has not yet said whether any other attempt failed, so those have no status.
        body = {}
        if self._stopped or self._cancelled or self.sample.interrupt_action:
            body["status"] = _KILLED if self._stopped else _CANCELLED
        await self._ask({"end": body}, "ended")

    async def seal(self) -> None:
        """Never raises. An attempt that never started stays unsealed."""
        await self.end()
        if not self._why_not_started:
            await self._ask({"seal": {}}, "sealed")
        await self._close()

    async def _start(self, evaluation: Evaluation, containers: Sequence[str]) -> None:
        run_id = secrets.token_hex(16)
        pack = await evaluation.enrol(run_id, str(self.sample.sample.id), self.sample.epoch)

        def spawn() -> Channel:
            argv = [program("evpack"), "watch", "-o", str(pack), "--run", run_id]
            argv += [word for container in containers for word in ("--container", container)]
            return Channel(argv, evaluation.folder, self._on_message, evaluation.warn)

        with anyio.CancelScope(shield=True):
            self._channel = await asyncio.to_thread(spawn)
        await self._channel.arequest({"plan": events.plan(evaluation.spec)}, "started")

    def _send(self, kind: str, body: events.Body) -> None:
        if self._channel is None:
            raise Error("evpack is not recording this sample")
        try:
            self._channel.send({kind: body, "source_id": _SOURCE})
        except Error as error:
            raise Error(f"evpack can no longer record this sample: {error}") from None

    async def _ask(self, line: Message, answer: str) -> None:
        if self._channel is None:
            return
        try:
            with anyio.CancelScope(shield=True):
                await self._channel.arequest(line, answer)
        except Error as error:
            _log.warning("evpack left sample %s unsealed: %s", self.sample.sample.id, error)
            await self._close()

    async def _close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            with anyio.CancelScope(shield=True):
                await channel.aclose()

    def _on_event(self, event: Event) -> None:
        """Inspect calls this as the event happens. Its public hook is late, and may drop events."""
        if self._channel is None:
            return
        # If the watcher is gone, the next model or tool call says so.
        with contextlib.suppress(Error), self.gap_on_failure():
            if event.event == "error":
                self._cancelled |= is_cancellation_message(event.error.message)
            elif event.event == "tool":
                self._on_tool_event(event.execution_id, event.function, bool(event.pending))
            elif not self._stopped:
                self.record(events.interventions(event))

    def _on_tool_event(self, execution: str | None, name: str, starting: bool) -> None:
        """Records a call that did not pass Inspect's own dispatch, as a bridged agent's do not."""
        if starting and (execution is None or execution not in self.executions):
            self.executions.add(execution)
            self.record([events.tool_call(events.host_tool(name), "attempted")])

    def _on_message(self, message: Message) -> None:
        """On the channel's thread. The flag is set here so that not one more call is admitted."""
        if "stopped" in message:
            self._stopped = True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._cancel_sample)

    def _cancel_sample(self) -> None:
        # Scoring or retrying it would call a model after the stop.
        if not self._ended:
            self.sample.interrupt("cancel")
