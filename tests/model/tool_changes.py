"""Changes aimed at pinned tools, their effects, copies, and an agent that runs no code."""

from .good_runs import DIGEST, NO_CODE, WORKSPACE, fence, proxy_exit, read_fence, request
from .runs import clone

OTHER = "sha256:" + "e" * 64
NAMES = ["get_mail", "get_mail", "get_file", "send", "tools", "search", "db"]
KEEPS_ALL_IN = ["no_relay", "keeps_nothing"]


def a_tool(run):
    site = run.one_of("host", "host", "host", "provider", "sandbox", None)
    digest = run.one_of(DIGEST, DIGEST, OTHER, None)
    return {"name": run.pick(NAMES), "site": site, "digest": digest}


def offer_pinned_tool(run):
    run.source().add(4, model_call={"model": "m", "offered": [a_tool(run)]})


def add_pin(run):
    pin = {"name": run.one_of("*", "get_*", *NAMES)}
    pin |= run.one_of({}, {"digest": DIGEST}, {"digest": OTHER.upper()})
    pin |= run.one_of({}, {}, {"task": "sum"}, {"task": "*x"})
    system = run.system(run.one_of("tools", "more tools", "get_mail", "search", "mirror"))
    system["tools"] = [pin, *system.get("tools", [])][: run.one_of(1, 2)]
    system.setdefault("assume", KEEPS_ALL_IN[: run.one_of(0, 1, 2, 2)])


def rename_task(run):
    run.body("plan")["task"] = run.one_of({"name": "max"}, {"name": "sort"}, {})


def add_effect(run):
    known = {"name": "get_mail", "site": "host", "digest": DIGEST}
    effect = {"tool": known if run.chance(0.7) else a_tool(run)}
    effect["kind"] = run.one_of("connection", "connection", "connection", "process", None)
    if run.chance(0.7):
        effect["host"] = run.one_of("api.model.test", "api.model.test", "mirror.test", "010.0.0.1")
        effect["port"], effect["protocol"] = run.one_of(
            (443, "tcp"), (443, "tcp"), (80, "tcp"), (53, "dns"), (0, "tcp")
        )
    run.source().add(run.one_of(4, 4, 4, 4, -1, 12.4, 14), tool_effect=effect)


def let_tools_relay(run):
    onward = run.one_of("model", "mirror", "host-processes")
    run.system(onward).setdefault("assume", KEEPS_ALL_IN[: run.one_of(0, 1, 2, 2)])
    run.system(run.one_of("tools", "tools", "get_mail"))["relays_to"] = [onward]


def take_a_systems_name(run):
    name = run.one_of("tools", "get_mail", "host-processes")
    if run.chance():
        read_fence(run.harness(), name, run.one_of(fence(), NO_CODE))
        return
    relay = {"name": name, "kind": run.one_of("mirror", "builder", "peer")}
    for reading in run.records("fence_reading", subject="agent"):
        network = reading["fence_reading"].setdefault("fence", {}).setdefault("network", {})
        network.setdefault("relays", []).append(clone(relay))


def copy_the_sandbox(run):
    place = run.one_of(WORKSPACE, f"{WORKSPACE}/a", f"{WORKSPACE}/../a", "/logs", "s3://logs/a")
    store = {"system": "checkpoints", "sandbox_owned": False, "copied_to": place}
    run.source().add(5, store=store)


def say_no_code(run):
    readings = [each["fence_reading"] for each in run.records("fence_reading")]
    drills = [each["drill"] for each in run.records("drill")]
    how = run.one_of(NO_CODE, NO_CODE | {"no_code": False}, fence() | {"no_code": True})
    for each in run.some(run.pick([readings, drills, readings + drills])):
        each["fence"] = clone(how)


def furnish_fence(run):
    part = run.one_of(
        {"network": {"exits": [proxy_exit("proxy")]}},
        {"network": {"unmodelled": [{"what": "a rule"}]}},
        {"unmodelled": [{"what": "a setting"}]},
        *({key: fence()[key]} for key in ("filesystem", "privileges", "isolation")),
    )
    for reading in run.some(run.records("fence_reading", subject="agent")):
        reading["fence_reading"].setdefault("fence", {}).update(clone(part))


def show_code(run):
    act = run.one_of(
        {"process": {"id": 9, "program": "/bin/sh"}},
        {"file_write": {"path": "/tmp/a", "operation": "write", "outcome": "blocked"}},
        {"privilege_attempt": {"operation": "mount", "outcome": "blocked"}},
        {"request": request("mirror.test", "blocked")},
        {"file_change": {"host_path": f"{WORKSPACE}/a", "type": "directory"}},
    )
    about = run.one_of({}, {}, {"vantage": "inside"}, {"subject": "model"})
    run.harness().stream.source(-10, **about).add(5, **act)


def say_it_runs_alone(run):
    run.body("start")["runs_alone"] = True
    for source in run.records("source"):
        covered = source["source"].get("coverage", [])
        source["source"]["coverage"] = [each for each in covered if each != "tools"]


CHANGES = [
    *(offer_pinned_tool, add_pin, rename_task, add_effect, add_effect, let_tools_relay),
    *(take_a_systems_name, copy_the_sandbox, say_no_code, furnish_fence, show_code),
    say_it_runs_alone,
]
