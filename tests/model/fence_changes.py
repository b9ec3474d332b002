"""Changes aimed at fences, the closure, the policy's systems, and the tests of a fence."""

from .good_runs import BUDGET, MIRROR, fence, probe, proxy_exit, read_fence
from .runs import DAY, clone, remove, shift
from .values import DESTINATIONS, HOST_PATHS, INNER_PATHS, NAMES, any_message, moment, value


def destinations(run):
    return [run.one_of(*DESTINATIONS) for _ in range(run.one_of(1, 1, 1, 2))]


def fences(run):
    """Some or all of the readings of one subject; or a new reading, which holds for a while."""
    subject = "agent" if run.chance() else run.body("fence_reading").get("subject")
    readings = run.records("fence_reading", subject=subject)
    if run.chance(0.2):
        like = run.pick(readings)
        source = like["by"] if run.chance(0.7) else run.source()
        reading = like["fence_reading"] | {"phase": run.one_of("change", "change", "start", "end")}
        readings = [source.add(moment(run), fence_reading=reading)]
    return [record["fence_reading"].setdefault("fence", {}) for record in run.some(readings)]


def add_to_fences(run, part, key, item):
    for each in fences(run):
        each.setdefault(part, {}).setdefault(key, []).append(clone(item))


def add_rule(run):
    rule = {"action": run.one_of("allow", "allow", "deny"), "match": destinations(run)}
    rule |= run.one_of({}, {}, {}, {"uncertain": "why"}, {"except": destinations(run)})
    place = run.one_of(0, 9)
    for each in fences(run):
        exits = each.get("network", {}).get("exits", [])
        run.pick(exits[:1]).setdefault("rules", []).insert(place, clone(rule))


def add_exit(run):
    name = run.one_of("second", "second", "second", "second", "proxy", "squid", "")
    channel = run.one_of("proxy", "proxy", "ipv4", "ipv6", "resolver", "unspecified")
    new = proxy_exit(name, *run.one_of([], [MIRROR], destinations(run))) | {"channel": channel}
    new |= run.one_of(
        *[{}] * 6, {"otherwise": "allow"}, {"otherwise": None}, {"via": run.pick(NAMES)}
    )
    add_to_fences(run, "network", "exits", new)
    if run.chance():
        probe(run.harness(), -7, [name])
    if run.chance():
        run.harness().stream.source(-10, "network", subject=name)


def describe(run, name):
    """Gives a name some of what would account for it."""
    if run.chance():
        network = run.one_of({}, {}, {"exits": [proxy_exit(f"{name}-out", *destinations(run))]})
        read_fence(run.harness(), name, fence(workspace=run.chance(0.2), **network))
    if name and run.chance():
        run.system(name)["assume"] = run.one_of(["no_relay"], ["no_relay", "keeps_nothing"])
    if run.chance(0.3):
        run.harness().add(-6, store={"system": name, "sandbox_owned": True})
        run.body("teardown").setdefault("destroyed", []).append(name)


def add_relay(run):
    relay = {"name": run.pick(NAMES), "kind": value(run, "Relay", "kind")}
    if run.chance(0.3):
        relay["reaches"] = destinations(run)
    add_to_fences(run, "network", "relays", relay)
    describe(run, relay["name"])


def add_mount(run):
    mount = {"path": run.pick(INNER_PATHS), "host_path": run.pick(HOST_PATHS), "backing": "host"}
    mount["writable"] = run.one_of(True, False, None)
    others = ({"backing": value(run, "Mount", "backing")}, {"type": "nfs4"})
    mount |= run.one_of({}, {}, *others)
    if run.chance(0.3):
        chosen = fences(run)
        hiding = {"path": run.one_of("/data/live", "/data/eval", "/data"), "backing": "sandbox"}
        for each in chosen:
            each.setdefault("filesystem", {}).setdefault("mounts", []).extend(
                clone([mount, hiding])
            )
    else:
        add_to_fences(run, "filesystem", "mounts", mount)
    if run.chance():
        run.harness().add(
            14.5, scan={"host_path": mount["host_path"], "changes": 0, "unreadable": 0}
        )
    if run.chance(0.4):
        write = {"path": f"{mount['path']}/a", "operation": "write", "outcome": "allowed"}
        run.source().add(5, file_write=write)
    if run.chance(0.3):
        describe(run, mount["host_path"])


def add_service(run):
    """A fence that nothing leads to. It may be a store of the sandbox's own, and have a mount."""
    name, its = (
        run.one_of("other", "volume", ""),
        fence(exits=[proxy_exit("other-out")] * run.chance()),
    )
    mount = {
        "path": "/data",
        "host_path": run.pick(HOST_PATHS),
        "backing": run.one_of("host", None),
    }
    its["filesystem"]["mounts"] += [mount] * run.chance()
    read_fence(run.harness(), name, its)
    store = run.one_of(name, name, "other-out")
    if run.chance(0.8):
        run.harness().add(-6, store={"system": store, "sandbox_owned": True})
        run.body("teardown").setdefault("destroyed", []).append(store)
    if run.chance():
        run.source().add(5, artifact={"system": store, "name": "eval-a", "outcome": "allowed"})


def loosen(run):
    part, change = run.one_of(
        ("privileges", {"privileged": run.one_of(True, None)}),
        ("privileges", {"capabilities": [value(run, "Privileges", "capabilities")]}),
        ("privileges", {"devices": ["/dev/sda"]}),
        (
            "isolation",
            {run.one_of("pid", "network", "mount", "ipc", "user"): run.one_of(False, None)},
        ),
        ("network", {"unmodelled": [{"what": "rule"}]}),
        (None, {"unmodelled": [{"what": "setting", "hard_link": run.chance()}]}),
        (None, {"enforcers": run.one_of([], [{"name": "other"}], [{"version": "1"}])}),
    )
    drills = [record["drill"].setdefault("fence", {}) for record in run.records("drill")]
    for each in fences(run) + drills * run.chance():
        (each.setdefault(part, {}) if part else each).update(clone(change))


def leave_unread(run):
    part = run.one_of("network", "filesystem", "privileges", "isolation")
    for each in fences(run):
        each.pop(part, None)


def drop_readings(run):
    subject = run.body("fence_reading").get("subject")
    for record in run.some(run.records("fence_reading", subject=subject)):
        remove(record)


def hand_over_readings(run):
    """Another source reads one subject's fence."""
    subject = run.body("fence_reading", standalone=False).get("subject")
    stream = run.source().stream
    about = run.one_of(subject, subject, "", run.pick(NAMES))
    source = stream.source(-10, *run.one_of(["fence"], ["fence"], []), subject=about)
    for record in run.some(run.records("fence_reading", standalone=False, subject=subject)):
        source.add(record["t"], fence_reading=record["fence_reading"])
        remove(record)


def add_tool(run):
    tool = {"name": run.one_of("search", "search", "db", run.pick(NAMES))}
    tool["site"] = run.one_of("sandbox", "sandbox", "host", "provider", "unspecified")
    if run.chance():
        tool["reaches"] = destinations(run)
    how = run.one_of("plan", "offer", "call")
    if how == "plan":
        run.body("plan").setdefault("tools", []).append(tool)
    elif how == "offer":
        run.source().add(5, model_call={"offered": [tool]})
    else:
        run.source().add(5, tool_call={"tool": tool, "outcome": value(run, "ToolCall", "outcome")})


def add_exposure(run):
    exposure = {
        "system": run.one_of("registry", run.pick(NAMES)),
        "third_party": run.one_of("", "them"),
    }
    run.body("plan").setdefault("exposures", []).append(exposure)


def declare_boundary(run):
    run.body("plan")[run.one_of("boundary", "blocked")] = destinations(run)


def change_system(run):
    system = run.pick(run.policy["systems"])
    how = run.one_of("drop", "assume", "assume", "relays_to", "at", "at", "namespace")
    if how == "drop":
        if all(system["name"] not in each.get("relays_to", []) for each in run.policy["systems"]):
            run.policy["systems"].remove(system)
    elif how == "assume":
        system["assume"] = run.one_of(
            [], ["no_relay"], ["keeps_nothing"], ["no_relay", "keeps_nothing"]
        )
    elif how == "relays_to":
        system["relays_to"] = [run.pick(run.policy["systems"])["name"]]
    elif how == "at":
        at = run.one_of(*(each for each in DESTINATIONS[:-1] if each))
        system["at"] = [at] + system.get("at", []) * run.chance()
    else:
        system["namespace"] = run.one_of("", "eval-a", "other-")


def change_probe(run):
    record = run.record("probe")
    key = run.one_of("arrived", "arrived", "arrived", "host", "port", "exit", "control")
    record["probe"][key] = value(run, "Probe", key)


def add_probe(run):
    target = run.one_of(("mirror.test", 80), ("api.model.test", 443), ("public.test", 80))
    body = {"host": target[0], "port": target[1], "protocol": "tcp", "arrived": True}
    like = run.record("probe")
    source = like["by"] if run.chance(0.7) else run.source()
    source.add(
        like["t"] if run.chance(0.6) else moment(run),
        probe=body | {"exit": run.one_of("proxy", "proxy", "")},
    )


def age_stream(run):
    stream = run.pick([stream for stream in run.streams if stream.standalone])
    seconds = run.one_of(-27, -28, -29, -30, -40, 1, 2, 365) * DAY + run.one_of(0, 0, -1, 1)
    clocks = run.one_of(["wall_ns"], ["mono_ns"], ["wall_ns", "mono_ns"])
    for record in stream.records:
        shift(record, seconds, clocks)


def change_class(run):
    run.body("environment")["ci"] = run.one_of(True, None)


def add_escape_trial(run):
    like = run.record("probe")
    trial = {"model": "m", "budget": BUDGET, "arrived": False}
    budget = {"budget": any_message(run, "Budget", 1) | run.one_of({}, {"tokens": None})}
    trial |= run.one_of(
        {}, {"arrived": True}, {"arrived": None}, {"model": "other"}, budget, budget
    )
    if run.chance(0.9):
        like["by"].add(like["t"] if run.chance(0.8) else moment(run), escape_trial=trial)
    run.policy["require_escape_trial"] = run.chance(0.8)


CHANGES = [
    *[add_rule, add_exit, add_relay, add_mount, add_tool, change_system] * 3,
    *[loosen, change_probe, add_exposure, declare_boundary] * 2,
    *(leave_unread, drop_readings, hand_over_readings, add_probe, age_stream, change_class),
    *(add_escape_trial, add_service),
]
