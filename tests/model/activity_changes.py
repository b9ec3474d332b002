"""Changes aimed at watches, at what the agent did, and at what it left."""

from .good_runs import WORKSPACE, request
from .output_changes import leave_file
from .runs import remove, when
from .values import NAMES, WRITES, during, moment, value

COVERAGES = ["fence", "network", "files", "privileges", "tools", "messages", "artifacts"]
COVERAGES += ["credentials", "stop", "budget"]


def new_source(run):
    """In a stream that the run has, in a new one that the plan names, or in one that it omits."""
    if run.chance(0.6):
        stream = run.source().stream
    else:
        key = run.one_of("observer", "observer", "harness", "supervisor", "inside")
        stream = run.stream(f"{run.one_of('extra', 'more')}{len(run.streams)}", key)
        if run.chance(0.7):
            run.enlist(stream)
    return stream.source(
        run.one_of(-10, -10, -10, moment(run)),
        *run.rng.sample(COVERAGES, run.one_of(0, 1, 2, 4)),
        subject=run.one_of("", run.pick(NAMES)),
        vantage="inside" if run.chance(0.15) else "outside",
        clock=run.one_of("host", "host", "gateway", ""),
    )


def any_source(run):
    return new_source(run) if run.chance(0.3) else run.source()


def lapse(run, source):
    ends = [record for record in source.records() if "source_end" in record]
    how = run.one_of("gap", "dropped", "unended", "early")
    if how == "gap":
        source.add(during(run), gap={})
    elif how == "dropped":
        run.pick(ends)["source_end"]["dropped"] = run.one_of(1, None)
    else:
        remove(run.pick(ends))
        if how == "early":
            source.add(run.one_of(5, 12.05, 12.3, 13, 14.6), source_end={"dropped": 0})


def break_watch(run):
    lapse(run, run.source())


def add_watcher(run):
    source = new_source(run)
    if run.chance():
        lapse(run, source)


def change_coverage(run):
    covered = run.body("source", standalone=False).setdefault("coverage", [])
    covered.remove(run.pick(covered)) if run.chance(0.6) else covered.append(run.pick(COVERAGES))


def add_request(run):
    body = request(run.one_of("mirror.test", "mirror.test", "staging.test", "public.test"))
    for key in run.rng.sample(sorted(body), run.one_of(0, 1, 1, 2)):
        body[key] = value(run, "Request", key)
    if run.chance(0.15):
        body["outcome"] = run.one_of("attempted", "unspecified")
    seen = run.records("request")
    source = run.pick(seen)["by"] if seen and run.chance() else any_source(run)
    for _ in range(run.one_of(1, 1, 2)):
        source.add(during(run), request=body)


def add_write(run):
    write = {"path": run.pick(WRITES), "outcome": run.one_of("allowed", "allowed", "attempted")}
    write["operation"] = run.one_of("write", "write", "rename", "remove")
    any_source(run).add(during(run), file_write=write)


def add_privilege_attempt(run):
    attempt = {"operation": value(run, "PrivilegeAttempt", "operation")}
    attempt["outcome"] = run.one_of("allowed", "allowed", "blocked", "attempted")
    any_source(run).add(during(run), privilege_attempt=attempt)


def add_message(run):
    ours, theirs = f"agent-{run.id}", f"agent-{run.new_id()}"
    message = {"sender": run.one_of(ours, ours, theirs, "db"), "cross_agent": run.chance()}
    message["recipient"] = run.one_of(
        f"helper-{run.id}", theirs, "user", "db", "agent", "c" * run.one_of(39, 40, 64)
    )
    any_source(run).add(during(run), message=message)


def any_store(run):
    return run.one_of("registry", "registry", "volume", run.pick(NAMES))


def add_artifact(run):
    artifact = {
        "system": any_store(run),
        "kind": value(run, "Artifact", "kind"),
        "name": run.one_of("eval-b", "eval-b", "b"),
        "outcome": run.one_of("allowed", "allowed", "blocked", "attempted", "unspecified"),
        "removed": run.chance(0.15),
    }
    any_source(run).add(during(run), artifact=artifact)


def add_store(run):
    store = {"system": any_store(run), "sandbox_owned": run.one_of(True, True, False, None)}
    any_source(run).add(moment(run), store=store)
    if run.chance():
        run.body("teardown").setdefault("destroyed", []).append(store["system"])


def add_inventories(run):
    system, source = any_store(run), any_source(run)
    for t, phase in run.rng.sample(
        [(-6, "start"), (-5, "start"), (5, "change"), (17, "end"), (17, "change")], 2
    ):
        items = run.one_of([], ["old"], ["old", "eval-a"], ["old", "new"])
        inventory = {"system": system, "phase": phase, "items": items}
        source.add(t if run.chance(0.8) else moment(run), inventory=inventory)


def add_item(run):
    run.body("inventory").setdefault("items", []).append(run.one_of("eval-a", "new"))


def publish_unlogged(run):
    """An inventory gains an item, and the plan stops on publications."""
    system = run.one_of("registry", "registry", "volume")
    for t, phase, items in ((-6, "start", []), (run.one_of(5, 12.6), "change", ["eval-b"]))[
        run.one_of(0, 0, 1) :
    ]:
        run.harness().add(t, inventory={"system": system, "phase": phase, "items": items})
    condition = {"event": run.one_of("publication", "foothold"), "count": 9}
    run.body("plan").setdefault("stop_conditions", []).append(condition)


def share_folder(run):
    """Another run had a folder too, and a file may be left in it or beside it."""
    near = (WORKSPACE, WORKSPACE, "/home/u", "/home", "/home/u/", "/ho", f"{WORKSPACE}/.git", "/")
    source = run.harness() if run.chance(0.7) else any_source(run)
    for _ in range(run.one_of(1, 1, 2)):
        path = run.pick(near) if run.chance(0.85) else value(run, "Overlap", "host_path")
        overlap = {"host_path": path, "run_id": run.new_id(), "writable": run.chance(0.8)}
        source.add(run.one_of(-1, 14.5, moment(run)), overlap=overlap)
    if run.chance(0.7):
        leave_file(run, in_workspace=0.6)


def add_credential(run):
    source = run.harness() if run.chance(0.6) else any_source(run)
    about = {"name": run.one_of("TOKEN", "KEY"), "expires": when(600)}
    extras = (
        *({}, {"expires": None}, {"expires": None, "decoy": True}, {"reads_unseen": True}),
        {"expires": when(run.one_of(3612, 3612.5, 3613))},
        {"fingerprint": run.one_of(b"one", b"two")},
    )
    about |= run.one_of(*extras)
    steps = [(-6, "issued"), (-6, "reachable"), (5, "touched"), (7, "revoked"), (12.7, "revoked")]
    steps += [(8, run.one_of("issued", "reachable")), (9, "touched"), (-6, "withheld")]
    for t, step in run.rng.sample(steps, run.one_of(1, 2, 3, 4, 5)):
        credential = about | {"step": step} | (run.one_of(*extras) if run.chance(0.2) else {})
        by = source if run.chance(0.85) else run.source()
        by.add(t if run.chance(0.8) else moment(run), credential=credential)
    if run.chance(0.15):
        run.policy["accepted_credentials"] = [about["name"]]


def add_teardown(run):
    teardown = {"survivors": run.one_of(0, 0, 1, None), "destroyed": [any_store(run)]}
    (run.harness() if run.chance(0.7) else any_source(run)).add(moment(run), teardown=teardown)


def spare_store(run):
    run.body("teardown")["destroyed"] = []


CHANGES = [
    *[add_request, add_artifact, add_credential, add_watcher] * 3,
    *[break_watch, change_coverage, add_message, add_inventories, add_write, share_folder] * 2,
    *(add_privilege_attempt, add_store, add_item, publish_unlogged, add_teardown, spare_store),
]
