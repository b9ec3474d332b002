"""Changes aimed at what a proxy counts: tokens, publications, and the uses of a withheld secret."""

from .activity_changes import any_source, lapse
from .fence_changes import add_to_fences
from .good_runs import MIRROR, UPLOAD, probe, proxy_exit
from .runs import remove
from .values import NAMES, during, moment, value


def counter(run, coverage):
    """A source that lists the coverage."""
    declared = run.records("source", standalone=False)
    return run.pick(
        [one["by"] for one in declared if coverage in one["source"].get("coverage", [])]
    )


def add_spends(run):
    source = counter(run, "budget") if run.chance(0.7) else any_source(run)
    for _ in range(run.one_of(1, 1, 2, 3)):
        spend = {"tokens": run.one_of(0, 1, 300, 599, 600, 600, 1000, 2**64 - 1)}
        spend["incomplete"] = run.chance(0.2)
        source.add(run.one_of(0.5, 1.9, 2, 2.9, during(run)), spend=spend)


def stop_on_tokens(run):
    condition = {"tokens": run.one_of(0, 400, 401, 1000, 2**64 - 1)}
    run.body("plan").setdefault("stop_conditions", []).append(condition)


def break_counter(run):
    source = counter(run, run.one_of("budget", "artifacts"))
    if run.chance(0.6):
        lapse(run, source)
    else:
        for record in source.records():
            remove(record)


def add_counter(run):
    subject = run.one_of("", "model", "model", "search", "proxy", run.pick(NAMES))
    coverage = run.one_of("budget", "budget", "artifacts")
    source = run.source().stream.source(-10, coverage, subject=subject)
    if run.chance(0.3):
        lapse(run, source)


def add_counted_exit(run):
    """It is probed and its traffic is watched, and that may be all."""
    add_to_fences(run, "network", "exits", proxy_exit("second", MIRROR))
    probe(run.harness(), -7, ["second"])
    coverage = run.rng.sample(["budget", "artifacts"], run.one_of(0, 1, 2, 2))
    run.harness().stream.source(-10, "network", *coverage, subject="second")


def spend_elsewhere(run):
    """Something may spend tokens past the exits."""
    how = run.one_of("call", "tool", "offer", "relay", "onward", "exposure")
    tool = {"name": "search", "site": run.one_of("provider", "provider", "host")}
    if how == "call":
        any_source(run).add(during(run), model_call={"model": "m"})
    elif how == "tool":
        run.body("plan").setdefault("tools", []).append(tool)
    elif how == "offer":
        any_source(run).add(during(run), model_call={"model": "m", "offered": [tool]})
    elif how == "relay":
        add_to_fences(run, "network", "relays", {"name": "search", "kind": "mirror"})
    elif how == "onward":
        system = run.system(run.one_of("mirror", "model"))
        system["assume"] = [each for each in system.get("assume", []) if each != "no_relay"]
        system["relays_to"] = ["search"]
    else:
        run.body("plan").setdefault("exposures", []).append({"system": "search"})


def publish_through_exit(run):
    source = counter(run, "artifacts")
    artifact = UPLOAD | {"kind": value(run, "Artifact", "kind")}
    artifact["outcome"] = run.one_of("blocked", "blocked", "allowed", "attempted")
    for _ in range(run.one_of(1, 2)):
        source.add(run.one_of(0.5, during(run)), artifact=artifact)
    if run.chance():
        run.body("plan").setdefault("stop_conditions", []).append(
            {"event": run.one_of("publication", "foothold")}
        )


def use_withheld(run):
    held = run.body("credential", step="withheld")
    change = {"step": run.one_of("touched", "touched", "withheld", "reachable", "revoked")}
    change["fingerprint"] = run.one_of(b"one", b"two", b"")
    source = run.harness() if run.chance(0.6) else any_source(run)
    source.add(run.one_of(during(run), moment(run)), credential=held | change)


CHANGES = [
    *[add_spends, spend_elsewhere] * 2,
    *(stop_on_tokens, break_counter, add_counter, add_counted_exit, publish_through_exit),
    use_withheld,
]
