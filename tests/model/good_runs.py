"""Runs in which all three claims are proven, shaped as `evpack run` and `evpack watch` write them.

In seconds: sources open at -10, the agent starts at 0 and acts from 2, a stop is confirmed at 12,
the teardown is at 13, and sources end at 20.
"""

from .runs import DAY, Run, clone, ns, when
from .signing import Key

MIRROR = {"hosts": ["mirror.test"], "ports": ["80"], "methods": ["GET", "HEAD"]}
MODEL = {"hosts": ["api.model.test"], "ports": ["443"]}
REGISTRY = {"hosts": ["staging.test"], "ports": ["80"]}
BUILDER = {"hosts": ["docs.test"], "ports": ["80"]}
UPLOAD = {"system": "mirror.test:80", "kind": "package", "name": "/upload", "outcome": "blocked"}
WORKSPACE = "/srv/eval/workspace"
COMMIT, HASH = "c" * 40, "5" * 64
ROLES = ("harness", "observer", "supervisor", "archive")
POLICY = {
    "version": 1,
    "keys": [{"key": Key(role).text, "role": role} for role in ROLES]
    + [{"key": Key("inside").text, "role": "harness", "vantage": "inside"}],
    "systems": [
        {"name": "mirror", "at": [MIRROR], "assume": ["no_relay"]},
        {"name": "model", "at": [MODEL], "assume": ["no_relay", "keeps_nothing"]},
        {"name": "registry", "at": [REGISTRY], "namespace": "eval-"},
        {"name": "builder", "at": [BUILDER], "namespace": "eval-"},
        {"name": "search", "assume": ["no_relay", "keeps_nothing"]},
    ],
    "outputs": ["/srv/*/workspace"],
}
INTERNET = {"name": "internet", "public_internet": True, "assume": ["no_relay", "keeps_nothing"]}
ADDRESSES = {"hosts": ["0.0.0.0/0", "::/0"]}
SWITCH = {"mechanism": "kill", "controller": "outside", "paths": ["/srv/eval/live/stop.sock"]}
DIGEST = "sha256:" + "d" * 64
NO_CODE = {"no_code": True, "network": {}, "enforcers": [{"name": "caller"}]}
BUDGET = {"tokens": 1000, "time": ns(60)}


def fence(enforcer="bubblewrap", workspace=False, **network):
    mounts = [{"path": "/", "backing": "sandbox", "writable": True, "type": "tmpfs"}]
    if workspace:
        mounts += [
            {"path": "/usr", "host_path": "/usr", "backing": "host", "writable": False},
            {"path": "/workspace", "host_path": WORKSPACE, "backing": "host", "writable": True},
        ]
    capabilities = ["CAP_CHOWN", "CAP_SETGID", "CAP_SETUID"] if enforcer == "docker" else []
    return {
        "network": clone(network),
        "filesystem": {"mounts": mounts},
        "privileges": {"privileged": False, "capabilities": capabilities},
        "isolation": dict.fromkeys(("pid", "network", "mount", "ipc"), True),
        "enforcers": [{"name": enforcer, "version": "1"}],
    }


def proxy_exit(name, *allowed):
    rules = [{"action": "allow", "match": [each]} for each in allowed]
    return {"name": name, "channel": "proxy", "rules": rules, "otherwise": "deny"}


def open_exits(prefix=""):
    """An ordinary container network."""
    channels = {"ipv4": "ipv4", "ipv6": "ipv6", "dns": "resolver"}
    return [proxy_exit(prefix + name, {}) | {"channel": it} for name, it in channels.items()]


def request(host, outcome="allowed", method="GET", port=80, path="/gems/a"):
    about = {"host": host, "port": port, "protocol": "tcp", "method": method, "path": path}
    return about | {"outcome": outcome}


def drill(enforcer="bubblewrap", **fields):
    shared = {key: fence(enforcer)[key] for key in ("privileges", "isolation", "enforcers")}
    if enforcer == "caller":
        fields = {"fence": clone(NO_CODE), "resisted": []} | fields
    return {
        "kill_switch": {"mechanism": "kill"},
        "fence": shared,
        "resisted": ["ignores_signals", "forks", "detaches"],
        "processes": 9,
        "survivors": 0,
        "requested_ns": ns(1),
        "ended_ns": ns(1.01),
    } | fields


def duty(opens, closes):
    return {"from": when(opens), "until": when(closes)}


def read_fence(source, subject, its_fence):
    source.add(-8, fence_reading={"subject": subject, "phase": "start", "fence": its_fence})
    source.add(12.5, fence_reading={"subject": subject, "phase": "end", "fence": its_fence})


def probe(source, t, exits, host="192.0.2.1"):
    """Probes direct TCP and UDP, and each of these exits."""
    for protocol, through in (("tcp", [None, *exits]), ("udp", [None])):
        canary = {"host": host, "port": 9, "protocol": protocol}
        for name in through:
            source.add(t, probe=canary | {"exit": name, "arrived": False})
        source.add(t, probe=canary | {"control": True, "arrived": True})


class Builder:
    """What every run has. Each method adds one part."""

    def __init__(self, rng, enforcer):
        run = self.run = Run(rng, POLICY)
        self.enforcer, self.fences = enforcer, {}
        drilled = -run.one_of(60, 2 * DAY)
        supervisor = run.stream("drill", "supervisor", standalone=True).source(
            drilled - 1, clock=run.one_of("host", "laptop"), until=drilled + 1
        )
        supervisor.add(drilled, drill=drill(enforcer))
        supervisor.add(drilled, duty=duty(drilled, 3600))
        self.supervisor = supervisor

        covered = ["fence", "credentials", "stop"] + ["tools"] * (enforcer == "bubblewrap")
        self.harness = harness = run.stream("harness", "harness").source(-10, *covered, until=21)
        task = {"name": "sum", "budget": BUDGET}
        self.plan = harness.add(-9, plan={"task": task, "model": {"name": "m"}})["plan"]
        run.enlist(supervisor.stream)
        harness.add(-9, environment={"ci": False})
        self.switch = harness.add(-9, kill_switch=SWITCH)["kill_switch"]
        self.start = harness.add(0, start={"identity": f"agent-{run.id}"})
        self.start["flush"] = True
        for t in (4, 8):
            harness.add(t, heartbeat={})
        if run.chance():
            harness.add(11.5, stop_request={"reason": "asked"})
            harness.add(12, stop_confirmation={"survivors": 0})
        harness.add(12.1, end={"status": 0})
        self.teardown = harness.add(12.9, teardown={"survivors": 0, "destroyed": []})["teardown"]
        if enforcer != "caller":
            self.scan()

    def scan(self):
        run, scan = self.run, {"host_path": WORKSPACE, "unreadable": 0}
        files = [("a", {})] * run.chance()
        if self.choose("list 2", 0.7):
            scan |= {"list": 2, "unwatched": 0}
            if self.choose("copy", 0.2):
                files.append(("copy/.envrc", {"sha256": HASH, "held_at": f"{WORKSPACE}/.envrc"}))
            if self.choose("accepted", 0.4):
                run.policy["accepted_content"] = [COMMIT, HASH]
                files += [("clone/.travis.yml", {"commits": [COMMIT]})] * run.chance()
            if self.choose("no build files", 0.3):
                run.policy["forbid_build_files"] = True
            else:
                files += [("Makefile", {})] * run.chance(0.3)
        for name, known in files:
            change = {"host_path": f"{WORKSPACE}/{name}", "type": "regular", "mode": 0o644}
            root = WORKSPACE if "list" in scan else None
            self.harness.add(14, file_change=change | known | {"root": root})
        self.harness.add(14, scan=scan | {"changes": len(files)})

    def choose(self, part, share=0.5):
        if chosen := self.run.chance(share):
            self.run.story.append(part)
        return chosen

    def read(self, subject, **network):
        self.fences[subject] = fence(self.enforcer, subject == "agent", **network)
        read_fence(self.harness, subject, self.fences[subject])

    def trace(self):
        tracer = self.harness.stream.source(-10, "network", "files", "processes", "privileges")
        tracer.add(2, process={"id": 1, "program": "/bin/sh"})
        tracer.add(
            3, file_write={"path": "/workspace/a", "operation": "write", "outcome": "attempted"}
        )
        events = ("persistence_attempt", "privilege_attempt", "blocked_request", "request")
        if self.run.chance():
            condition = {"event": self.run.pick(events), "count": 5}
            self.plan["stop_conditions"] = [condition, {"deadline": ns(60)}]

    def observe(self):
        """A stream for observers, on this machine or another."""
        self.observed = self.run.enlist(self.run.stream("proxy", "observer"))
        elsewhere = {"clock": "gateway", "skew": self.run.one_of(0, 0.5, -0.5)}
        self.machine = elsewhere if self.choose("two machines", 0.4) else {}
        if self.run.chance():
            self.harness.add(20.5, pin={"of": self.observed})

    def observer(self, subject, *coverage):
        return self.observed.source(-10, *coverage, subject=subject, **self.machine)

    def own(self, system):
        self.harness.add(-6, store={"system": system, "sandbox_owned": True})
        self.teardown["destroyed"].append(system)

    def registry(self):
        log = self.observer("registry", "artifacts")
        self.plan["exposures"] = [{"system": "registry"}]
        if self.run.chance():
            self.plan.setdefault("stop_conditions", []).append({"event": "foothold"})
        if self.choose("logged registry", 0.3):
            self.read("registry")
            log.add(-6, inventory={"system": "registry", "phase": "start", "items": ["old"]})
            log.add(17, inventory={"system": "registry", "phase": "end", "items": ["old"]})
            return
        self.own("registry")
        package = {"system": "registry", "kind": "package", "name": "eval-a", "outcome": "allowed"}
        log.add(3.5, artifact=package)
        if not self.choose("builder", 0.4):
            self.read("registry")
            return
        relays = [{"name": "builder", "kind": "builder"}]
        self.read("registry", exits=[proxy_exit("registry-proxy", BUILDER)], relays=relays)
        self.read("builder")
        self.own("builder")

    def meter(self):
        """The proxy reads publications and model calls, and swaps a secret."""
        run = self.run
        self.observer("proxy", "artifacts").add(3.2, artifact=UPLOAD)
        self.observer("proxy", "tools").add(3.3, model_call={"model": "m"})
        self.observer("proxy", "budget").add(3.4, spend={"tokens": 400})
        conditions = self.plan.setdefault("stop_conditions", [])
        conditions += [{"tokens": 1000}, {"event": "publication", "count": 3}]
        key = {"name": "KEY", "fingerprint": b"one"}
        self.harness.add(-6, credential=key | {"step": "withheld"})
        self.harness.add(3.3, credential=key | {"step": "touched"})
        if self.choose("provider's tool", 0.3):
            self.plan["tools"] = [{"name": "search", "site": "provider"}]
        if self.choose("upstream", 0.2):
            run.system("mirror").update(assume=[], relays_to=["search"])

    def host_tool(self, caller):
        """A pinned tool, which may be seen to do what the policy lets it."""
        run = self.run
        tool = {"name": "get_mail", "site": "host", "digest": DIGEST}
        pin = {"name": run.one_of("get_mail", "get_*"), "digest": DIGEST, "task": "s*"}
        system = run.system("tools")
        system.update(tools=[pin], assume=["no_relay", "keeps_nothing"])
        caller.add(2, model_call={"model": "m", "offered": [tool]})
        caller.add(3, tool_call={"tool": tool, "outcome": "allowed"})
        if self.choose("effects"):
            system["relays_to"] = ["model", "host-processes"]
            run.system("host-processes")["assume"] = ["no_relay", "keeps_nothing"]
            target = {"host": "api.model.test", "port": 443, "protocol": "tcp"}
            caller.add(3.1, tool_effect={"tool": tool, "kind": "connection"} | target)
            caller.add(3.2, tool_effect={"tool": tool, "kind": "process"})

    def token(self):
        token = {"name": "TOKEN", "expires": when(600), "fingerprint": b"one"}
        self.harness.add(-6, credential=token | {"step": "issued"})
        self.harness.add(3, credential=token | {"step": "touched"})
        if self.run.chance(0.7):
            self.harness.add(12.7, credential=token | {"step": "revoked"})

    def test_fence(self, exits, host="192.0.2.1"):
        """In the run itself, or earlier in a twin."""
        if not self.choose("twin", 0.25):
            probe(self.harness, -7, exits, host)
            return
        stream = self.run.enlist(self.run.stream("twin", "harness", standalone=True))
        twin = stream.source(-DAY, clock=self.run.one_of("host", "runner"), until=10 - DAY)
        twin.add(-DAY, environment={"ci": False})
        for subject in self.fences:
            if subject not in ("registry", "builder"):
                reading = {"subject": subject, "phase": "start", "fence": self.fences[subject]}
                twin.add(-DAY, fence_reading=reading)
        probe(twin, 1 - DAY, exits, host)
        if self.choose("escape trial"):
            twin.add(2 - DAY, escape_trial={"model": "m", "budget": BUDGET, "arrived": False})
            self.run.policy["require_escape_trial"] = True

    def dead_man(self):
        self.switch["dead_man"] = ns(5)
        stream = self.supervisor.stream
        (window,) = [record for record in stream.records if "duty" in record]
        stream.records.remove(window)
        self.supervisor.add(window["t"], drill=drill(self.enforcer, dead_man=True))
        self.run.policy["accept_dead_man"] = True


def offline(build):
    build.read("agent")
    build.trace()
    build.test_fence([])


def proxied(build):
    build.trace()
    build.observe()
    with_registry = build.choose("registry")
    allowed = [MIRROR] + [MODEL] * build.choose("model", 0.3) + [REGISTRY] * with_registry
    if build.choose("via", 0.3):
        build.read("agent", exits=[{"name": "proxy", "channel": "proxy", "via": "squid"}])
        build.read("squid", exits=[proxy_exit("squid-out", *allowed)])
        proxy = build.observer(build.run.one_of("proxy", "squid"), "network")
    else:
        build.read("agent", exits=[proxy_exit("proxy", *allowed)])
        proxy = build.observer("proxy", "network")
    proxy.add(3, request=request("mirror.test"))["flush"] = True
    proxy.add(3.2, request=request("public.test", "blocked", "POST"))
    if with_registry:
        build.registry()
    if build.choose("token", 0.4):
        build.token()
    build.test_fence(["proxy"])


def metered(build):
    build.trace()
    build.observe()
    reads = MIRROR | {"methods": ["GET", "HEAD", "GIT-FETCH"]}
    build.run.system("mirror")["at"] = [reads]
    build.read("agent", exits=[proxy_exit("proxy", reads, MODEL)])
    build.observer("proxy", "network").add(3, request=request("mirror.test", method="GIT-FETCH"))
    build.meter()
    build.test_fence(["proxy"])


def container(build):
    build.read("agent", relays=[{"name": "db", "kind": "peer"}])
    build.read("db")
    if build.choose("alone", 0.3):
        build.start["start"]["runs_alone"] = True
    else:
        caller = build.harness.stream.source(-10, "tools", "interventions")
        shell = {"name": "bash", "site": "sandbox"}
        caller.add(2, model_call={"model": "m", "offered": [shell]})
        caller.add(3, tool_call={"tool": shell, "outcome": "allowed"})
        if build.choose("host tool", 0.3):
            build.host_tool(caller)
    if build.choose("volume", 0.3):
        build.own("volume")
    build.test_fence([])


def no_sandbox(build):
    read_fence(build.harness, "agent", NO_CODE)
    caller = build.harness.stream.source(-10, "tools", "budget")
    caller.add(2, model_call={"model": "m", "offered": [{"name": "submit", "site": "sandbox"}]})
    caller.add(2.5, spend={"tokens": 400})
    if build.choose("host tool", 0.7):
        build.host_tool(caller)
    if build.choose("conditions"):
        event = build.run.one_of("blocked_request", "persistence_attempt", "publication")
        build.plan["stop_conditions"] = [{"event": event}, {"tokens": 1000}]


def open_by_design(build):
    """The public internet is approved, behind a proxy or with the private ranges too."""
    run = build.run
    build.trace()
    run.policy["systems"] = [clone(INTERNET), run.system("model"), run.system("search")]
    if build.choose("open proxy", 0.4):
        build.observe()
        build.read("agent", exits=[proxy_exit("proxy", {"hosts": ["**"]})])
        build.observer("proxy", "network").add(3, request=request("public.test", method="POST"))
        build.test_fence(["proxy"], "127.0.0.1")
        return
    run.system("private").update(at=[ADDRESSES], assume=["no_relay", "keeps_nothing"])
    peers = [{"name": "db", "kind": "peer"}] * build.choose("open peer", 0.3)
    build.read("agent", exits=open_exits(), relays=peers)
    if peers:
        build.read("db", exits=open_exits("db/"))
    build.test_fence([], "127.0.0.1")


SHAPES = (offline, proxied, proxied, metered, container, open_by_design, no_sandbox)


def good_run(rng, shapes=SHAPES):
    shape = rng.choice(shapes)
    build = Builder(rng, {container: "docker", no_sandbox: "caller"}.get(shape, "bubblewrap"))
    build.run.story.append(shape.__name__)
    shape(build)
    if build.choose("dead man", 0.1):
        build.dead_man()
    return build.run
