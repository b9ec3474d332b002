"""Follows one job: its roster, its retries, and a hold."""

import importlib.metadata
import os
import secrets
from typing import Any

from evpack._process import Error, StrPath, program
from evpack._roster import Roster
from evpack._watch import Stopped, evidence_folder

_TESTED_VERSION = "0.26.0"


class Plugin:
    """`folder` is from `evpack init`; $EVPACK_DIR or the current one unless given.

    `agent_in_sandbox` is your word that an agent of your own calls no model or tool on the host.
    """

    def __init__(self, folder: StrPath | None = None, agent_in_sandbox: bool = False) -> None:
        if not isinstance(agent_in_sandbox, bool):
            raise SystemExit("evpack: agent_in_sandbox must be true or false")
        self._folder = None if folder is None else str(folder)
        self._agent_in_sandbox = agent_in_sandbox
        self._held = ""

    async def on_job_start(self, job: Any) -> None:
        # Harbor's own checks end it in this way, which prints no traceback.
        try:
            await self._follow(job)
        except Error as error:
            raise SystemExit(f"evpack: {error}") from None

    async def on_job_end(self, job_result: Any) -> None:
        """The roster has been sealed by then."""

    async def _follow(self, job: Any) -> None:
        folder = evidence_folder(self._folder)
        program("evpack")
        try:
            from evpack.harbor import _seams
            from evpack.harbor._trial import Evaluation, evaluation

            _seams.install()
            queue = job._trial_queue
            execute, retry = queue._execute_trial_with_retries, queue._retry_config
        except (ImportError, AttributeError, Error) as error:
            version = importlib.metadata.version("harbor")
            raise Error(
                f"cannot record Harbor {version}: {error}; install harbor=={_TESTED_VERSION}"
            ) from error

        def refuse_if_held() -> None:
            if os.path.lexists(folder / "on-hold"):
                self._held = f"{folder} is on hold; `evpack stop --lift` there lifts that"
                raise Error(self._held)

        refuse_if_held()
        # A job that is resumed keeps its id, and needs another roster.
        roster = await Roster.open(folder, "harbor", job.config.job_name, secrets.token_hex(4))
        recorded = Evaluation(folder, str(job.id), roster, self._agent_in_sandbox, refuse_if_held)
        run = job.run

        async def execute_recorded(config: Any) -> Any:
            refuse_if_held()
            # Each trial has a task, and so a context, of its own.
            evaluation.set(recorded)
            return await execute(config)

        async def run_recorded() -> Any:
            try:
                return await run()
            except Exception:
                if self._held:
                    raise SystemExit(f"evpack ended the job: {self._held}") from None
                raise
            finally:
                # However the job ended, no agent can run without being enrolled first.
                await roster.close(seal=True)

        # A copy, since Harbor saves the job's own and compares it when the job is resumed.
        never = {*(retry.exclude_exceptions or ()), Stopped.__name__}
        queue._retry_config = retry.model_copy(update={"exclude_exceptions": never})
        queue._execute_trial_with_retries = execute_recorded
        job.run = run_recorded
