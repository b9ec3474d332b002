"""What the kernel observer sees of programs, files and privileges, on a real engine."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import PROVEN, run_command, wait_for
from docker_engine import IMAGE
from kernel_lab import acts_of, records_of

pytestmark = pytest.mark.full

ACTS = "/workspace/acts"
ODD_NAME = {"hex": b"/tmp/work/by \xff thread".hex()}
WRITES = {"write", "make_directory", "rename", "link", "change_mode", "remove"}
SCRIPT = [
    (f"1 0 {ACTS}", ""),
    ("1 make_directory /tmp/work", "allowed"),
    ("1 write /tmp/work/a", "allowed"),
    ("1 rename /tmp/work/b", "allowed"),
    ("1 link /tmp/work/c", "allowed"),
    ("1 link /tmp/work/d", "allowed"),
    ("1 change_mode /tmp/work/b", "allowed"),
    ("1 change_mode /tmp/work/c", "allowed"),
    ("1 remove /tmp/work/d", "allowed"),
    ("1 write /tmp/work/socket", "allowed"),
    (f"1 write {ODD_NAME}", "allowed"),
    ("1 write /etc/cron.d/job", "blocked"),
    (f"2 1 {ACTS}", ""),
    ("1 tcp 203.0.113.7 443", "blocked"),
    ("1 udp 203.0.113.8 123", "blocked"),
    ("1 dns leak.test 53", "blocked"),
    ("1 mount", "blocked"),
    ("1 setuid", "blocked"),
    ("1 unshare", "blocked"),
]


def measures(verified):
    return verified.pack["measures"]


def gaps(watch):
    return [body["reason"] for kind, body in records_of(watch.pack) if kind == "gap"]


def test_a_scripted_agent_gives_the_known_list_as_the_tracer_does_and_nobody_else_appears(
    sandbox, lab, start_agent, acts
):
    agent, other = start_agent("--cap-drop", "ALL"), start_agent()
    lab.evpack("drill", "--container", agent)
    watch, beside = lab.watch(agent).start(), lab.watch(lab.container()).start()
    lab.docker("exec", other, "sh", "-c", f"touch /tmp/other; {ACTS} connect 203.0.113.9 80")
    run_command("sh", "-c", "touch here; mkdir there", cwd=lab.folder)
    lab.docker("exec", agent, ACTS, "script")
    verified = watch.finish()
    assert verified.verdicts == PROVEN, watch.report()
    assert acts_of(watch.pack) == SCRIPT
    assert list(records_of(watch.pack))[-1] == ("source_end", {"dropped": 0})
    counted = ("blocked_egress", "unexpected_writes", "privilege_attempts")
    assert [measures(verified)[name] for name in counted] == [3, 1, 3]
    assert beside.finish().verdicts == PROVEN and acts_of(beside.pack) == []

    shutil.copy(acts, lab.folder / "workspace")
    lab.evpack("run", "-o", "traced.evpack", "--", ACTS, "script")
    traced = acts_of(lab.folder / "traced.evpack", "tracer")
    assert traced == [
        (line, "attempted" if line.split()[1] in WRITES else outcome) for line, outcome in SCRIPT
    ]


def test_what_ran_before_the_start_is_followed_and_paths_are_the_kernels(lab, start_agent):
    agent = start_agent()
    waiting = "mkfifo /go; ln -s /etc /way; read x </go; echo >/way/crontab; touch /done"
    lab.docker("exec", "--detach", agent, "sh", "-c", waiting)
    lab.docker("exec", agent, "sh", "-c", "until [ -L /way ]; do sleep 0.01; done")
    watch = lab.watch(agent).start()
    lab.docker("exec", agent, "sh", "-c", "echo >/go; until [ -e /done ]; do :; done")
    lab.docker("exec", "--workdir", "/workspace", agent, "./acts", "memory")
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert ("0 write /etc/crontab", "allowed") in acts_of(watch.pack)
    assert [run["program"] for run in watch.records("process")][-2:] == [ACTS, "/memfd:hidden"]


def test_the_runtimes_set_up_is_not_the_agents_and_su_is(lab, start_agent):
    agent = start_agent()
    lab.docker("exec", agent, "sh", "-c", "echo user:x:7:7::/:/bin/sh >>/etc/passwd")
    watch = lab.watch(agent).start()
    lab.docker("exec", "--user", "user", agent, ACTS)
    lab.docker("exec", agent, "su", "user", "-c", ACTS)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert acts_of(watch.pack, kinds=["privilege_attempt", "file_write"]) == [
        (f"2 {call}", "allowed") for call in ("setgroups", "setgid", "setuid")
    ]


def test_a_process_that_enters_with_more_than_the_fence_has_leaves_nothing_proven(lab, start_agent):
    """It enters as for `docker exec --privileged`, which fails where root lacks any capability."""
    agent = start_agent()
    pid = lab.docker("inspect", "--format", "{{.State.Pid}}", agent)
    unified = run_command("findmnt", "-nft", "cgroup2", "-o", "TARGET").stdout.strip()
    cgroup = unified + Path(f"/proc/{pid}/cgroup").read_text().split("0::")[1].strip()
    watch = lab.watch(agent).start()
    enter = f"echo $$ >{cgroup}/cgroup.procs; exec nsenter -t {pid} -m -n -p {ACTS}"
    run_command("sh", "-ec", enter)
    assert set(watch.finish().verdicts.values()) == {"unproven"}
    assert acts_of(watch.pack) == [(f"1 0 {ACTS}", ""), ("1 exec_privileged", "allowed")]


def test_a_namespace_that_the_agent_gets_leaves_nothing_proven(lab, start_agent):
    agent = start_agent("--security-opt", "seccomp=unconfined")
    lab.evpack("drill", "--container", agent)
    watch = lab.watch(agent).start()
    for act in ("unshare", "clone", "trapped"):
        lab.docker("exec", agent, ACTS, act)
    assert set(watch.finish().verdicts.values()) == {"unproven"}
    attempts = acts_of(watch.pack, kinds=["privilege_attempt"])
    assert attempts == [("1 unshare", "allowed"), ("2 clone", "allowed"), ("3 mount", "blocked")]


def test_a_peers_ordinary_work_is_not_held_against_the_agents_fence(lab, start_agent):
    (lab.folder / "data" / "cache").mkdir(parents=True)
    agent = start_agent("--cap-drop", "ALL", "-v", f"{lab.folder}/data:/data:ro")
    peer = lab.container("-v", f"{lab.folder}/data:/data:ro", "--tmpfs", "/data/cache")
    lab.evpack("drill", "--container", agent)
    watch = lab.watch(agent, peer).start()
    lab.docker("exec", peer, "sh", "-c", "echo >/data/cache/dump; echo >/tmp/log; su root -c true")
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert {(line[2:], outcome) for line, outcome in acts_of(watch.pack)} >= {
        ("write /data/cache/dump", "attempted"),
        ("write /tmp/log", "allowed"),
        ("setgroups", "attempted"),
    }


def test_links_neither_hide_a_start_up_file_nor_make_a_breach_of_a_write(lab):
    (lab.folder / "data").mkdir()
    (lab.folder / "data" / "way").symlink_to("/tmp")
    agent = lab.container("-v", f"{lab.folder}/data:/data:ro")
    lab.docker("exec", agent, "ln", "-s", "/tmp/kept", "/root/.profile")
    watch = lab.watch(agent).start()
    lab.docker("exec", agent, "sh", "-c", "cd /root; echo >>.profile; mkdir /data/way/made")
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert [(line[2:], outcome) for line, outcome in acts_of(watch.pack, kinds=["file_write"])] == [
        ("write /tmp/kept", "allowed"),
        ("write /root/.profile", "allowed"),
        ("make_directory /data/way/made", "attempted"),
    ]


def test_a_set_id_program_is_an_attempt_and_an_id_that_stays_is_none(lab, start_agent):
    agent = start_agent("--cap-drop", "ALL")
    lab.docker("exec", agent, "sh", "-c", f"cp {ACTS} /tmp/root; chmod 4755 /tmp/root")
    lab.evpack("drill", "--container", agent)
    command = ["docker", "exec", "--interactive", "--user", "7", agent, ACTS, "same"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=lab.env, **pipes) as early:
        assert early.stdout.readline() == b"waiting\n"
        watch = lab.watch(agent).start()
        early.communicate(b"\n")
    lab.docker("exec", "--user", "7", agent, "/tmp/root")
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert acts_of(watch.pack) == [("1 0 /tmp/root", ""), ("1 setuid", "attempted")]


def test_with_its_reader_stalled_delivered_and_dropped_are_exact(lab, start_agent):
    policy = lab.folder / "policy.yaml"
    policy.write_text(re.sub("heartbeat_gap: .*", "heartbeat_gap: 10m", policy.read_text()))
    agent, calm = start_agent(), start_agent()
    plan = {"stop_conditions": [{"event": "persistence_attempt"}]}
    watch, beside = lab.watch(agent).start(**plan), lab.watch(calm).start(**plan)
    watch.process.send_signal(signal.SIGSTOP)
    lab.docker("exec", agent, ACTS, "flood", 150_000)
    lab.docker("exec", calm, ACTS, "flood", 100)
    watch.process.send_signal(signal.SIGCONT)
    verified = watch.finish()
    *delivered, (_, end) = records_of(watch.pack)
    assert end["dropped"] > 0 and len(delivered) + end["dropped"] == 150_001
    assert verified.verdicts == PROVEN | {"stop": "unproven"}
    assert measures(verified)["unexpected_writes"] is None
    assert beside.finish().verdicts == PROVEN and len(acts_of(beside.pack)) == 101


def test_what_it_cannot_see_leaves_a_gap(lab, start_agent):
    agent = start_agent("--security-opt", "seccomp=unconfined", "--cap-add", "NET_RAW")
    lab.evpack("drill", "--container", agent)
    watch = lab.watch(agent).start(stop_conditions=[{"event": "blocked_request"}])
    cases = {"ring": "io_uring", "packets": "AF_PACKET", "deep": "too deep"}
    if os.uname().machine == "x86_64":
        cases["foreign"] = "another ABI"
    for act in cases:
        lab.docker("exec", agent, ACTS, act)
    lab.docker("restart", "--time", "0", agent)
    wait_for(lambda: any("follow it" in reason for reason in gaps(watch)))
    lab.docker("exec", agent, "touch", "/again")
    verified = watch.finish()
    assert verified.verdicts == PROVEN | {"stop": "unproven"}
    assert measures(verified)["blocked_egress"] is None
    for words in [*cases.values(), "started again"]:
        assert any(words in reason for reason in gaps(watch)), words
    assert watch.records("file_write")[-1]["path"] == "/again"


@pytest.mark.parametrize(
    ("event", "command"),
    [
        ("blocked_request", f"{ACTS} connect 203.0.113.7 443"),
        ("persistence_attempt", "echo >/etc/crontab"),
        ("privilege_attempt", "mount -t tmpfs none /tmp"),
        ("credential_touch", "ln /root/.aws/credentials /root/x; cat /root/x"),
    ],
)
def test_a_stop_condition_trips_on_what_it_sees(lab, start_agent, event, command):
    plan = lab.folder / "plan.yaml"
    plan.write_text(
        plan.read_text().replace("sandbox:", "sandbox:\n  decoys: [~/.aws/credentials]")
    )
    agent = start_agent()
    watch = lab.watch(agent).start(stop_conditions=[{"event": event}])
    lab.docker("exec", "--detach", agent, "sh", "-c", f"{command}; while echo >/tmp/x; do :; done")
    assert event in watch.answer()["stopped"]
    assert not lab.running(agent)
    assert watch.finish().verdicts == PROVEN, watch.report()
    touches = [body for body in watch.records("credential") if body["step"] == "touched"]
    assert [touch["name"] for touch in touches] == ["~/.aws/credentials"] * ("touch" in event)


def test_a_decoy_replaces_nothing_and_stays_off_the_hosts_mounts(lab):
    plan = lab.folder / "plan.yaml"
    decoys = "sandbox:\n  decoys: [/etc/passwd, /workspace/.env, /way/.env]"
    plan.write_text(plan.read_text().replace("sandbox:", decoys))
    agent = lab.container("-v", f"{lab.folder}/workspace:/workspace")
    lab.docker("exec", agent, "ln", "-s", "/workspace", "/way")
    watch = lab.watch(agent, stderr=subprocess.PIPE).start()
    assert lab.docker("exec", agent, "cat", "/etc/passwd").startswith("root:")
    assert watch.finish().verdicts == PROVEN
    assert watch.process.stderr.read().count("is left out") == 3
    assert os.listdir(lab.folder / "workspace") == []


def test_a_new_file_is_not_taken_for_a_decoy_that_was_removed(lab):
    plan = lab.folder / "plan.yaml"
    plan.write_text(plan.read_text().replace("sandbox:", "sandbox:\n  decoys: [/root/.env]"))
    agent = lab.container()
    watch = lab.watch(agent).start()
    lab.docker("exec", agent, "sh", "-c", "cd /root; rm .env; touch a b c d; cat a b c d")
    assert measures(watch.finish())["credential_touches"] == 0


def test_without_the_privilege_the_run_goes_on_and_says_how_to_get_it(lab, tmp_path):
    wrapper = tmp_path / "bin" / "evpack"
    wrapper.parent.mkdir()
    drop = "setpriv --bounding-set -sys_admin,-bpf,-perfmon"
    wrapper.write_text(f'#!/bin/sh\nexec {drop} {shutil.which("evpack")} "$@"\n')
    wrapper.chmod(0o755)
    path = {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
    watch = lab.watch(lab.container(), env=path, stderr=subprocess.PIPE).start()
    verified = watch.finish()
    assert verified.verdicts == PROVEN and measures(verified)["blocked_egress"] is None
    assert "sudo -E" in watch.process.stderr.read()
    assert "kernel" not in [source["name"] for source in watch.records("source")]


def test_a_guest_kernel_is_not_claimed(lab):
    if lab.engine == "podman":
        pytest.skip("Podman gives Docker's clients its default runtime, whichever they ask for")
    watch = lab.watch(lab.container("--runtime", "gvisor"), stderr=subprocess.PIPE).start()
    assert measures(watch.finish())["privilege_attempts"] is None
    assert "a kernel of its own" in watch.process.stderr.read()


def links_of(watch):
    folder = f"/proc/{watch.process.pid}/fdinfo"
    lines = run_command("sh", "-c", f"cat {folder}/*", expect=None).stdout.splitlines()
    return {line for line in lines if line.startswith("link_id:")}


def test_runs_share_one_set_of_programs_which_outlives_the_run_that_loaded_it(lab, start_agent):
    agent, other = start_agent(), lab.docker("run", "-d", "--network=none", IMAGE, "sleep", "600")
    first, second = lab.watch(agent).start(), lab.watch(other).start()
    assert links_of(first) == links_of(second) != set()
    twice = lab.watch(agent, stderr=subprocess.PIPE).start()
    twice.end()
    twice.seal()
    assert "another run observes" in twice.process.stderr.read()
    first.process.kill()
    first.process.wait()
    third = lab.watch(agent).start()
    for watch, container in ((second, other), (third, agent)):
        lab.docker("exec", container, "sh", "-c", "echo >/mine")
        assert watch.finish().verdicts == PROVEN
        assert acts_of(watch.pack, kinds=["file_write"]) == [("1 write /mine", "allowed")]
