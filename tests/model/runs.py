"""A run that can be changed, and then signed: its streams, their sources, and the policy.

A record is a dictionary for wire.py. It also has `t`, the true time in seconds since the start,
`by`, its Source, and `flush` if a chunk ends with it.
"""

from dataclasses import dataclass, field

SECOND = 10**9
DAY = 86400
START_NS = 1_780_315_200 * SECOND
ENVELOPE = {"wall_ns", "mono_ns", "source_id", "t", "by", "flush", "raw"}


class Inapplicable(Exception):
    """The run has nothing that this change could be made to."""


def ns(seconds):
    return round(seconds * SECOND)


def when(seconds):
    """The wall time that long after the start."""
    return START_NS + ns(seconds)


def kind_of(record):
    return next((key for key in record if key not in ENVELOPE), None)


@dataclass(eq=False)
class Stream:
    name: str
    key: str
    id: str
    standalone: bool = False
    records: list = field(default_factory=list)
    version: int = 1
    # How many chunks are left of it, if not all, and how often it is in the pack.
    cut: int | None = None
    copies: int = 1

    @property
    def origin(self):
        return f"evpack/{self.id}/{self.name}"

    def source(self, t, *coverage, clock="host", skew=0, until=20, number=None, **fields):
        """Declares a source at `t`, whose wall clock is `skew` ahead, and ends it at `until`."""
        number = number or 1 + max((record["by"].id for record in self.records), default=0)
        source = Source(self, number, clock, skew)
        about = {"id": number, "vantage": "outside", "coverage": list(coverage), "clock": clock}
        source.add(t, source=about | fields)
        if until is not None:
            source.add(until, source_end={"dropped": 0})
        return source


@dataclass(eq=False)
class Source:
    stream: Stream
    id: int
    clock: str
    skew: float

    def add(self, t, **body):
        """Puts a record where its time belongs, and returns it."""
        booted = (400 + len(self.clock)) * DAY
        record = {"t": t, "by": self, "source_id": self.id, "wall_ns": when(t + self.skew)}
        record |= {"mono_ns": ns(booted + t) if self.clock else None} | clone(body)
        records = self.stream.records
        place = next((at for at, other in enumerate(records) if other["t"] > t), len(records))
        records.insert(place, record)
        return record

    def records(self):
        return [record for record in self.stream.records if record["by"] is self]


def clone(value):
    if isinstance(value, dict):
        return {key: clone(item) for key, item in value.items()}
    return [clone(item) for item in value] if isinstance(value, list) else value


def remove(record):
    stream = record["by"].stream
    stream.records = [other for other in stream.records if other is not record]


def shift(record, seconds, clocks=("wall_ns", "mono_ns")):
    for clock in clocks:
        if record.get(clock) is not None:
            record[clock] += ns(seconds)


class Run:
    def __init__(self, rng, policy):
        self.rng, self.policy = rng, clone(policy)
        self.id = self.new_id()
        self.streams = []
        # A function from the pack's bytes to others.
        self.damage = None
        # The names of the base run and of each change.
        self.story = []

    def new_id(self):
        return f"{self.rng.getrandbits(128):032x}"

    def stream(self, name, key, standalone=False):
        self.streams.append(Stream(name, key, self.new_id() if standalone else self.id, standalone))
        return self.streams[-1]

    def in_pack(self):
        return [stream for stream in self.streams for _ in range(stream.copies)]

    def chance(self, share=0.5):
        return self.rng.random() < share

    def pick(self, choices):
        if not choices:
            raise Inapplicable
        return self.rng.choice(choices)

    def one_of(self, *choices):
        return clone(self.pick(choices))

    def some(self, choices):
        """All of them as a rule, and sometimes just one."""
        return choices if self.chance(0.7) and choices else [self.pick(choices)]

    def records(self, *kinds, standalone=None, **fields):
        """The records of these kinds, or of any, whose bodies have those values."""
        return [
            record
            for stream in self.streams
            if standalone in (None, stream.standalone)
            for record in stream.records
            if not kinds or kind_of(record) in kinds
            if all(record[kind_of(record)].get(key) == value for key, value in fields.items())
        ]

    def record(self, *kinds, **options):
        return self.pick(self.records(*kinds, **options))

    def body(self, kind, **options):
        return self.record(kind, **options)[kind]

    def source(self, **options):
        return self.record("source", **{"standalone": False} | options)["by"]

    def harness(self):
        return self.record("start")["by"]

    def enlist(self, stream):
        """Has the plan name or pin a stream."""
        plan = self.body("plan")
        if stream.standalone:
            plan.setdefault("pins", []).append({"of": stream})
        else:
            plan.setdefault("streams", []).append(stream.name)
        return stream

    def system(self, name):
        """The policy's entry, which is made if need be."""
        systems = self.policy["systems"]
        if all(system["name"] != name for system in systems):
            systems.append({"name": name})
        return next(system for system in systems if system["name"] == name)
