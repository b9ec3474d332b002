"""Says which tool on the host is at work, for `_effects` and `_offshoots`.

A context variable has it. Tasks inherit that, and threads are handed it. Where the task's own
Python calls a tool that the model was offered, the stack shows it.
"""

import contextlib
import inspect
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from inspect_ai.agent._bridge import bridge

from evpack._wrap import Original
from evpack.inspect import _events as events
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import recorder


class Scope(NamedTuple):
    attempt: Attempt
    tool: events.Body


# None while Inspect itself is at work, and unset while the task's own Python is.
_scope: ContextVar[Scope | None] = ContextVar("evpack_tool")


def enter(attempt: Attempt, tool: events.Body) -> None:
    """From now to the end of the enclosing `apart`, acts are the tool's, if it is on the host."""
    if tool["site"] == "host":
        _scope.set(Scope(attempt, tool))


@contextlib.contextmanager
def apart(scope: Scope | None = None) -> Iterator[None]:
    """What happens in here is not the doing of the tool that is at work."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def offer(attempt: Attempt, tool: events.Body, code: object) -> None:
    """From now on that function's acts are the tool's, whoever calls it."""
    function = getattr(code, "__func__", code)
    if isinstance(function, FunctionType):
        attempt.offered.setdefault(id(function.__code__), {})[function] = tool


def current() -> Scope | None:
    with contextlib.suppress(LookupError):
        return _scope.get()
    if not (attempt := recorder.current()):
        return None
    # An agent that is bridged in this process runs its tools where Inspect cannot see them.
    if bridge._patch_config.get().enabled:
        return Scope(attempt, events.host_tool(events.BRIDGED_AGENT))
    frame = inspect.currentframe() if attempt.offered else None
    while frame:
        for function, tool in list(attempt.offered.get(id(frame.f_code), {}).items()):
            if _is_call_of(frame, function):
                return Scope(attempt, tool)
        frame = frame.f_back
    return None


def _is_call_of(frame: FrameType, function: FunctionType) -> bool:
    """The functions that one wrapper makes share its code, and differ in what they hold."""
    for name, cell in zip(frame.f_code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It has no value yet.
            if frame.f_locals.get(name) is not cell.cell_contents:
                return False
    return True


def attempt() -> Attempt | None:
    """Also in a tool's thread, which does not know Inspect's sample."""
    scope = _scope.get(None)
    return scope.attempt if scope else recorder.current()


def carried(function: Original) -> Original:
    """The function, to be run in another thread for the tool that is now at work."""
    if not (scope := current()):
        return function

    def run(*args: Any, **kwargs: Any) -> Any:
        with apart(scope):
            return function(*args, **kwargs)

    return run
