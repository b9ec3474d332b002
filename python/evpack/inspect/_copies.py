"""Records the places to which a sandbox's files are copied, before they are."""

import os
import re
import shlex
import weakref
from collections.abc import Callable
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
_MAY_COPY = re.compile(
    rf"\b({'|'.join(_ENGINES)})['\"]?\s+((?!({'|'.join(_RUNS)})\s)[^\s;&|]+\s+)*?"
    rf"['\"]?(cp|{'|'.join(_KEEPS)})\b"
)
# A shell's line that is one command, with nothing to expand.
_PLAIN_LINE = re.compile(r"""([\w @%+=:,./-]|'[^']*'|"[^"$`\\]*")*""")

SHELLS = ("sh", "ash", "bash", "dash", "fish", "ksh", "zsh")
# The words and the folder of the command in each of Python's audit events that has one.
COMMANDS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "os.posix_spawn": lambda _, words, __: (words, None),
    "os.system": lambda line: (["sh", "-c", line], None),
    "subprocess.Popen": lambda _, words, folder, __: (words, folder),
}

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


def read_command(attempt: Attempt, words: list[str], folder: str) -> None:
    """Of a process that is about to start."""
    program = os.path.basename(words[0]) if words else ""
    if program in _ENGINES:
        _read_engines_command(attempt, words, folder)
    elif program in SHELLS and words[1:-1] == ["-c"] and _PLAIN_LINE.fullmatch(words[2]):
        read_command(attempt, shlex.split(words[2]), folder)
    elif found := _MAY_COPY.search(" ".join(words).replace("\\\n", "")):
        _doubt(attempt, found[4])


def _doubt(attempt: Attempt, verb: str) -> None:
    attempt.gap(f"`docker {verb}` may have copied the sandbox's files to an unknown place")


def _read_engines_command(attempt: Attempt, words: list[str], folder: str) -> None:
    verb = next((word for word in words if word in ("cp", *_KEEPS, *_RUNS)), None)
    if verb == "cp":
        paths = [word for word in words[words.index(verb) + 1 :] if not word.startswith("-")]
        inward = len(paths) == 2 and ":" not in paths[0]
        if len(paths) == 2 and not inward:
            _record(attempt, "docker-cp", os.path.join(folder, paths[1]))
        elif not inward and "-" not in words[-2:-1]:
            _doubt(attempt, verb)
    elif verb in _KEEPS:
        _doubt(attempt, verb)


SEAMS = [
    Seam(checkpointer_impl, "hydrate", _hydrate, ("config", "log_location")),
    Seam(_copy, "copy_out_partial_path", _copy_out, ("dest",)),
]
