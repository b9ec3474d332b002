"""The hash that ties a sample in Inspect's log to its pack.

It is of what the sample says, not of how a log stores it, so that converting a log or scoring it
again changes nothing. Events are taken one at a time, and each message is hashed once.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inspect_ai._util.json import to_json_safe
from inspect_ai.event._validate import validate_events
from inspect_ai.log._condense import (
    WalkContext,
    resolve_attachment_fn,
    walk_chat_message,
    walk_event,
)

if TYPE_CHECKING:
    from inspect_ai.event import Event
    from inspect_ai.log import EvalSample
    from inspect_ai.model import ChatMessage, ModelOutput

# The `source` of the info event in which a sample names its runs.
NAMING_SOURCE = "evpack"

# Changing any of this makes earlier logs fail their check.
_FIELDS = {
    "approval": ("message", "call", "approver", "decision", "modified", "explanation"),
    "error": ("error",),
    "info": ("source", "data"),
    "input": ("input",),
    "model": ("model", "role", "tools", "tool_choice", "error"),
    "sample_limit": ("type", "message"),
    "sandbox": ("action", "cmd", "file", "input", "result", "output"),
    "span_begin": ("id", "type", "name"),
    "tool": ("id", "function", "arguments", "view", "result", "truncated", "error"),
}
# The sources of the notes that `inspect score` itself adds.
_SCORING_NOTES = ("sentinel_sidecar", "tamper_evident_rescore")


def _digest(*values: object) -> bytes:
    # A log's formats differ over NaN and the infinities.
    plain = json.loads(to_json_safe(values, indent=None), parse_constant=lambda _: None)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).digest()


def _output(output: ModelOutput) -> list[object]:
    """Inspect's reader fills in an empty completion."""
    text = output.completion or (output.choices[0].message.text if output.choices else "")
    return [output.model, output.choices, text, output.usage, output.error]


class _Hasher:
    def __init__(self, attachments: Mapping[str, str], pool: Sequence[ChatMessage]) -> None:
        self._resolve = resolve_attachment_fn(attachments)
        # By identity, since the inputs of calls share them. Each is kept, so its id stays its own.
        self._known: dict[int, tuple[ChatMessage, bytes]] = {}
        self._pool = [self.message(message) for message in pool]

    def message(self, message: ChatMessage) -> bytes:
        if id(message) not in self._known:
            resolved = walk_chat_message(message, self._resolve, self._context())
            self._known[id(message)] = message, _digest(resolved)
        return self._known[id(message)][1]

    def messages(self, messages: Iterable[ChatMessage]) -> str:
        return hashlib.sha256(b"".join(map(self.message, messages))).hexdigest()

    def events(self, events: Iterable[Event]) -> dict[str, str]:
        """A hash for each span, since scoring again regroups the events of concurrent spans."""
        spans: defaultdict[str, Any] = defaultdict(hashlib.sha256)
        begun: set[str | None] = {None}
        scoring: set[str | None] = set()
        for event in events:
            span = event.parent_id if event.event == "span_begin" else event.span_id
            # What `inspect score` appends follows the scorers, and names a span that is gone.
            appended = bool(scoring) and span not in begun
            if event.event == "span_begin":
                is_new = event.id not in begun
                begun.add(event.id)
                outermost = event.type == "scorers" and span is None
                if is_new and (
                    outermost or span in scoring or (appended and event.type == "scorer")
                ):
                    scoring.add(event.id)
                    continue
            elif event.event == "info" and appended and event.source in _SCORING_NOTES:
                continue
            if event.event in _FIELDS and span not in scoring:
                spans[span or ""].update(self._event(event))
        return {span: hashed.hexdigest() for span, hashed in spans.items()}

    def _event(self, event: Event) -> bytes:
        more: list[object] = []
        if event.event == "model":
            if self._pool and event.input_refs is not None:
                asked = [one for start, end in event.input_refs for one in self._pool[start:end]]
            else:
                asked = [self.message(message) for message in event.input]
            more.append(hashlib.sha256(b"".join(asked)).hexdigest())
            event = event.model_copy(update={"input": [], "call": None})
        event = walk_event(event, self._resolve, self._context())
        if event.event == "model":
            more += _output(event.output)
        fields = [getattr(event, name) for name in _FIELDS[event.event]]
        return _digest(event.event, event.timestamp.timestamp(), *fields, *more)

    @staticmethod
    def _context() -> WalkContext:
        return WalkContext(message_cache={}, only_core=True, resolve_completion=True)


def transcript_sha256(sample: EvalSample, history: Any = None) -> str:
    """Of a sample as it is stored. `history` has its events, if Inspect streams those from disk."""
    events, pools, attachments = sample.events, sample.events_data, sample.attachments
    if history is not None:
        events = (validate_events([event])[0] for event in history.iter_events())
        pools, attachments = history.events_data, attachments | history.attachments
    hasher = _Hasher(attachments, pools["messages"] if pools else ())
    return _digest(
        sample.input if isinstance(sample.input, str) else [hasher.messages(sample.input)],
        sample.choices,
        sample.target,
        hasher.messages(sample.messages),
        _output(sample.output),
        hasher.events(events),
        sample.error and sample.error.message,
        sample.limit and sample.limit.type,
        [(one.message, hasher.events(one.events or ())) for one in sample.error_retries or ()],
    ).hex()
