"""Checks Inspect's logs against the packs that were recorded with them."""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import evpack
from evpack.inspect._commands import count, has_inspect, printable, tell, why_unread
from evpack.inspect._stops import SampleKey

if TYPE_CHECKING:
    from inspect_ai.log import EvalSample, EvalSpec

_ACTS = ("model", "tool", "approval")


@dataclass
class _Pack:
    """What the harness's stream in a pack says."""

    path: Path
    plan: dict[str, Any] = field(default_factory=dict)
    identity: str = ""
    transcript: str = ""
    # Why it vouches for nothing.
    flaw: str = "is unsealed"

    @property
    def evaluation(self) -> str:
        return str(self.plan.get("sample", {}).get("evaluation", ""))

    @property
    def key(self) -> SampleKey:
        sample = self.plan.get("sample", {})
        return str(sample.get("id", "")), sample.get("epoch", 0)

    @classmethod
    def read(cls, path: Path) -> _Pack:
        pack = cls(path)
        try:
            for record in evpack.read(path):
                if record.stream != "harness":
                    continue
                if record.kind == "plan":
                    pack.plan = record.body
                elif record.kind == "start":
                    pack.identity = str(record.body.get("identity"))
                elif record.kind == "source_end":
                    pack.transcript = record.body.get("transcript_sha256", pack.transcript)
                elif record.kind == "seal":
                    pack.flaw = ""
        except evpack.Error:
            pack.flaw = "is damaged, or cannot be read"
        return pack


def _read_packs(folder: Path, policy: Path | None) -> list[_Pack]:
    if not folder.is_dir():
        raise evpack.Error(f"--packs {folder}: is not a folder; give the `packs` in EVPACK_DIR")
    with ThreadPoolExecutor() as pool:
        packs = list(pool.map(_Pack.read, sorted(folder.absolute().rglob("*.evpack"))))
    whole = {str(pack.path): pack for pack in packs if not pack.flaw}
    paths = list(whole) if policy else []
    # In batches that fit on a command line.
    for first in range(0, len(paths), 1000):
        for report in evpack.verify(paths[first : first + 1000], policy or "").packs:
            if report.integrity != "sealed":
                whole[report.path].flaw = f"is {report.integrity} under {policy}"
    return packs


def _naming(sample: EvalSample) -> tuple[object, list[str]]:
    """The task's id and the run of each attempt, as the sample gives them."""
    from evpack.inspect._transcript import NAMING_SOURCE

    notes = [one for one in sample.events if one.event == "info" and one.source == NAMING_SOURCE]
    try:
        # A sample that resumed from a checkpoint has the earlier attempt's too.
        data: Any = max(notes, key=lambda note: note.timestamp).data
        return data["task_id"], [str(attempt["run_id"]) for attempt in data["attempts"]]
    except (ValueError, LookupError, TypeError):
        return None, []


def _never_began(sample: EvalSample) -> bool:
    """As when its sandbox did not start."""
    acted = any(event.event in _ACTS for event in sample.events) or sample.output.choices
    spoke = any(
        one.role in ("assistant", "tool") and one.source != "input" for one in sample.messages
    )
    return sample.error is not None and not acted and not spoke


class _Check:
    """Of one log."""

    def __init__(self, spec: EvalSpec, packs: Sequence[_Pack], rosters: Sequence[Path]) -> None:
        self._spec = spec
        # An eval in which no sample began has only its roster. Merged shards have a new id.
        self._is_recorded = (
            bool(spec.shards)
            or any(pack.evaluation == spec.eval_id for pack in packs)
            or any(roster.parent.name.endswith(f"_{spec.eval_id}") for roster in rosters)
        )
        self._packs: dict[SampleKey, list[_Pack]] = defaultdict(list)
        for pack in packs:
            self._packs[pack.key].append(pack)
        self._all = packs
        self._named: set[Path] = set()
        self._keys: set[SampleKey] = set()
        self._unbegun: set[SampleKey] = set()
        # Those from which a retry took samples over.
        self._earlier: set[str] = set()
        self.matched = self.never_began = self.never_logged = 0

    def of_sample(self, sample: EvalSample) -> Iterator[str]:
        from evpack.inspect._transcript import transcript_sha256

        key = str(sample.id), sample.epoch
        self._keys.add(key)
        task_id, runs = _naming(sample)
        if not runs and self._is_recorded and _never_began(sample):
            self._unbegun.add(key)
            self.never_began += 1
            return
        if not runs:
            yield "has no pack: it names no run, as if the eval ran without EVPACK_DIR"
            return
        # Each shard of a merged log was a task of its own.
        if task_id != self._spec.task_id and not self._spec.shards:
            yield "is from another eval than this log's, and not from one that this retried"
        for number, run in enumerate(runs, 1):
            found = [pack for pack in self._packs[key] if run and run in pack.identity]
            found = found or [pack for pack in self._all if run and run in pack.identity]
            self._named.update(pack.path for pack in found if pack.key == key)
            if not found:
                yield f"has no pack for attempt {number} (run {run})"
            for pack in found:
                if flaw := self._flaw(pack, key):
                    yield f"its pack {pack.path} {flaw}"
                elif number < len(runs):
                    continue
                elif not pack.transcript:
                    yield f"its pack {pack.path} holds no hash of a transcript"
                elif pack.transcript != transcript_sha256(sample):
                    yield f"its transcript is not the one that {pack.path} recorded"
                else:
                    self._earlier.add(pack.evaluation)
        self.matched += 1

    def unnamed(self, status: str) -> Iterator[_Pack]:
        """The packs that the log should name, once all its samples are checked.

        A sealed pack with no transcript's hash shows that Inspect never logged its attempt, as when
        the eval was cancelled during its setup, or between two attempts.
        """
        for pack in self._all:
            is_absent = pack.key not in self._keys
            is_blank = is_absent or pack.key in self._unbegun
            if pack.evaluation == (self._spec.eval_id or None) and pack.path not in self._named:
                if pack.transcript or pack.flaw or (is_absent and status == "success"):
                    yield pack
                else:
                    self.never_logged += 1
            elif pack.evaluation in self._earlier and is_blank and pack.transcript:
                yield pack

    def _flaw(self, pack: _Pack, key: SampleKey) -> str:
        from evpack.inspect._log_file import name_of

        if pack.key != key:
            return f"is that of {name_of(pack.key)}"
        for part, name in (("task", self._spec.task), ("model", self._spec.model)):
            if (recorded := pack.plan.get(part, {}).get("name")) != name:
                return f"is of the {part} {recorded}, not {name}"
        return pack.flaw


def _check(path: Path, packs: Sequence[_Pack], rosters: Sequence[Path]) -> tuple[list[str], str]:
    """What is wrong with a log, and a summary of what is right."""
    from evpack.inspect._log_file import LogFile, key_of, name_of

    log = LogFile(path)
    check = _Check(log.header.eval, packs, rosters)
    faults = [
        f"{name_of(key_of(sample))}: {fault}"
        for sample in log.samples()
        for fault in check.of_sample(sample)
    ]
    faults += [
        f"{name_of(pack.key)}: its pack {pack.path} is missing from the log"
        for pack in check.unnamed(log.header.status)
    ]
    if losses := log.losses(unbegun_too=False):
        faults.append("; ".join(losses))
    summary = f"the packs vouch for {count(check.matched, 'sample')}"
    if check.never_began:
        summary += f"; {check.never_began} more ended before the agent began"
    if check.never_logged:
        summary += f"; Inspect dropped {count(check.never_logged, 'attempt')} unlogged"
    return faults, summary


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m evpack.inspect.check", description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="an .eval or .json log")
    parser.add_argument(
        "--packs", required=True, type=Path, metavar="FOLDER", help="the packs, at any depth"
    )
    parser.add_argument("--policy", type=Path, help="also require a signer that this policy trusts")
    arguments = parser.parse_args(argv)
    if not has_inspect():
        return 2
    try:
        packs = _read_packs(arguments.packs, arguments.policy)
    except evpack.Error as error:
        tell(str(error))
        return 2
    status, rosters = 0, list(arguments.packs.absolute().rglob("roster"))
    for path in arguments.logs:
        try:
            faults, summary = _check(path, packs, rosters)
        except Exception as error:
            tell(f"{path}: {why_unread(error).removeprefix(f'{path}: ')}")
            status = 2
            continue
        for line in faults or [summary]:
            print(printable(f"{path}: {line}"))
        status = max(status, int(bool(faults)))
    return status


if __name__ == "__main__":
    sys.exit(main())
