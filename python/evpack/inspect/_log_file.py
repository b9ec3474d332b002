"""Reads a log's samples as they are stored, and says which it should have had besides.

Inspect's own reader passes over a sample in any layout but its usual one, in silence.
"""

from __future__ import annotations

import codecs
import functools
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from inspect_ai._util.constants import get_deserializing_context
from inspect_ai.log import EvalSample, read_eval_log, read_eval_log_sample_summaries

from evpack import Error
from evpack.inspect._commands import count
from evpack.inspect._stops import SampleKey

_SHELL = "/sample.json"
_CHUNK = re.compile(r"(.*)/(messages|events|calls|attachments)/([0-9]+)\.json", re.DOTALL)
_WHOLE = re.compile(r"samples/.*_epoch_[0-9]+\.json", re.DOTALL)
_MOST_NAMED = 5


def key_of(sample: Any) -> SampleKey:
    return str(sample.id), sample.epoch


def name_of(key: SampleKey) -> str:
    return f"sample {key[0]}, epoch {key[1]}"


def _name_some(keys: Iterable[SampleKey]) -> str:
    names = [name_of(key) for key in sorted(keys)]
    more = [f"and {len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return "; ".join(names[:_MOST_NAMED] + more)


class LogFile:
    """An `.eval` log is read one sample at a time. The content decides the format."""

    def __init__(self, path: Path) -> None:
        # Inspect would take some relative paths for URLs.
        self._path = path.absolute()
        self._found: set[SampleKey] = set()
        self._unknown: list[str] = []
        with path.open("rb") as file:
            start = file.read(2)
            self._zipped = start == b"PK"
            if self._zipped:
                self.header = read_eval_log(self._path, format="eval", header_only=True)
            else:
                text = io.BytesIO((start + file.read()).removeprefix(codecs.BOM_UTF8))
                self.header = read_eval_log(text, format="json")

    def samples(self) -> Iterator[EvalSample]:
        """Their attachments are not resolved, and their models' inputs may not be."""
        for sample in self._unzip() if self._zipped else self.header.samples or ():
            if key_of(sample) in self._found:
                raise Error(f"holds {name_of(key_of(sample))} twice")
            self._found.add(key_of(sample))
            yield sample

    def losses(self, *, unbegun_too: bool) -> list[str]:
        """What `samples` did not give. An eval that was cut short may not have begun them all."""
        spec, results = self.header.eval, self.header.results
        drained = results is not None and results.logged_samples is not None
        planned, total = set[SampleKey](), results.completed_samples if results else 0
        if unbegun_too or (self.header.status == "success" and not drained):
            planned, total = self._planned()
        said = []
        if lacking := (self._listed | planned) - self._found:
            said.append(f"it lacks {count(len(lacking), 'sample')} ({_name_some(lacking)})")
        if len(self._found) + len(lacking) < total:
            said.append(f"it has {len(self._found)} of its {count(total, 'sample')}")
        if self._unknown:
            said.append(f"{self._unknown[0]} is in a layout that is not known, so update evpack")
        if said and spec.config.log_samples is False:
            said.append("the eval ran with --no-log-samples")
        return said

    def is_read_whole(self) -> bool:
        """Whether `samples` gave all that the file has, or says that it has."""
        return not self._unknown and self._listed <= self._found

    @functools.cached_property
    def _listed(self) -> set[SampleKey]:
        if not self._zipped:
            return set()
        return set(map(key_of, read_eval_log_sample_summaries(self._path, format="eval")))

    def _planned(self) -> tuple[set[SampleKey], int]:
        """The samples that the header names, and how many it counts. Older ones name none."""
        spec, results = self.header.eval, self.header.results
        epochs = range(1, (spec.config.epochs or 1) + 1)
        stopping = results.early_stopping if results else None
        skipped = set(map(key_of, stopping.early_stops if stopping else ()))
        named = {(str(one), epoch) for one in spec.dataset.sample_ids or () for epoch in epochs}
        total = results.total_samples if results else 0
        if not total and spec.dataset.sample_ids is None and spec.config.sample_id is None:
            limit = spec.config.limit
            chosen = slice(*limit) if isinstance(limit, tuple) else slice(limit)
            total = len(range(spec.dataset.samples or 0)[chosen]) * len(epochs)
        return named - skipped, total - len(skipped)

    def _unzip(self) -> Iterator[EvalSample]:
        with zipfile.ZipFile(self._path) as archive:
            # A sample that ran again is there twice, and the name then gives the later.
            names = [name for name in dict.fromkeys(archive.namelist()) if not name.endswith("/")]
            names = [name for name in names if name.startswith("samples/")]
            shells = {name.removesuffix(_SHELL) for name in names if name.endswith(_SHELL)}
            chunks: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
            for name in names:
                if chunk := _CHUNK.fullmatch(name):
                    chunks[chunk[1], chunk[2]][int(chunk[3])] = name
            for name in names:
                if name.endswith(_SHELL):
                    fields = _unchunk(archive, name.removesuffix(_SHELL), chunks)
                elif _WHOLE.fullmatch(name):
                    fields = json.loads(archive.read(name))
                else:
                    if shells.isdisjoint(name.rsplit("/", depth)[0] for depth in (1, 2)):
                        self._unknown.append(name)
                    continue
                yield EvalSample.model_validate(fields, context=get_deserializing_context())


def _unchunk(
    archive: zipfile.ZipFile, prefix: str, chunks: dict[tuple[str, str], dict[int, str]]
) -> dict[str, Any]:
    """A chunked sample is a shell and four sequences, in files named by their first index."""

    def sequence(kind: str, at_least: int = 0) -> list[Any]:
        items: list[Any] = []
        for start, name in sorted(chunks[prefix, kind].items()):
            if start != len(items):
                raise Error(f"{prefix}/{kind} lacks a chunk before {start}.json")
            items += json.loads(archive.read(name))
        if len(items) < at_least:
            raise Error(f"{prefix}/{kind} lacks its last chunk")
        return items

    fields: dict[str, Any] = json.loads(archive.read(prefix + _SHELL))
    events = sequence("events", len(json.loads(archive.read(f"{prefix}/events/uuids.json"))))
    final = fields.pop("message_refs")
    ranges = [*final, *(one for event in events for one in event.get("input_refs") or ())]
    messages = sequence("messages", max((end for _, end in ranges), default=0))
    return fields | {
        "messages": [message for start, end in final for message in messages[start:end]],
        "events": events,
        "events_data": {"messages": messages, "calls": sequence("calls")},
        "attachments": {str(index): text for index, text in enumerate(sequence("attachments"))},
    }
