"""What a sample has begun in Inspect's own process, and that cancelling it does not end."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import anyio

_POLL = 0.02
_FEWEST_TO_PRUNE = 64


class Work:
    """Any thread may add to it."""

    def __init__(self) -> None:
        self._begun: dict[Callable[[], bool], str] = {}
        self._prune_at = _FEWEST_TO_PRUNE
        # Something whose end cannot be seen.
        self.lost = ""

    def add(self, what: str, is_running: Callable[[], bool]) -> None:
        if len(self._begun) >= self._prune_at:
            self.running()
            self._prune_at = 2 * len(self._begun) + _FEWEST_TO_PRUNE
        self._begun[is_running] = what

    @contextlib.contextmanager
    def busy(self, what: str) -> Iterator[None]:
        done = threading.Event()
        self.add(what, lambda: not done.is_set())
        try:
            yield
        finally:
            done.set()

    def lose(self, what: str) -> None:
        self.lost = what

    def running(self) -> str:
        """Names some of it that still runs, or is empty."""
        for is_running in self._begun.copy():
            if not is_running():
                self._begun.pop(is_running, None)
        return next(iter(self._begun.copy().values()), "")

    async def ceased(self) -> None:
        # Threads, tasks and processes have no one way to be waited for.
        while self.running():  # noqa: ASYNC110
            await anyio.sleep(_POLL)
