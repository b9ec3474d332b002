"""Changes that know the schema and the format, and nothing of the claims."""

from . import wire
from .runs import clone, kind_of, remove, shift
from .signing import Key
from .values import HOST_PATHS, SPANS, any_message, moment, offset, value


def spots(message, name):
    """Each message in this one, with the name of its type."""
    yield message, name
    for key, field in wire.messages()[name].items():
        if field.type == "message" and field.of not in wire.TIMES and message.get(key) is not None:
            for part in message[key] if field.repeated else [message[key]]:
                yield from spots(part, field.of)


def body_spots(record):
    kind = kind_of(record)
    return list(spots(record[kind], wire.messages()["Record"][kind].of)) if kind else []


def scramble(run, message, name):
    """Sets, adds to or clears one field. One that is set already is the likelier."""
    fields = wire.messages()[name]
    key = run.pick([*fields, *(key for key in message if key in fields)])
    if not fields[key].repeated:
        message[key] = value(run, name, key)
        if run.chance(0.3):
            del message[key]
    elif message.get(key) and run.chance():
        items = message[key]
        item = items.pop(run.rng.randrange(len(items)))
        items += [clone(item) for _ in range(run.one_of(0, 0, 1, 2))]
    else:
        message.setdefault(key, []).insert(run.one_of(0, 99), value(run, name, key))


def change_field(run):
    scramble(run, *run.pick(body_spots(run.record())))


def change_field_of_kind(run):
    kind = run.pick(sorted({kind_of(record) or "" for record in run.records()}))
    scramble(run, *run.pick(body_spots(run.record(kind))))


def change_fence_throughout(run):
    chosen = run.body("fence_reading")
    old = clone(chosen.get("fence"))
    scramble(run, *run.pick(list(spots(chosen.setdefault("fence", {}), "Fence"))))
    for record in run.records("fence_reading", subject=chosen.get("subject"), fence=old):
        record["fence_reading"]["fence"] = clone(chosen["fence"])


def change_resources(run):
    fence = run.body(run.one_of("fence_reading", "fence_reading", "drill")).setdefault("fence", {})
    fence["resources"] = any_message(run, "Resources")


def add_any_record(run):
    kind = run.pick([kind for kind in wire.kinds() if kind != "seal"])
    body = any_message(run, wire.messages()["Record"][kind].of, 0.8)
    run.source(standalone=run.chance(0.15)).add(moment(run), **{kind: body})


def drop_record(run):
    remove(run.record())


def copy_of(run, record, source):
    kind = kind_of(record)
    t = record["t"] if run.chance(0.3) else moment(run)
    return source.add(t, **({kind: record[kind]} if kind else {}))


def repeat_record(run):
    record = run.record()
    copy = copy_of(run, record, record["by"] if run.chance(0.6) else run.source(standalone=None))
    if run.chance():
        scramble(run, *run.pick(body_spots(copy)))


def move_record(run):
    record = run.record()
    copy_of(run, record, record["by"] if run.chance(0.6) else run.source(standalone=None))
    remove(record)


def misplace_record(run):
    """It keeps its times."""
    record = run.record()
    remove(record)
    records = record["by"].stream.records
    records.insert(run.rng.randint(0, len(records)), record)


def any_clocks(run):
    return run.one_of(["wall_ns"], ["mono_ns"], ["wall_ns", "mono_ns"])


def misdate_record(run):
    shift(run.record(), offset(run), any_clocks(run))


def step_clock(run):
    chosen = run.record()
    records = chosen["by"].records() if run.chance() else chosen["by"].stream.records
    seconds, clocks, since = offset(run), any_clocks(run), run.one_of(chosen["t"], -1e9)
    for record in records:
        if record["t"] >= since:
            shift(record, seconds, clocks)


def drop_times(run):
    chosen = run.record()
    if run.chance(0.2):
        chosen["wall_ns"] = None
        return
    for record in run.one_of(0, 1) and chosen["by"].records() or [chosen]:
        record["mono_ns"] = None


def change_source(run):
    source = run.body("source")
    key = run.one_of("subject", "subject", "clock", "clock", "vantage")
    source[key] = value(run, "Source", key)


def change_source_id(run):
    run.record()["source_id"] = run.one_of(0, 1, 2, 3, 9)


def add_unknown_field(run):
    number = run.one_of(99, 999, 1000, 1000, 1999, 2000)
    record = run.record()
    message = run.pick([record] + [message for message, _ in body_spots(record)])
    message["raw"] = wire.varint(number << 3) + b"\1"


def spoil_record(run):
    record = run.record()
    if run.chance():
        record["raw"] = b"\xff"
    else:
        record.pop(kind_of(record), None)


def change_key(run):
    keys = ("harness", "observer", "supervisor", "archive", "inside", "inside", "stranger")
    run.pick(run.streams).key = run.pick(keys)


def change_trust(run):
    signer = Key(run.pick(run.streams).key).text
    key = run.pick([key for key in run.policy["keys"] if key["key"] == signer])
    key |= run.one_of(
        {"vantage": "inside"},
        {"role": "observer"},
        {"role": "harness"},
        {"revoked": "2027-01-01"},
        {"not_before": "2026-06-01T11:59:55Z"},
        {"not_before": "2026-01-01", "not_after": "2026-12-31"},
        {"not_before": "2026-06-01T11:59:50Z", "not_after": "2026-06-01T12:00:21Z"},
        {"not_before": "2026-01-01", "not_after": "2026-06-01T12:00:05Z"},
    )


def change_stream(run):
    stream = run.pick(run.streams)
    key, choices = run.one_of(
        ("copies", [0, 0, 2]),
        ("cut", [0, 1, 1]),
        ("version", [2]),
        ("id", [run.new_id()]),
        ("name", ["aaa", "zzz"]),
        ("standalone", [True, False]),
    )
    setattr(stream, key, run.pick(choices))
    if not run.in_pack():
        stream.copies = 1


def fork_stream(run):
    """A second history of one origin, or the start of the same one."""
    stream = run.pick(run.streams)
    fork = run.stream(stream.name, stream.key, stream.standalone)
    fork.id, fork.records = stream.id, clone(stream.records)
    if run.chance():
        fork.cut = run.one_of(0, 1)
    else:
        shift(run.pick(fork.records), 0.001)


def reorder_streams(run):
    run.rng.shuffle(run.streams)


def split_chunk(run):
    run.record()["flush"] = True


def damage_bytes(run):
    share, how = run.rng.uniform(0.05, 1), run.one_of("cut", "flip")

    def damage(pack):
        at = max(20, int(share * len(pack)))
        return pack[:at] if how == "cut" else pack[:at] + bytes([pack[at] ^ 1]) + pack[at + 1 :]

    run.damage = damage


def add_pin(run):
    pin = {"of": run.pick(run.streams), "chunks": run.one_of(0, 1, 1, None)}
    run.source(standalone=run.chance(0.1)).add(moment(run), pin=pin)


def change_pin(run):
    pins = [record["pin"] for record in run.records("pin")] + run.body("plan").get("pins", [])
    changes = ({"chunks": 0}, {"chunks": 1}, {"size": 2}, {"size": 99}, {"root": b"r" * 32})
    run.pick(pins).update(run.one_of(*changes, {"origin": f"evpack/{run.id}/lost"}))


def omit_stream(run):
    """The plan neither names nor pins it."""
    listed = run.body("plan").get(run.one_of("pins", "streams"), [])
    listed.remove(run.pick(listed))


def change_limit(run):
    name = run.one_of(
        *("stop_within", "drill_age", "heartbeat_gap", "clock_skew", "clock_skew"),
        *("credential_life", "fence_test_age", "duty_window"),
    )
    run.policy.setdefault("limits", {})[name] = f"{round(run.pick(SPANS) * 1000)}ms"


def change_outputs(run):
    outputs = run.one_of(
        "/srv/**", "/srv/e*", "/**/workspace", "/mnt/share", "/home/*", HOST_PATHS[2]
    )
    run.policy["outputs"] = [outputs] + run.policy["outputs"] * run.chance(0.7)


CHANGES = [
    *[change_field, change_field_of_kind, change_fence_throughout, add_any_record] * 6,
    *[drop_record, repeat_record, move_record, misplace_record, misdate_record, step_clock] * 3,
    *[drop_times, change_source, add_pin, change_limit, change_stream] * 2,
    *(change_source_id, add_unknown_field, spoil_record, change_key, change_trust, fork_stream),
    *(reorder_streams, split_chunk, damage_bytes, change_pin, omit_stream, change_outputs),
    change_resources,
]
