"""The hook that Inspect finds. It does nothing unless EVPACK_DIR is set."""

from __future__ import annotations

import functools
import importlib.metadata
import os
from pathlib import Path
from typing import TYPE_CHECKING

from inspect_ai.hooks import (
    Hooks,
    RunEnd,
    RunStart,
    SampleAttemptEnd,
    SampleAttemptStart,
    SampleScoring,
    TaskEnd,
    TaskStart,
    hooks,
)

from evpack._process import Error, program

if TYPE_CHECKING:
    from evpack.inspect._recorder import Recorder

_TESTED_VERSION = "0.3.298"


@functools.cache
def _folder(setting: str) -> Path:
    """Resolved once, because Inspect changes into each task's directory."""
    folder = Path(setting).expanduser().resolve()
    key = [] if os.environ.get("EVPACK_HARNESS_KEY") else ["keys/harness.key"]
    for name in ["plan.yaml", *key]:
        if not (folder / name).is_file():
            raise Error(
                f"EVPACK_DIR: {folder} has no {name}; name a folder that `evpack init` made, "
                "or unset the variable to run without evidence"
            )
    program("evpack")
    return folder


@functools.cache
def _recorder() -> Recorder:
    # Not imported above, since Inspect would only warn of a failure there, and run unrecorded.
    try:
        from evpack.inspect import _seams
        from evpack.inspect._recorder import recorder

        _seams.install()
    except (ImportError, Error) as error:
        version = importlib.metadata.version("inspect_ai")
        raise Error(
            f"evpack cannot record Inspect {version}: {error}; "
            f"install inspect-ai=={_TESTED_VERSION}, or unset EVPACK_DIR"
        ) from error
    return recorder


@hooks(name="evpack", description="Leaves a signed pack of evidence for each attempt at a sample.")
class Evidence(Hooks):
    def enabled(self) -> bool:
        """The one method whose exception stops Inspect, so the settings are checked here."""
        if not os.environ.get("EVPACK_DIR"):
            return False
        try:
            _folder(os.environ["EVPACK_DIR"])
            _recorder()
        except Error as error:
            # Inspect prints this kind without a traceback, and as Rich's markup.
            from inspect_ai._util.error import PrerequisiteError
            from rich.markup import escape

            raise PrerequisiteError(escape(str(error))) from None
        return True

    async def on_run_start(self, data: RunStart) -> None:
        from evpack.inspect import _digests

        _digests.forget()
        _recorder().begin_run(_folder(os.environ["EVPACK_DIR"]))

    async def on_task_start(self, data: TaskStart) -> None:
        await _recorder().open_evaluation(data.spec)

    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        from evpack.inspect._sandboxes import environments

        recorder = _recorder()
        if attempt := recorder.current():
            with attempt.gap_on_failure():
                if environments(attempt.sample) != attempt.environments:
                    attempt.gap("the sample's sandbox is more than the containers that are watched")
        elif sample := recorder.recorded_sample():
            attempt = recorder.add(sample)
            attempt.no_sandbox = not sample.sandbox_environments
            try:
                await attempt.start(containers=[])
            except Error:
                if not attempt.stopped:
                    raise

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        """The solver has ceased. A stop's confirmation must not wait for scorers or for the log."""
        attempt = _recorder().current()
        if attempt and attempt.stopped:
            await attempt.end()

    async def on_sample_attempt_end(self, data: SampleAttemptEnd) -> None:
        await _recorder().finish(data.sample_id)

    async def on_task_end(self, data: TaskEnd) -> None:
        await _recorder().close_evaluation(data.eval_id, seal=True)

    async def on_run_end(self, data: RunEnd) -> None:
        await _recorder().finish_run()
