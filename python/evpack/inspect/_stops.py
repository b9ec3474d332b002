"""The stops that outlast an attempt: a folder's hold, and the samples that stay stopped."""

import hashlib
import logging
import os
from pathlib import Path

from evpack._roster import file_name

# A sample's id as text, and its epoch.
SampleKey = tuple[str, int]

_log = logging.getLogger("evpack")


class Hold:
    """What `evpack stop --hold` places. Once seen it holds for this run, even if it is lifted."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.seen = False

    def is_placed(self) -> bool:
        self.seen = self.seen or os.path.lexists(self.folder / "on-hold")
        return self.seen


class Stops:
    """A file for each stopped sample. Inspect keeps a task's id through every kind of retry."""

    def __init__(self, folder: Path, task: str, task_id: str) -> None:
        self._folder = folder / "stopped" / f"{file_name(task)}_{file_name(task_id)}"
        self._unwritten: set[SampleKey] = set()

    def path(self, key: SampleKey) -> Path:
        sample, epoch = key
        name = file_name(sample)
        if name != sample:
            name += "." + hashlib.sha256(sample.encode(errors="surrogatepass")).hexdigest()[:16]
        return self._folder / f"{name}_{epoch}"

    def add(self, key: SampleKey, reason: str) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self.path(key).write_text(f"{reason}\n", encoding="utf-8")
        except OSError as error:
            self._unwritten.add(key)
            _log.warning("evpack cannot note a stop, so a later retry may undo it: %s", error)

    def __contains__(self, key: SampleKey) -> bool:
        return key in self._unwritten or os.path.lexists(self.path(key))
