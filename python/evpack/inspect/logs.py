"""Writes a pack for each attempt at each sample in Inspect's logs.

Such a pack shows what happened and proves nothing: a log holds no fence, and nobody vouches that it
is whole or unedited.
"""

from __future__ import annotations

import argparse
import hashlib
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evpack import Error, Writer
from evpack.inspect import _events as events
from evpack.inspect._commands import count, has_inspect, tell, why_unread
from evpack.inspect._events import UNKNOWN_TOOL, Record

if TYPE_CHECKING:
    from inspect_ai.event import Event, ModelEvent, ToolEvent
    from inspect_ai.log import EvalLog, EvalSample
    from inspect_ai.tool import ToolInfo

_BLIND_SPOTS = [
    "the sandbox's fence, traffic, outputs and teardown",
    "whatever was left out of the log, or changed in it",
]
_CANCELLED = ("CancelledError(", "Cancelled(")
# The writer's queue is bounded, and a log can be read faster than it drains.
_RECORDS_PER_FLUSH = 1000


@dataclass
class _Attempt:
    """What a log tells of one attempt. A time is in nanoseconds since the Unix epoch."""

    start: int
    end: int
    # None if it was cancelled.
    status: int | None
    records: list[tuple[int, Record]] = field(default_factory=list)

    def add(self, time: int, records: Iterable[Record]) -> None:
        for record in records:
            self.records.append((time, record))
            self.start, self.end = min(self.start, time), max(self.end, time)


def _nanoseconds(time: datetime | str) -> int:
    if isinstance(time, str):
        time = datetime.fromisoformat(time.replace("Z", "+00:00"))
    return (time - datetime.fromtimestamp(0, timezone.utc)) // timedelta(microseconds=1) * 1000


def _gap(reason: str) -> Record:
    return "gap", {"reason": reason}


def _stop(reason: str) -> Record:
    return "stop_request", {"reason": reason}


def _flatten(logged: Iterable[Any]) -> Iterator[Event]:
    """Older logs nest the events of a tool or a subtask in it, where the reader leaves them raw."""
    from inspect_ai.event import Event
    from pydantic import TypeAdapter  # type: ignore[import-not-found, unused-ignore]

    for event in logged:
        yield event
        if event.event in ("tool", "subtask") and event.events:
            yield from _flatten(TypeAdapter(list[Event]).validate_python(event.events))


def _mark_web_search(offered: ToolInfo) -> None:
    """Older logs tell Inspect's own search only by the providers in its options."""
    if offered.name == "web_search" and offered.options:
        offered.options.setdefault("__internal_tool_type__", "web_search")


class _Transcript:
    """Reads an attempt's events in the light of one another, which a live hook cannot."""

    def __init__(self, logged: Iterable[Event]) -> None:
        self.events = list(_flatten(logged))
        offered = [tool for e in self.events if e.event == "model" for tool in e.tools]
        for tool in offered:
            _mark_web_search(tool)
        self._offered = {tool.name for tool in offered}
        self._run = {e.id for e in self.events if e.event == "tool"}
        self._rejected = {
            e.call.id for e in self.events if e.event == "approval" and e.decision == "reject"
        }

    def records(self, event: Event) -> list[Record]:
        if event.event == "tool":
            return self._tool_call(event)
        records = events.records(event)
        if event.event == "model":
            records += self._calls_without_events(event)
        elif event.event == "sample_limit":
            records.append(_stop(f"{event.type} limit"))
        return records

    def _tool_call(self, event: ToolEvent) -> list[Record]:
        if event.error and event.error.type == "approval" and event.id in self._rejected:
            return [self._call(event.function, "blocked")]
        if event.error and event.error.type == "parsing" and event.function not in self._offered:
            return [self._call(event.function, "blocked")]
        return events.records(event)

    def _calls_without_events(self, event: ModelEvent) -> list[Record]:
        """A bridged agent runs its own tools, and a limit can come between a call and its run."""
        return [
            self._call(call.function, "attempted")
            for choice in event.output.choices
            for call in choice.message.tool_calls or ()
            if call.id not in self._run
        ]

    def _call(self, name: str, outcome: str) -> Record:
        known = name if name in self._offered else UNKNOWN_TOOL
        return events.tool_call(events.host_tool(known), outcome)


def _attempt(logged: Iterable[Event], fallback: int, status: int | None) -> _Attempt:
    transcript = _Transcript(logged)
    # A score can be edited long after the attempt.
    timed = [event for event in transcript.events if event.event != "score_edit"]
    times = [_nanoseconds(event.timestamp) for event in timed]
    ends = [_nanoseconds(time) for event in timed if (time := getattr(event, "completed", None))]
    attempt = _Attempt(min(times, default=fallback), max(times + ends, default=fallback), status)
    for time, event in zip(times, timed, strict=True):
        attempt.add(time, transcript.records(event))
    return attempt


def _from_messages(log: EvalLog, sample: EvalSample) -> Iterator[Record]:
    """The oldest logs have no events."""
    yield _gap("the log has no events, so calls come from its messages, without times or offers")
    for message in sample.messages:
        if message.source == "input":
            continue
        if message.role == "assistant":
            yield events.model_call(log.eval.model, [], log.plan.config, log.eval.model_args)
        elif message.role == "tool":
            made_up = message.error and message.error.type == "parsing"
            name = message.function if message.function and not made_up else UNKNOWN_TOOL
            outcome = "attempted" if message.error else "allowed"
            yield events.tool_call(events.host_tool(name), outcome)


def _attempts(log: EvalLog, sample: EvalSample) -> Iterator[_Attempt]:
    began = _nanoseconds(sample.started_at or log.stats.started_at or log.eval.created)
    for retried in sample.error_retries or ():
        attempt = _attempt(retried.events or (), began, status=1)
        lost = _gap("of a retried attempt, the log keeps nothing before the last model call")
        attempt.records.insert(0, (attempt.start, lost))
        yield attempt

    cancelled = sample.error is not None and sample.error.message.startswith(_CANCELLED)
    attempt = _attempt(sample.events, began, None if cancelled else int(sample.error is not None))
    if not sample.events:
        attempt.add(began, _from_messages(log, sample))
    if sample.completed_at:
        attempt.end = max(attempt.end, _nanoseconds(sample.completed_at))
    if sample.limit and not any(kind == "stop_request" for _, (kind, _) in attempt.records):
        attempt.add(attempt.end, [_stop(f"{sample.limit.type} limit")])
    if cancelled:
        attempt.add(attempt.end, [_stop("cancelled")])
    yield attempt


def _write(pack: Writer, log: EvalLog, sample: EvalSample, number: int, attempt: _Attempt) -> None:
    # From inside, because the agent may have been able to write to the log.
    pack.source("inspect-log", vantage="inside", blind_spots=_BLIND_SPOTS)
    entry = events.attempt(pack.run_id, log.eval.task, sample.id, sample.epoch, number)
    opening: list[Record] = [("plan", events.plan(log.eval)), ("attempt", entry), ("start", {})]
    for kind, body in opening:
        pack.append(kind, body, wall_ns=attempt.start)
    for written, (time, (kind, body)) in enumerate(attempt.records, 1):
        pack.append(kind, body, wall_ns=time)
        if written % _RECORDS_PER_FLUSH == 0:
            pack.flush()
    end = {} if attempt.status is None else {"status": attempt.status}
    pack.append("end", end, wall_ns=attempt.end)


def _name_part(text: str) -> str:
    """Safe in a file's name, and different for different texts."""
    safe = re.sub(r"^[.-]|[^A-Za-z0-9_.+-]", "_", text)[:90]
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return text if safe == text else f"{safe}-{digest[:8]}"


def _import_log(path: Path, folder: Path, key: str | None) -> tuple[str, bool]:
    """Leaves all of a log's packs in `folder` or none. Says how it went, and if any is lost."""
    from inspect_ai.log import resolve_sample_attachments

    from evpack.inspect._log_file import LogFile

    file = LogFile(path)
    log, samples = file.header, map(resolve_sample_attachments, file.samples())
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    with tempfile.TemporaryDirectory(prefix=".importing-", dir=folder) as staging:
        for sample in samples:
            prefix = f"{_name_part(path.stem)}.{_name_part(str(sample.id))}.epoch{sample.epoch}"
            for number, attempt in enumerate(_attempts(log, sample), 1):
                name = f"{prefix}.attempt{number}.evpack"
                if (folder / name).exists():
                    raise Error(f"{folder / name} exists; remove it, or name another folder")
                with Writer(Path(staging, name), key=key) as pack:
                    _write(pack, log, sample, number, attempt)
                names.append(name)
        losses = file.losses(unbegun_too=True)
        for name in names:
            Path(staging, name).rename(folder / name)
    summary = count(len(names), "pack")
    if log.status != "success":
        summary += f"; the log's status is `{log.status}`, so it may lack samples"
    elif not names:
        summary += "; the log holds no samples"
    # A log that was cut short or trimmed has lost nothing here, unless nothing is left of it.
    lost = not file.is_read_whole() or bool(losses and not names)
    return "; ".join([summary, *losses]), lost


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m evpack.inspect.logs", description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="an .eval or .json log")
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="DIR", help="the folder for the packs"
    )
    parser.add_argument(
        "--key", help="the signing key; $EVPACK_HARNESS_KEY or keys/harness.key unless given"
    )
    arguments = parser.parse_args(argv)
    if not has_inspect():
        return 2
    status = 0
    for path in arguments.logs:
        try:
            summary, lost = _import_log(path, arguments.output, arguments.key)
        except Exception as error:
            tell(f"{path}: {why_unread(error).removeprefix(f'{path}: ')}")
            status = 2
            continue
        tell(f"{path}: {summary}")
        if lost:
            status = status or 3
    return status


if __name__ == "__main__":
    sys.exit(main())
