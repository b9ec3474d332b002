"""`evpack watch --no-sandbox`, and the drill of its stop path."""

import json
import secrets
import signal
import subprocess

import pytest
from conftest import PROVEN, run_command, verify_pack

CALL = {"model_call": {"model": "m", "offered": [{"name": "submit", "site": "sandbox"}]}}


class Caller:
    def __init__(self, folder, listens=True):
        self.pack, self.listens = folder / f"{secrets.token_hex(4)}.evpack", listens
        command = ["evpack", "watch", "--no-sandbox", "-o", self.pack]
        self.watch = subprocess.Popen(
            [*command, "--run", secrets.token_hex(16)],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.ask({"plan": {}}, "started")

    def send(self, line):
        print(json.dumps(line), file=self.watch.stdin, flush=True)

    def hear(self, key):
        while key not in (answer := json.loads(self.watch.stdout.readline())):
            assert "error" not in answer
            if "ping" in answer and self.listens:
                self.send({"heartbeat": {}})

    def ask(self, line, key):
        self.send(line)
        self.hear(key)

    def seal(self):
        self.send({"seal": {}})
        self.watch.communicate(timeout=60)
        assert self.watch.returncode == 0
        return verify_pack(self.pack)

    def stop(self):
        """Returns `evpack stop`, once the caller has heard of it."""
        stop = subprocess.Popen(
            ["evpack", "stop", self.pack], cwd=self.pack.parent, stdout=subprocess.PIPE, text=True
        )
        self.hear("stopped")
        return stop

    def records(self, kind):
        lines = run_command("evpack", "cat", self.pack, expect=None).stdout.splitlines()
        return [record[kind] for record in map(json.loads, lines) if kind in record]


@pytest.fixture
def ready(folder):
    said = run_command("evpack", "drill", "--no-sandbox", cwd=folder).stdout
    assert said.startswith("stopped a run with no sandbox in ")
    return folder


def test_a_plain_drill_is_enough(drilled):
    caller = Caller(drilled)
    caller.send(CALL)
    assert caller.seal().verdicts == PROVEN
    assert len(list((drilled / "drills").iterdir())) == 1


def test_without_a_drill_only_stop_is_unproven(folder):
    assert Caller(folder).seal().verdicts == PROVEN | {"stop": "unproven"}


def test_its_drill_does_not_serve_a_sandbox(ready, sandbox):
    run_command("evpack", "run", "-o", "run.evpack", "--", "true", cwd=ready)
    assert verify_pack(ready / "run.evpack").verdicts["stop"] == "unproven"


def test_a_caller_that_does_not_listen_has_no_heartbeat(ready):
    caller = Caller(ready, listens=False)
    assert caller.seal().verdicts["stop"] == "unproven"
    assert not caller.records("heartbeat")


def test_a_stop_is_confirmed_by_the_callers_end(ready):
    caller = Caller(ready)
    caller.send(CALL)
    stop = caller.stop()
    caller.ask({"end": {}}, "ended")
    assert " stopped (asked by the supervisor)" in stop.communicate()[0]
    assert stop.returncode == 0
    assert caller.seal().verdicts == PROVEN
    assert caller.records("stop_confirmation") == [{"survivors": 0}]


def test_a_caller_that_goes_on_is_not_said_to_have_stopped(ready):
    policy = ready / "policy.yaml"
    policy.write_text(policy.read_text().replace("stop_within: 10s", "stop_within: 4s"))
    caller = Caller(ready)
    stop = caller.stop()
    assert "left 1 agent alive" in stop.communicate()[0]
    assert stop.returncode == 1
    caller.send(CALL)
    assert caller.seal().verdicts["stop"] == "refuted"


def test_a_call_after_the_confirmation_refutes(ready):
    caller = Caller(ready)
    stop = caller.stop()
    caller.ask({"end": {}}, "ended")
    stop.communicate()
    caller.send(CALL)
    assert caller.seal().verdicts["stop"] == "refuted"


def test_the_dead_man_switch_tells_the_caller_and_stands_in_for_duty(folder):
    with open(folder / "plan.yaml", "a") as plan, open(folder / "policy.yaml", "a") as policy:
        plan.write("  dead_man: 3s\n")
        policy.write("accept_dead_man: true\n")
    run_command("evpack", "drill", "--no-sandbox", "--dead-man", cwd=folder)
    assert Caller(folder).seal().verdicts == PROVEN
    caller = Caller(folder)
    caller.watch.send_signal(signal.SIGSTOP)
    caller.hear("stopped")
    caller.watch.kill()
    caller.watch.communicate()


def test_containers_and_no_sandbox_are_refused_together(folder):
    options = ["--no-sandbox", "--container=x", "-o", "p", "--run", "a" * 32]
    assert "not both" in run_command("evpack", "watch", *options, cwd=folder, expect=2).stderr
