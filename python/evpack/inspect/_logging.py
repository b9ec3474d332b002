"""Hashes each sample just as Inspect hands it to its log."""

import logging
from typing import Any

from inspect_ai._eval.task.log import TaskLogger
from inspect_ai.log import EvalSampleLimit

from evpack._wrap import Original, Seam
from evpack.inspect._attempt import SAFE_EXIT
from evpack.inspect._recorder import recorder
from evpack.inspect._transcript import transcript_sha256

_log = logging.getLogger("evpack")


async def _complete_sample(original: Original, arguments: dict[str, Any]) -> None:
    if attempt := recorder.current():
        sample = arguments["sample"]
        if attempt.gave_up and sample.limit and sample.limit.type == "operator":
            sample.limit = EvalSampleLimit(type="custom", limit=1, reason=SAFE_EXIT)
        try:
            attempt.vouch_for(transcript_sha256(sample, arguments.get("history")))
        # The log must not lose the sample over this. With no hash, it could be left out unseen.
        except Exception as error:
            attempt.vouch_for("0" * 64)
            _log.warning("evpack cannot hash sample %r: %s", sample.id, type(error).__name__)
    await original(**arguments)


SEAMS = [
    Seam(TaskLogger, "complete_sample", _complete_sample, ("sample",)),
    Seam(TaskLogger, "complete_sample_streaming", _complete_sample, ("sample", "history")),
]
