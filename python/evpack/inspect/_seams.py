"""Wraps the few places in Inspect that its public hooks do not reach.

No public hook runs between a sandbox's start and its setup script, or just before its removal, or
sees the code behind a tool, and none can keep the agent from acting. Outside a recorded sample
each wrapper only passes the call on.
"""

import functools

from inspect_ai.log._samples import ActiveSample
from inspect_ai.log._transcript import Transcript

from evpack._wrap import Seam, wrap_all
from evpack.inspect import (
    _bridges,
    _calls,
    _copies,
    _effects,
    _logging,
    _offshoots,
    _retries,
    _sandboxes,
)


@functools.cache
def install() -> None:
    """Raises Error, having changed nothing, if this Inspect is not built as expected."""
    wrap_all(
        [
            *_sandboxes.SEAMS,
            Seam(Transcript, "_subscribe", None),
            Seam(ActiveSample, "interrupt", None, ("action",)),
            *_bridges.SEAMS,
            *_copies.SEAMS,
            *_effects.SEAMS,
            *_calls.SEAMS,
            *_logging.SEAMS,
            *_offshoots.SEAMS,
            *_retries.SEAMS,
        ]
    )
    _offshoots.listen()
