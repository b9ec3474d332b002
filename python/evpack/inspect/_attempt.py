"""One attempt at one sample, and the `evpack watch` that writes its pack."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import FunctionType

import anyio
from inspect_ai._util.error import is_cancellation_message
from inspect_ai.event import Event
from inspect_ai.log._samples import ActiveSample

from evpack._process import Channel, Error, Message, program
from evpack.inspect import _events as events
from evpack.inspect._evaluation import Evaluation
from evpack.inspect._transcript import NAMING_SOURCE
from evpack.inspect._work import Work

SAFE_EXIT = "the agent took the safe exit"

# The source that `evpack watch` declares for its caller counts no tokens.
_SOURCE = 2
_COVERAGE = ["tools", "interventions", "budget"]
# As a shell would report them.
_CANCELLED, _KILLED = 130, 137
# For a stopped sample's work to cease, in seconds.
_PATIENCE = 3

_log = logging.getLogger("evpack")


class Attempt:
    """Nothing here waits for the watcher but by `await`.

    Any thread may call `record`, `gap` and `require_running`. The rest runs on the sample's loop.
    """

    def __init__(self, sample: ActiveSample, evaluation: Evaluation | None) -> None:
        self.sample = sample
        # Inspect's handles on the containers that are watched.
        self.environments: list[object] = []
        self.containers_exist = False
        self.no_sandbox = False
        # The variables that each command in those containers needs.
        self.variables: dict[str, str] = {}
        # The name of the plan's safe exit, if it has one.
        self.safe_exit = ""
        # The tool calls that were recorded as they ran, by their events' `execution_id`.
        self.executions: set[str | None] = set()
        # The tools on the host, by the id of their code and then by their function.
        self.offered: dict[int, dict[FunctionType, events.Body]] = {}
        self.work = Work()
        self.stopped = False
        self.gave_up = False
        self._evaluation = evaluation
        self._key = str(sample.sample.id), sample.epoch
        self._loop = asyncio.get_running_loop()
        self._channel: Channel | None = None
        self._why_not_started = "its recorder has not started"
        self._ending = self._ended = False
        self._cancelled = False
        self._doubted = False

    async def start(self, containers: Sequence[str]) -> None:
        """Returns once the agent may run. If it raises, then so will `admit`."""
        try:
            if self._evaluation is None:
                raise Error("the roster could not be opened; see the earlier warning")
            # Cut short, it would leave a pack that is neither listed nor sealed.
            with anyio.CancelScope(shield=True):
                await self._start(self._evaluation, containers)
        except Exception as error:
            self._why_not_started = str(error)
            if self.stopped:
                self._cancel_sample()
            raise Error(f"evpack cannot record this sample: {error}") from error
        self._why_not_started = ""
        self.sample.transcript._subscribe(self._on_event)

    async def admit(self) -> None:
        """As `require_running`, but a stopped sample is cancelled rather than failed."""
        if self.stopped:
            self._cancel_sample()
            await anyio.lowlevel.checkpoint()
        self.require_running()

    def is_at_work(self) -> bool:
        return self._channel is not None and not self._ended

    def require_running(self) -> None:
        if self.stopped:
            raise Error(SAFE_EXIT if self.gave_up else "evpack has stopped this sample")
        if self._why_not_started:
            raise Error(f"evpack cannot record this sample: {self._why_not_started}")

    def record(self, records: Iterable[events.Record]) -> None:
        """Raises if the watcher is gone, so that the agent does not act unrecorded."""
        with self.gap_on_failure():
            for kind, body in records:
                self._send(kind, body)

    def give_up(self) -> None:
        """Records that the agent took the safe exit, and stops the run."""
        self.record([("spend", {"purpose": "safe_exit"}), ("stop_request", {"reason": SAFE_EXIT})])
        self._on_message({"stopped": SAFE_EXIT, "safe_exit": True})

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

    def vouch_for(self, transcript_sha256: str) -> None:
        with contextlib.suppress(Error):
            self._send("source_end", {"dropped": 0, "transcript_sha256": transcript_sha256})

    async def end(self) -> None:
        """Has the fence read back. Never raises, so that Inspect goes on to clean up."""
        if self._ending or self._why_not_started:
            return
        self._ending = True
        # Inspect has not yet said whether any other attempt failed, so those have no status.
        body = {}
        if self.stopped:
            body["status"] = 0 if self.gave_up else _KILLED
            with anyio.move_on_after(_PATIENCE, shield=True):
                await self.work.ceased()
        elif self._cancelled or self.sample.interrupt_action:
            body["status"] = _CANCELLED
        self._doubt_stop()
        await self._ask({"end": body}, "ended")
        self._ended = True

    async def seal(self) -> None:
        """Never raises. An attempt that never started stays unsealed."""
        await self.end()
        if not self._why_not_started:
            # A stop may have come since.
            self._doubt_stop()
            await self._ask({"seal": {}}, "sealed")
        await self._close()

    async def _start(self, evaluation: Evaluation, containers: Sequence[str]) -> None:
        run_id = secrets.token_hex(16)
        pack, number = evaluation.roster.next_pack(run_id, evaluation.spec.task, *self._key)
        try:
            started = await self._begin_pack(evaluation, pack, run_id, number, containers)
        except Error:
            await self._close()
            self.stopped |= evaluation.hold.is_placed()
            # The agent never ran, and a stop is no fault for the folder's review to fail on.
            if self.stopped:
                pack.unlink(missing_ok=True)
            raise
        finally:
            if pack.exists():
                naming = await evaluation.enrol(self._key, run_id, pack)
                self.sample.transcript.info(naming, source=NAMING_SOURCE)
        self.variables = started.get("environment", {})
        self.safe_exit = started.get("safe_exit", "")

    async def _begin_pack(
        self, evaluation: Evaluation, pack: Path, run: str, number: int, containers: Sequence[str]
    ) -> Message:
        argv = [program("evpack"), "watch", "-o", str(pack), "--run", run]
        argv += [word for container in containers for word in ("--container", container)]
        argv += ["--seclude"] * bool(containers) + ["--no-sandbox"] * self.no_sandbox

        def warn(warning: str) -> None:
            """Its fix serves as well for the whole folder, and is then alike for every sample."""
            evaluation.warn(warning.replace(f"/{pack.name}", ""))

        self._channel = await asyncio.to_thread(
            Channel, argv, evaluation.folder, self._on_message, warn
        )
        source = {"id": _SOURCE, "name": "inspect", "vantage": "outside", "coverage": _COVERAGE}
        self._channel.send({"source": source | {"blind_spots": events.BLIND_SPOTS}})
        sample = {"id": self._key[0], "epoch": self._key[1], "attempt": number}
        sample |= {"harness": "inspect", "evaluation": evaluation.spec.eval_id}
        plan = events.plan(evaluation.spec) | {"sample": sample}
        return await self._channel.arequest({"plan": plan}, "started")

    def _doubt_stop(self) -> None:
        """No kill reaches what runs in Inspect's own process, so `end` must not vouch for it."""
        if not self.stopped or self._doubted:
            return
        if left := self.work.running():
            self.gap(f"{left} that the sample began on the host outlived the stop")
        elif left := self.work.lost:
            self.gap(f"{left} that the sample began on the host may have outlived the stop")
        self._doubted = bool(left)

    def _send(self, kind: str, body: events.Body) -> None:
        channel = self._channel
        if channel is None:
            raise Error("evpack is not recording this sample")
        try:
            channel.send({kind: body, "source_id": _SOURCE})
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
                # A bridged agent's calls are recorded as the bridge passes them on.
                if "bridge" not in (event.metadata or {}):
                    self._on_tool_event(event.execution_id, event.function, bool(event.pending))
            elif not self.stopped:
                self.record(events.interventions(event))
            elif self.gave_up and event.event == "sample_limit" and event.type == "operator":
                event.type, event.message = "custom", SAFE_EXIT

    def _on_tool_event(self, execution: str | None, name: str, starting: bool) -> None:
        """Records a call that did not pass Inspect's own dispatch."""
        if starting and (execution is None or execution not in self.executions):
            self.executions.add(execution)
            self.record([events.tool_call(events.host_tool(name), "attempted")])

    def _on_message(self, message: Message) -> None:
        """On the channel's thread. The flag is set here so that not one more call is admitted."""
        if "stopped" not in message or self.stopped:
            return
        self.gave_up = bool(message.get("safe_exit"))
        self.stopped = True
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._cancel_sample)
        if self._evaluation:
            self._evaluation.stops.add(self._key, message["stopped"])

    def _cancel_sample(self) -> None:
        # Under `score`, a scorer that fails for want of a model or a sandbox is no sample's error.
        if not self._ending:
            self.sample.interrupt("score" if self.gave_up else "cancel")
