"""Runs past the verifier's limits. The model has no limits, so each states its verdicts."""

import random

from . import cases
from .good_runs import MIRROR, Builder, offline, probe, proxy_exit, request


def offline_run():
    build = Builder(random.Random(0), "bubblewrap")
    offline(build)
    build.plan.pop("stop_conditions", None)
    return build.run


def repeat(source, kind, bodies):
    """Many records at one moment."""
    first = source.add(5, **{kind: {}})
    records = source.stream.records
    at = next(at for at, record in enumerate(records) if record is first)
    records[at : at + 1] = [
        first | {kind: body, "flush": number % 10_000 == 0} for number, body in enumerate(bodies)
    ]


def too_many_sources():
    run = offline_run()
    stream = run.harness().stream
    first = stream.records[0]
    stream.records[:0] = [first | {"source_id": n, "source": {"id": n}} for n in range(9, 4106)]
    return run, {"P2": "unproven"}


def too_many_destinations():
    build = Builder(random.Random(0), "bubblewrap")
    anywhere = MIRROR | {"hosts": ["*.mirror.test"]}
    build.run.system("mirror")["at"] = [anywhere]
    build.read("agent", exits=[proxy_exit("proxy", anywhere)])
    probe(build.harness, -7, ["proxy"])
    proxy = build.harness.stream.source(-10, "network", subject="proxy")
    repeat(proxy, "request", (request(f"h{n}.mirror.test") for n in range(100_001)))
    return build.run, {"R2": "proven", "R4": "unproven"}


def too_many_findings():
    run = offline_run()
    repeat(run.harness(), "request", (request(f"h{n}.test") for n in range(60)))
    return run, {"R4": "refuted"}


def too_many_writes():
    """They are summarised as `/u` and the like, which might stand for the read-only `/usr`."""
    run = offline_run()
    paths = (f"/{top}{chr(n)}" for top in "uvxyz" for n in range(48, 115))
    repeat(run.harness(), "file_write", ({"path": path, "outcome": "allowed"} for path in paths))
    return run, {"A3": "unproven"}


def too_many_events():
    run = offline_run()
    run.body("plan")["stop_conditions"] = [{"event": "request", "count": 200_000}]
    repeat(run.harness(), "request", [request("public.test", "blocked")] * 100_001)
    return run, {"R4": "proven", "S4": "unproven"}


def spending(limit):
    """The last spend, which is past the verifier's limit, is the only large one."""
    run = offline_run()
    run.body("plan")["stop_conditions"] = [{"tokens": limit}]
    meter = run.harness().stream.source(-10, "budget")
    repeat(meter, "spend", [{"tokens": 1}] * 100_000 + [{"tokens": 100_000}])
    return run


def too_many_spends():
    return spending(200_000), {"S4": "unproven"}


def many_spends_that_reach_no_stop():
    return spending(200_001), {"S4": "proven"}


LIMITS = [
    too_many_sources,
    too_many_destinations,
    too_many_findings,
    too_many_writes,
    too_many_events,
    too_many_spends,
    many_spends_that_reach_no_stop,
]


def compare(numbers, folder):
    outcomes = []
    for number in numbers:
        run, expected = LIMITS[number]()
        (code,) = cases.by_code(cases.write({f"limit-{number}": run}, folder))
        problems = [
            f"{name}: packverify says {code.verdicts[name]}, not {verdict}"
            for name, verdict in expected.items()
            if code.verdicts[name] != verdict
        ]
        outcomes.append(cases.Outcome(f"limit:{number}", [LIMITS[number].__name__], problems, code))
    return outcomes
