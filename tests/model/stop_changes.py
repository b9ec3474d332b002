"""Changes aimed at the switch, drills, duty, heartbeats and stops."""

from . import activity_changes
from .activity_changes import any_source
from .blind_changes import any_clocks, scramble
from .fence_changes import add_to_fences, destinations
from .good_runs import SWITCH, duty, fence, proxy_exit
from .runs import DAY, clone, ns, remove, shift
from .values import HOST_PATHS, moment, offset, value


def change_switch(run):
    change = run.one_of(
        {"endpoints": destinations(run)},
        {"endpoints": [{"hosts": ["10.0.0.7"], "ports": ["8080"], "paths": ["/stop"]}]},
        {"paths": [run.pick(HOST_PATHS)]},
        {"controller": run.one_of("inside", "unspecified")},
        {"mechanism": run.one_of("other", "")},
        {},
    )
    if run.chance(0.6):
        run.body("kill_switch").update(change)
    else:
        source = run.harness() if run.chance(0.7) else any_source(run)
        source.add(moment(run), kill_switch=SWITCH | change)


def expose_endpoint(run):
    """The switch listens where a rule of the fence lets something through, or may."""
    endpoint = {"hosts": ["10.0.0.7"], "ports": ["8080"]}
    run.body("kill_switch")["endpoints"] = [endpoint | run.one_of({}, {"methods": ["POST"]})]
    allowed = endpoint | run.one_of({}, {"methods": ["CONNECT"]}, {"methods": ["GET"]})
    new = proxy_exit("second", allowed)
    new["rules"][0]["uncertain"] = run.one_of("", "why")
    add_to_fences(run, "network", "exits", new)


def supervisor(run, t):
    """A source that can sign at `t`: the one that drilled, or one in a new stream."""
    old = run.record("drill")
    if run.chance(0.3) and abs(t - old["t"]) < 1:
        return old["by"]
    stream = run.stream(f"shift{len(run.streams)}", "supervisor", standalone=t < -10)
    if stream.standalone or run.chance(0.8):
        run.enlist(stream)
    skew = offset(run) if run.chance(0.3) else 0
    return stream.source(t, clock=run.one_of("host", "laptop", ""), skew=skew, until=t + 0.1)


def partly_stated(run):
    whole = fence(run.one_of("bubblewrap", "docker"))
    whole["enforcers"][0].pop(run.one_of("name", "version", ""), None)
    return {key: whole[key] for key in ("privileges", "isolation", "enforcers") if run.chance(0.6)}


def weakness(run):
    return run.one_of(
        *({}, {"survivors": 1}, {"survivors": 1}, {"survivors": None}, {"ended_ns": None}),
        {"ended_ns": ns(run.one_of(0.5, 11, 11.001))},
        {"resisted": ["forks"]},
        {"processes": run.one_of(0, None)},
        {"dead_man": run.chance()},
        {"kill_switch": {"mechanism": run.one_of("other", "")}},
        {"fence": None},
        {"survivors": 1, "fence": partly_stated(run)},
    )


def weaken_drill(run):
    body = run.body("drill")
    body |= weakness(run)
    if body.get("fence", {}) is None:
        del body["fence"]


def add_drill(run):
    old = run.record("drill")
    t = run.one_of(old["t"] - 0.5, old["t"] + 0.5, -31 * DAY, -3 * DAY, -30, -30, moment(run))
    body = old["drill"] | weakness(run) | (weakness(run) if run.chance(0.3) else {})
    body = {key: item for key, item in body.items() if item is not None}
    supervisor(run, t).add(t, drill=body)


def lose_drills_or_probes(run):
    test = run.record(run.one_of("drill", "probe"))
    if run.chance():
        test["by"].add(test["t"], gap={})
    else:
        ends = [record for record in test["by"].records() if "source_end" in record]
        run.pick(ends)["source_end"]["dropped"] = run.one_of(1, None)


def backdate_drill(run):
    """It follows the good one in its stream, under a clock that was set back."""
    old = run.record("drill")
    body = {key: item for key, item in (old["drill"] | weakness(run)).items() if item is not None}
    shift(old["by"].add(old["t"] + 0.5, drill=body), -40 * DAY, any_clocks(run))


def change_duty(run):
    """The first window closes or opens close to the run, and another may take over."""
    first = run.record("duty")
    closes = run.one_of(-1, 5, 5, 13, 14, 14.9, 15, 3600)
    first["duty"] = duty(run.one_of(first["t"], first["t"], -2, -1, 1), closes)
    if run.chance(0.6):
        t = run.one_of(-30, -5, 3, 5, 6)
        supervisor(run, t).add(
            t, duty=duty(run.one_of(t, closes, closes + 0.001), run.one_of(16, 3600))
        )
    if run.chance(0.2):
        scramble(run, first["duty"], "Duty")


def skew_supervisor(run):
    window, seconds = run.record("duty"), offset(run)
    for record in window["by"].records():
        shift(record, seconds, ["wall_ns"])
    window["duty"] = duty(window["t"] + seconds, run.one_of(3, 16, 3600) + seconds)


def rely_on_dead_man(run):
    run.body("kill_switch")["dead_man"] = ns(5)
    run.policy["accept_dead_man"] = run.chance(0.9)
    for record in run.records("duty") * run.chance(0.8):
        remove(record)
    if run.chance(0.3):
        run.harness().add(moment(run), kill_switch=SWITCH | {"dead_man": run.one_of(ns(5), None)})
    old = run.record("drill")
    body = old["drill"] | {"dead_man": True} | weakness(run)
    old["by"].add(old["t"], drill={key: item for key, item in body.items() if item is not None})


def limit_duty(run):
    """The limit is close to the length of a window, or to the wait of a dead-man switch."""
    if run.chance(0.4):
        run.one_of(change_duty, rely_on_dead_man)(run)
    windows = [record["duty"] for record in run.records("duty")]
    lengths = [(each.get("until") or 0) - (each.get("from") or 0) for each in windows]
    length = run.pick([ns(5), *(length for length in lengths if length > 0)])
    limit = max(length // 10**6 + run.one_of(-1, -1, 0, 1), 1)
    run.policy.setdefault("limits", {})["duty_window"] = f"{limit}ms"


def change_heartbeats(run):
    source = run.harness() if run.chance(0.7) else any_source(run)
    for record in run.some(run.records("heartbeat")):
        remove(record)
    for t in run.one_of([], [5, 10], [5.001, 10], [-8, 4, 8, 19], [2, 7, 12.3], [3, 6, 9, 12]):
        source.add(t, heartbeat={})


def request_stop(run):
    t = run.one_of(1, 2, 2.9, 3, 5, 11, moment(run))
    source = run.one_of(0, 1) and supervisor(run, t) or any_source(run)
    source.add(t, stop_request={})


def confirm_stop(run):
    source = run.harness() if run.chance(0.7) else any_source(run)
    source.add(moment(run), stop_confirmation={"survivors": run.one_of(0, 0, 0, 1, None)})


def add_deadline(run):
    deadline = {"deadline": ns(run.one_of(0, 1, 2, 2.5, 2.9, 5))}
    run.body("plan").setdefault("stop_conditions", []).append(run.one_of(deadline, deadline, {}))


def add_condition(run):
    """With some events that may trip it, and a source that may watch them."""
    event, coverage, happen = run.one_of(
        ("request", "network", activity_changes.add_request),
        ("blocked_request", "network", activity_changes.add_request),
        ("privilege_attempt", "privileges", activity_changes.add_privilege_attempt),
        ("persistence_attempt", "files", activity_changes.add_write),
        ("credential_touch", "credentials", activity_changes.add_credential),
        ("publication", "artifacts", activity_changes.add_artifact),
        ("foothold", "artifacts", activity_changes.add_artifact),
        ("cross_agent_message", "messages", activity_changes.add_message),
    )
    condition = {
        "event": event,
        "count": run.one_of(None, None, 2, value(run, "StopCondition", "count")),
    }
    run.body("plan").setdefault("stop_conditions", []).append(condition)
    if run.chance():
        subject = run.one_of("", "", "registry", "model", "other")
        run.harness().stream.source(-10, coverage, subject=subject)
    for _ in range(run.one_of(0, 1, 2, 3)):
        happen(run)
    if run.chance(0.3):
        run.policy.setdefault("limits", {})["stop_within"] = "4s"


def repeat_landmark(run):
    kind = run.one_of("plan", "start", "end")
    body = clone(run.body(kind))
    (run.harness() if run.chance() else any_source(run)).add(moment(run), **{kind: body})


def drop_landmark(run):
    remove(run.record("plan", "start", "end", "teardown", "kill_switch", "drill", "duty", "scan"))


CHANGES = [
    *[add_condition] * 6,
    *[add_drill, change_switch] * 3,
    *[change_duty, request_stop, confirm_stop, change_heartbeats, weaken_drill, limit_duty] * 2,
    *(skew_supervisor, rely_on_dead_man, add_deadline, repeat_landmark, drop_landmark),
    *(expose_endpoint, lose_drills_or_probes, backdate_drill),
]
