"""Records the places to which a sandbox's files are copied, before they are."""

import os
import subprocess
import weakref
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from inspect_ai._util.appdirs import inspect_cache_dir
from inspect_ai._util.file import dirname
from inspect_ai.util._checkpoint import _copy, checkpointer_impl
from inspect_ai.util._checkpoint._layout.staging_dir import is_remote_destination

from evpack._wrap import Original, Seam
from evpack.inspect._attempt import Attempt
from evpack.inspect._recorder import recorder

_ENGINES = ("docker", "docker-compose", "podman", "nerdctl")
# These keep a container's files somewhere that the command line need not name.
_KEEPS = ("checkpoint", "commit", "export")
# What follows these is not the engine's command.
_RUNS = ("exec", "run", "create")

_places: weakref.WeakKeyDictionary[Attempt, set[str]] = weakref.WeakKeyDictionary()


def _place(location: str) -> str:
    """A folder with its links resolved, or a URL less the parts that can hold a secret."""
    if "://" not in location:
        return os.path.realpath(location)
    url = urlsplit(location)
    if url.scheme == "file":
        return os.path.realpath(unquote(url.netloc + url.path))
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def _record(attempt: Attempt, system: str, location: str) -> None:
    place, known = _place(location), _places.setdefault(attempt, set())
    if not any(Path(place).is_relative_to(one) for one in known):
        known.add(place)
        attempt.record([("store", {"system": system, "sandbox_owned": False, "copied_to": place})])


async def _hydrate(original: Original, arguments: dict[str, Any]) -> Any:
    """Inspect comes here once for a sample with checkpoints, whatever their strategy."""
    attempt = recorder.current()
    # With no sandbox, a checkpoint holds only what the log does.
    if attempt and attempt.sample.sandbox_environments:
        with attempt.gap_on_failure():
            # The folder within it is named for the log, so it differs from run to run.
            root = arguments["config"].checkpoints_location or dirname(arguments["log_location"])
            _record(attempt, "inspect-checkpoints", root)
            if is_remote_destination(root):
                staging = str(inspect_cache_dir("checkpoints"))
                _record(attempt, "inspect-checkpoint-staging", staging)
    return await original(**arguments)


def _copy_out(original: Original, arguments: dict[str, Any]) -> Any:
    """Each copy of Inspect's comes here, so one to a folder that was not foreseen is seen too."""
    if attempt := recorder.current():
        with attempt.gap_on_failure():
            _record(attempt, "inspect-copies", str(arguments["dest"].parent))
    return original(**arguments)


def _start_process(original: Original, arguments: dict[str, Any]) -> None:
    command = arguments["args"]
    if (attempt := recorder.current()) and isinstance(command, list | tuple | str):
        with attempt.gap_on_failure():
            words = command.split() if isinstance(command, str) else map(os.fsdecode, command)
            _read_command(attempt, list(words), arguments.get("cwd") or "")
    original(**arguments)


def _read_command(attempt: Attempt, words: list[str], folder: str) -> None:
    if not words or os.path.basename(words[0]) not in _ENGINES:
        return
    verb = next((word for word in words if word in ("cp", *_KEEPS, *_RUNS)), None)
    if verb == "cp":
        paths = [word for word in words[words.index(verb) + 1 :] if not word.startswith("-")]
        inward = len(paths) == 2 and ":" not in paths[0]
        if len(paths) == 2 and not inward:
            _record(attempt, "docker-cp", os.path.join(os.fsdecode(folder), paths[1]))
        elif not inward and "-" not in words[-2:-1]:
            attempt.gap("`docker cp` may have copied the sandbox's files to an unknown place")
    elif verb in _KEEPS:
        attempt.gap(f"`docker {verb}` may have copied the sandbox's files to an unknown place")


SEAMS = [
    Seam(checkpointer_impl, "hydrate", _hydrate, ("config", "log_location")),
    Seam(_copy, "copy_out_partial_path", _copy_out, ("dest",)),
    Seam(subprocess.Popen, "__init__", _start_process, ("args", "cwd")),
]
