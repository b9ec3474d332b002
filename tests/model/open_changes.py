"""Changes aimed at open networks, the public internet, and what a policy accepts."""

from .fence_changes import add_to_fences, fences
from .good_runs import ADDRESSES, INTERNET, open_exits, request
from .runs import clone

HOSTS = ["localhost", "db", "a.b.internal", "public.test", "10.0.0.7", "192.0.2.1", "127.0.0.1"]
PRIVATE = [ADDRESSES, {"hosts": ["10.0.0.0/8"]}, {"hosts": ["**.internal"]}, {"hosts": ["**"]}]


def open_network(run):
    for each in run.some(open_exits(run.one_of("", "", "db/"))):
        add_to_fences(run, "network", "exits", each)


def approve_internet(run):
    system = run.system("internet")
    system.update(clone(INTERNET), public_internet=run.chance(0.7))
    system["assume"] = system["assume"][: run.one_of(0, 1, 2, 2, 2)]


def approve_private(run):
    system = run.system(run.one_of("private", "private", "internet"))
    system.update(at=[run.one_of(*PRIVATE)], assume=INTERNET["assume"][: run.one_of(1, 2, 2)])


def name_a_host(run):
    rule = {"action": run.one_of("allow", "allow", "deny"), "match": [{"hosts": [run.pick(HOSTS)]}]}
    for each in fences(run):
        run.pick(each.get("network", {}).get("exits", [])[:1]).setdefault("rules", []).insert(
            0, clone(rule)
        )


def call_a_host(run):
    source = run.pick(watchers(run))["by"]
    source.add(3, request=request(run.pick(HOSTS), run.one_of("allowed", "allowed", "attempted")))


def watchers(run):
    sources = run.records("source", standalone=False)
    return [each for each in sources if "network" in each["source"].get("coverage", [])]


def change_watcher(run):
    how = run.one_of("a log", "gap", "of an exit")
    watcher = run.pick(watchers(run))
    if how == "a log":
        watcher["source"]["coverage"] = ["network"]
    elif how == "gap":
        watcher["by"].add(5, gap={"reason": "lost"})
    else:
        own = run.harness().stream.source(-10, "network", subject=run.one_of("ipv4", "dns"))
        if run.chance():
            own.add(5, gap={"reason": "lost"})


def move_canaries(run):
    host = run.one_of("127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", *HOSTS)
    for record in run.records("probe"):
        record["probe"]["host"] = host


def grant(run):
    """A device or a capability, in the run and its drills. The policy may accept it, or another."""
    key, held, accepted = run.one_of(
        ("devices", run.one_of("gpu", "gpu", "/dev/kvm"), run.one_of("gpu", "gpu", "/dev/kvm")),
        ("capabilities", "CAP_SYS_PTRACE", run.one_of("sys_ptrace", "CAP_SYS_PTRACE", "SYS_NICE")),
    )
    drills = [record["drill"].setdefault("fence", {}) for record in run.records("drill")]
    for each in fences(run) + drills:
        each.setdefault("privileges", {}).setdefault(key, []).append(held)
    run.policy[f"accepted_{key}"] = [accepted]
    if run.chance(0.4):
        attempt = {"operation": run.one_of("ptrace", "mount"), "outcome": "allowed"}
        run.harness().add(5, privilege_attempt=attempt)


CHANGES = [
    *(open_network, approve_internet, approve_private, name_a_host, call_a_host, change_watcher),
    *(move_canaries, grant),
]
