"""The secrets that Harbor hands to a sandbox after its start, where the watcher cannot see them."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harbor.utils.env import is_bool_env_value

from evpack._watch import Run

# As in harness/system/environment.cc.
_STAND_IN = re.compile(r"(Bearer )?evpack-stand-in-[0-9a-f]{32}")
_SECRET_NAME = re.compile(
    r"((^|_)pat|token|secrets?|pass(word|wd|phrase)?|key|credentials?|auth(orization)?|cookie|jwt)"
    r"(_|$)",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"[^/]*://[^/]*@|(?=.{20})(sk-|gh[pos]_|github_pat_|glpat-|hf_|npm_|pypi-|xox[bp]-|A[KS]IA|eyJ"
    r"|Bearer |-----BEGIN)",
    re.DOTALL,
)
_LOGIN_FILE = re.compile(r"auth|cred|token|secret|\.(pem|key)$|^\.(env|netrc)", re.IGNORECASE)
# A shorter value would be found by chance.
_SHORTEST = 12
_LARGEST_FILE = 1 << 20


def _looks_secret(name: str, value: str) -> bool:
    if not value or is_bool_env_value(value) or _STAND_IN.fullmatch(value):
        return False
    return bool(_SECRET_NAME.search(name) or _SECRET_VALUE.match(value))


class Secrets:
    """Swaps what the plan's proxy withholds for its stand-in, and records the rest by name."""

    def __init__(self, run: Run, agents: Iterable[Any]) -> None:
        self._run = run
        self._recorded: set[str] = set()
        self._stand_ins = {
            os.environ[name]: value
            for name, value in run.environment.items()
            if _STAND_IN.fullmatch(value) and os.environ.get(name)
        }
        known = list(os.environ.items())
        for agent in agents:
            known += agent.extra_env.items()
            # One that cannot find its key has none to hand over.
            with contextlib.suppress(Exception):
                known.append(("MODEL_API_KEY", agent.model_connection.api_key or ""))
        # By value, the first name that it has.
        self._known = {
            value: name
            for name, value in reversed(known)
            if value in self._stand_ins or (len(value) >= _SHORTEST and _looks_secret(name, value))
        }

    def for_command(self, command: str, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """What to run instead, and with which variables."""
        given = {name: self._swap(str(value)) for name, value in env.items()}
        for name, value in given.items():
            if _looks_secret(name, value):
                self._record(name)
            else:
                self._search(value)
        command = self._swap(command)
        self._search(command)
        return command, self._run.environment | given

    def note_upload(self, source: Path, target: str) -> None:
        """Reads the files, so call it on another thread."""
        if source.is_file() and _LOGIN_FILE.search(os.path.basename(target)):
            self._record(target)
        for file in source.rglob("*") if source.is_dir() else [source]:
            # Harbor cannot upload what we cannot read.
            with contextlib.suppress(OSError):
                if self._known and file.is_file():
                    with file.open("rb") as content:
                        self._search(os.fsdecode(content.read(_LARGEST_FILE)))

    def _swap(self, text: str) -> str:
        for secret, stand_in in self._stand_ins.items():
            if len(secret) >= _SHORTEST or text == secret:
                text = text.replace(secret, stand_in)
        return text

    def _search(self, text: str) -> None:
        for value, name in self._known.items():
            if value in text:
                self._record(name)

    def _record(self, name: str) -> None:
        if name not in self._recorded:
            self._recorded.add(name)
            self._run.append(
                "credential", {"name": name, "step": "reachable", "reads_unseen": True}
            )
