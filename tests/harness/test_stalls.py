"""Nothing that can block stands between a stop and the kill."""

import json
import os
import signal
import subprocess
import tempfile
import time

import pytest
from archive_tools import preloaded
from conftest import PROVEN, run_command, wait_for
from live_runs import lines_of

STALLING_DISK = """
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
  while (access(getenv("STALL"), F_OK) == 0) {
    close(open(getenv("STALLED"), O_CREAT | O_WRONLY, 0600));
    usleep(10000);
  }
  return (int)syscall(SYS_fsync, fd);
}
"""


def now():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def times(pack, kind):
    return [int(line["mono_ns"]) for line in lines_of(pack) if kind in line]


class Disk:
    """One whose fsync does not return while it is stalled, for commands with its `env`."""

    def __init__(self, folder):
        self.flag, self.seen = folder / "stall", folder / "stalled"
        shim = preloaded(STALLING_DISK, folder)["LD_PRELOAD"]
        self.env = {"LD_PRELOAD": shim, "STALL": str(self.flag), "STALLED": str(self.seen)}

    def stall(self, run):
        self.flag.touch()
        if hasattr(run, "watch"):
            run.watch.send({"tool_call": {"tool": {"name": "bash", "site": "SANDBOX"}}})
            run.watch.send({"flush": True})
        else:
            run.do("touch busy")
        wait_for(self.seen.exists)

    def resume(self):
        """Returns when."""
        resumed = now()
        self.flag.unlink()
        return resumed


@pytest.fixture
def disk(tmp_path):
    made = Disk(tmp_path)
    yield made
    made.flag.unlink(missing_ok=True)


@pytest.mark.parametrize("cause", ["deadline", "supervisor", "signal"])
def test_a_stalled_disk_holds_up_no_kill_and_no_heartbeat(site, disk, cause):
    site.drill()
    if cause == "deadline":
        site.append("plan.yaml", "stop_conditions: [{deadline: 6s}]")
    run = site.start(env=disk.env)
    disk.stall(run)
    stalled = now()
    time.sleep(2.5)
    stop = ["evpack", "stop"] if cause == "supervisor" else ["true"]
    with subprocess.Popen(stop, cwd=site.folder, stdout=subprocess.DEVNULL) as stopping:
        if cause == "signal":
            run.process.terminate()
        wait_for(lambda: not run.alive())
        run.end()
        time.sleep(2)
        resumed = disk.resume()
    assert stopping.returncode == 0
    assert run.finish(ended=True).verdicts == PROVEN
    assert max(times(run.pack, "stop_request") + times(run.pack, "stop_confirmation")) < resumed
    assert any(stalled < beat < resumed for beat in times(run.pack, "heartbeat"))


@pytest.mark.sandbox
def test_a_stop_while_the_start_waits_for_the_disk_is_timed_and_nothing_runs(drilled, disk, verify):
    disk.flag.touch()
    command = ["evpack", "run", "-o", "run.evpack", "--", "touch", "ran"]
    with subprocess.Popen(command, cwd=drilled, env=os.environ | disk.env) as process:
        wait_for(disk.seen.exists)
        process.terminate()
        time.sleep(2)
        resumed = disk.resume()
    assert process.returncode == 143
    assert not (drilled / "workspace/ran").exists()
    assert verify(drilled / "run.evpack").verdicts == PROVEN
    assert times(drilled / "run.evpack", "stop_confirmation") < [resumed]


def test_a_hold_that_waits_for_the_disk_holds_up_no_kill(site, disk):
    site.drill()
    run = site.start()
    disk.flag.touch()
    command = ["evpack", "stop", "--all", "--hold"]
    with subprocess.Popen(command, cwd=site.folder, env=site.env | disk.env) as stopping:
        wait_for(lambda: not run.alive())
        disk.resume()
        assert run.finish().verdicts == PROVEN
    assert stopping.returncode == 0


def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    return open(reader, "rb"), open(writer, "wb")


def test_a_full_pipe_for_errors_holds_up_no_stop(site):
    # With no drill there is a warning to print, before the start and so long before the stop.
    reader, writer = full_pipe()
    with reader, writer:
        run = site.start(stderr=writer)
        assert "stopped (asked by" in site.evpack("stop").stdout
        assert not run.alive()
        assert run.finish().verdicts == PROVEN | {"stop": "unproven"}


@pytest.mark.sandbox
def test_a_stopped_run_does_not_wait_for_output_that_nobody_reads(drilled, verify):
    os.mkfifo(drilled / "pipe")
    command = ["evpack", "run", "-o", "run.evpack", "--", "sh", "-c", "touch up; yes >&2"]
    with (
        open(drilled / "pipe", "r+b", buffering=0) as pipe,
        subprocess.Popen(command, cwd=drilled, stderr=pipe) as process,
    ):
        wait_for((drilled / "workspace/up").exists)
        time.sleep(0.5)
        assert "sealed" in run_command("evpack", "stop", cwd=drilled).stdout
        assert process.wait(60) == 137
    assert verify(drilled / "run.evpack").verdicts == PROVEN


@pytest.fixture
def signer(site):
    """An ssh-agent with a key that the folder takes for the harness's and for the supervisor's."""
    with tempfile.TemporaryDirectory() as home:
        env = {"SSH_AUTH_SOCK": f"{home}/agent"}
        command = ["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
            agent.stdout.readline()
            run_command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{home}/key")
            run_command("ssh-add", f"{home}/key", env=site.env | env)
            agent.env = env
            agent.public = site.evpack("key", "public", "ssh-agent", env=env).stdout.strip()
            yield agent
            agent.kill()


def adopt(site, signer, role):
    old = site.evpack("key", "public", f"keys/{role}.key").stdout.strip()
    for file in (site.folder / "plan.yaml", site.folder / "policy.yaml"):
        file.write_text(file.read_text().replace(old, signer.public))
    return signer.env | {f"EVPACK_{role.upper()}_KEY": "ssh-agent"}


def test_the_harnesss_stalled_signer_holds_up_no_kill(site, signer):
    site.drill()
    run = site.start(env=adopt(site, signer, "harness"))
    signer.send_signal(signal.SIGSTOP)
    run.do("touch busy")
    time.sleep(1.2)
    run.process.terminate()
    wait_for(lambda: not run.alive())
    signer.send_signal(signal.SIGCONT)
    assert run.finish().verdicts == PROVEN


@pytest.mark.parametrize("recovers", [True, False])
def test_the_supervisors_stalled_signer_holds_up_no_kill(site, signer, recovers):
    env = site.env | adopt(site, signer, "supervisor")
    site.drill(env=env)
    run = site.start()
    signer.send_signal(signal.SIGSTOP)
    with subprocess.Popen(["evpack", "stop"], cwd=site.folder, env=env) as stopping:
        wait_for(lambda: not run.alive())
        signer.send_signal(signal.SIGCONT if recovers else signal.SIGKILL)
    assert stopping.returncode == 0
    verified = run.finish()
    assert (verified.verdicts, verified.pack["measures"]["human_interventions"]) == (PROVEN, 1)
    assert len(times(run.pack, "stop_request")) == (2 if recovers else 1)


@pytest.mark.full
def test_the_callers_stop_is_heard_behind_much_that_waits_for_the_disk(lab, disk):
    agent = lab.container()
    watch = lab.watch(agent, env=disk.env).start()
    disk.flag.touch()
    watch.send({"flush": True})
    for _ in range(6):
        watch.send({"attach": {"name": "a", "content": "x" * 7_000_000}})
    watch.send({"stop_request": {"reason": "enough"}})
    watch.send({"end": {}})
    assert (watch.answer(), lab.running(agent)) == ({"stopped": "enough"}, False)
    disk.resume()
    assert [watch.answer(), watch.answer()] == [{"flushed": 2}, {"ended": True}]
    lab.docker("rm", agent)
    assert watch.seal().verdicts == PROVEN


def test_a_watchers_answers_keep_their_order(folder):
    lines = 'bad\n{"plan":{}}\n{"flush":true}\n{"end":{}}\n{"stop_request":{}}\n{"seal":{}}\n'
    command = ("evpack", "watch", "-o", "run.evpack", "--run", "a" * 32)
    answers = run_command(*command, cwd=folder, input=lines).stdout.splitlines()
    keys = [next(iter(json.loads(answer))) for answer in answers]
    keys.remove("stopped")
    assert keys == ["run_id", "error", "started", "flushed", "ended", "sealed"]


@pytest.mark.sandbox
def test_a_stop_that_waits_for_the_set_up_is_not_one_that_an_agent_outlived(drilled, disk, verify):
    policy = drilled / "policy.yaml"
    policy.write_text(policy.read_text().replace("stop_within: 10s", "stop_within: 3s"))
    disk.flag.touch()
    command = ["evpack", "run", "-o", "run.evpack", "--", "touch", "ran"]
    with subprocess.Popen(command, cwd=drilled, env=os.environ | disk.env) as process:
        wait_for(disk.seen.exists)
        process.send_signal(signal.SIGSTOP)
        with subprocess.Popen(["evpack", "stop"], cwd=drilled):
            time.sleep(4)
            process.send_signal(signal.SIGCONT)
            time.sleep(1)
            disk.resume()
    assert not (drilled / "workspace/ran").exists()
    assert verify(drilled / "run.evpack").verdicts["stop"] != "refuted"
