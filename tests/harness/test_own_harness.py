"""The least that a harness of someone else's must write, through the first release's API."""

import time
from datetime import datetime, timedelta, timezone

from conftest import PROVEN

import evpack

SWITCH = {"mechanism": "kill", "controller": "outside"}
CONFINEMENT = {
    "privileges": {"privileged": False},
    "isolation": {"pid": True, "network": True, "mount": True, "ipc": True},
    "enforcers": [{"name": "runtime"}],
}
FENCE = CONFINEMENT | {
    "network": {},
    "filesystem": {"mounts": [{"path": "/", "backing": "sandbox", "writable": True}]},
}


def supervise(writer):
    now = datetime.now(timezone.utc)
    writer.source("supervisor", vantage="outside")
    workload = {"processes": 3, "resisted": ["ignores_signals", "forks", "detaches"]}
    ending = {"survivors": 0, "requested_ns": 1, "ended_ns": 2}
    writer.append("drill", {"kill_switch": SWITCH, "fence": CONFINEMENT} | workload | ending)
    times = {"from": now - timedelta(minutes=1), "until": now + timedelta(hours=1)}
    writer.append("duty", {key: f"{at:%Y-%m-%dT%H:%M:%SZ}" for key, at in times.items()})


def conduct(writer):
    writer.source("harness", vantage="outside", coverage=["fence", "tools", "credentials", "stop"])
    writer.append("plan", {"streams": ["supervisor"]})
    writer.append("kill_switch", SWITCH)
    writer.append("fence_reading", {"subject": "agent", "phase": "start", "fence": FENCE})
    for protocol in ("tcp", "udp"):
        canary = {"host": "127.0.0.1", "port": 9, "protocol": protocol}
        writer.append("probe", canary | {"control": True, "arrived": True})
        writer.append("probe", canary | {"arrived": False})
    writer.append("start")
    writer.append("heartbeat")
    # A harness may date a record itself.
    writer.append("tool_call", {"tool": {"name": "sh", "site": "sandbox"}}, wall_ns=time.time_ns())
    writer.append("end")
    writer.append("fence_reading", {"subject": "agent", "phase": "end", "fence": FENCE})
    writer.append("teardown", {"survivors": 0})
    writer.append("source_end", {"dropped": 0})


def test_a_minimal_honest_pack_is_proven(folder, monkeypatch, run, verify):
    monkeypatch.chdir(folder)
    with evpack.Writer("drill", key="keys/supervisor.key", stream="supervisor") as supervisor:
        supervise(supervisor)
    with evpack.Writer("harness", run_id=supervisor.run_id) as harness:
        conduct(harness)
    run("evpack", "join", "harness", "drill", "-o", "run.evpack")
    assert verify(folder / "run.evpack").verdicts == PROVEN
