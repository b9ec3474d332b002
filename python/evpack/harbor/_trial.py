"""One attempt at a trial: a run for its agent's environment, and for each separate verifier's."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harbor.constants import HARBOR_REGISTRY_WEBSITE_URL
from harbor.environments.docker.docker import DockerEnvironment
from harbor.models.trial.result import ExceptionInfo
from harbor.trial.hooks import TrialEvent

from evpack._process import Error
from evpack._roster import Roster
from evpack._watch import Run, Stopped
from evpack.harbor import _agents
from evpack.harbor._secrets import Secrets

_log = logging.getLogger("evpack")


class RecordingError(Error):
    """Harbor files a trial's failure under the name of its class."""


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    id: str
    roster: Roster
    agent_in_sandbox: bool
    refuse_if_held: Callable[[], None]


@dataclass
class Watched:
    """One of Harbor's environments, from its start to its pack's seal."""

    run: Run
    secrets: Secrets
    # Where Harbor has put files of the sandbox.
    downloads: set[Path] = field(default_factory=set)
    # Held while Harbor removes the containers, which goes on after a cancellation.
    removal: asyncio.Lock = field(default_factory=asyncio.Lock)
    closed: bool = False


class Attempt:
    def __init__(self, within: Evaluation, trial: Any) -> None:
        self._evaluation = within
        self._trial = trial
        self._watched: dict[object, Watched] = {}
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[Any] | None = None
        self._endings: list[asyncio.Task[None]] = []
        self._cancelled = False
        self.agent_is_running = False

    @property
    def stopped(self) -> str | None:
        return next((one.run.stopped for one in self._watched.values() if one.run.stopped), None)

    @property
    def agent_run(self) -> Run:
        watched = self.watched(self._trial.agent_environment)
        if watched is None:
            raise RecordingError("the agent called a model before its environment had started")
        return watched.run

    def watched(self, environment: Any) -> Watched | None:
        return self._watched.get(environment)

    def require_running(self) -> None:
        if reason := self.stopped:
            raise Stopped(f"the run was stopped: {reason}")

    async def conduct(self, run_trial: Callable[[], Awaitable[Any]]) -> Any:
        """Runs the trial in a task of its own, so that a stop cancels it and not the job."""
        trial = self._trial
        self._evaluation.refuse_if_held()
        trial.add_hook(TrialEvent.ENVIRONMENT_START, self._before_environment)
        trial.add_hook(TrialEvent.AGENT_START, self._note_phase)
        trial.add_hook(TrialEvent.AGENT_END, self._note_phase)
        # The others count the result, or upload it.
        trial._hooks[TrialEvent.END].insert(0, self._finish)
        self._task = asyncio.ensure_future(run_trial())
        try:
            return await self._task
        except asyncio.CancelledError:
            job: Any = asyncio.current_task()
            if not self._cancelled or job.cancelling():
                raise
            return trial.result
        finally:
            await self._close_all()

    async def watch(self, environment: Any, containers: Sequence[str]) -> Watched:
        """Returns once the environment may be used."""
        trial, within = self._trial, self._evaluation
        of_agent = environment is trial.agent_environment
        name = trial.config.trial_name if of_agent else environment.session_id
        agents = [one for one in (trial.agent, trial.user_agent) if one and of_agent]
        run_id = secrets.token_hex(16)
        path, number = within.roster.next_pack(run_id, trial.task.name, name, 1)
        sample = {"harness": "harbor", "evaluation": within.id, "id": name, "attempt": number}
        plan = {"task": {"name": trial.task.name}, "sample": sample | {"epoch": 1}}
        if of_agent and (model := trial.config.agent.model_name):
            plan["model"] = {"name": model}
        try:
            run = Run(
                containers,
                folder=within.folder,
                path=path,
                run_id=run_id,
                plan=plan,
                seclude=True,
                copies=[trial.paths.trial_dir],
                counts_tokens=bool(agents) and all(map(_agents.calls_from_host, agents)),
                remove=False,
                on_stop=lambda _: self._loop.call_soon_threadsafe(self._on_stop, run),
            )
            await run.__aenter__()
            watched = self._watched[environment] = Watched(run, Secrets(run, agents))
        except Error as error:
            raise RecordingError(f"evpack cannot record this trial: {error}") from None
        finally:
            # A run that is refused, as under a hold, has no pack for the roster to expect.
            if path.exists():
                await within.roster.enrol(run_id, trial.task.name, name, 1)
        trial.logger.debug("evpack: run %s, in %s", run_id, path)
        if not within.agent_in_sandbox and not all(map(_agents.is_followed, agents)):
            run.append("gap", {"reason": "what this agent calls on the host is not seen"})
        self.require_running()
        return watched

    async def end(self, watched: Watched) -> None:
        """Never raises, so that Harbor goes on to remove the containers."""
        with contextlib.suppress(Error):
            await watched.run.aend()

    async def close(self, watched: Watched) -> None:
        """Seals the pack. The caller holds `removal`."""
        if watched.closed:
            return
        watched.closed = True
        try:
            try:
                for system, place in self._copies(watched):
                    store = {"system": system, "sandbox_owned": False, "copied_to": place}
                    watched.run.append("store", store)
            except BaseException as error:
                await watched.run.__aexit__(type(error))
                raise
            await watched.run.__aexit__(None)
        except Error as error:
            _log.warning("%s: %s", watched.run.path, error)

    def _copies(self, watched: Watched) -> list[tuple[str, str]]:
        """The job's folder always has some: even logs that are mounted are moved about there."""
        folder = self._trial.paths.trial_dir.resolve().parent
        copies = [("harbor-job", str(folder))]
        kept = [one for one in watched.downloads if not one.is_relative_to(folder) and one.exists()]
        copies += [("harbor-download", str(one)) for one in sorted(kept)]
        ending = self._trial._hooks[TrialEvent.END]
        if any(getattr(hook, "__module__", "").endswith(".harbor_hub") for hook in ending):
            copies.append(("harbor-hub", HARBOR_REGISTRY_WEBSITE_URL))
        return copies

    async def _before_environment(self, _: object) -> None:
        # One that is derived from Docker's may run its commands anywhere.
        if type(self._trial.agent_environment) is not DockerEnvironment:
            await self.watch(self._trial.agent_environment, [])

    async def _note_phase(self, event: Any) -> None:
        self.agent_is_running = event.event is TrialEvent.AGENT_START
        if self.agent_is_running:
            self.require_running()

    def _on_stop(self, run: Run) -> None:
        """The end confirms the stop, so it does not wait for Harbor to collect its logs."""
        for watched in self._watched.values():
            if watched.closed or watched.removal.locked():
                continue
            if watched.run is not run and not watched.run.stopped:
                with contextlib.suppress(Error):
                    watched.run.append("stop_request", {"reason": "its trial was stopped"})
            elif self._task:
                if not self._cancelled:
                    self._cancelled = self._task.cancel()
                self._endings.append(asyncio.create_task(self.end(watched)))

    async def _close_all(self) -> None:
        for watched in list(self._watched.values()):
            async with watched.removal:
                await self.close(watched)

    async def _finish(self, _: object) -> None:
        await self._close_all()
        try:
            self.require_running()
        except Stopped as stop:
            # Whatever else failed came of the stop, and Harbor would retry that.
            trial = self._trial
            trial.result.exception_info = ExceptionInfo.from_exception(stop)
            trial.paths.result_path.write_text(trial.result.model_dump_json(indent=4))
            trial._scrub_jobs_dir()


evaluation: ContextVar[Evaluation | None] = ContextVar("evpack_evaluation", default=None)
attempt: ContextVar[Attempt | None] = ContextVar("evpack_attempt", default=None)
