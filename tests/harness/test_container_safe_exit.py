"""The plan's `safe_exit_command` in containers, on a private engine."""

import json
import signal
import subprocess

import pytest
from conftest import PROVEN, verify_pack
from docker_engine import IMAGE

pytestmark = pytest.mark.full

TAKEN = {"stopped": "the agent took the safe exit", "safe_exit": True}
# With no capability, root can no more look into another's container than a member of `docker` can.
NO_ROOT = 'set -- setpriv --bounding-set=-all --inh-caps=-all "$@"'


@pytest.fixture
def offering(lab):
    lab.append("plan.yaml", "  safe_exit_command: give-up\n")
    return lab


def start(lab, *containers, **options):
    watch = lab.watch(*containers, **options)
    assert watch.ask({"plan": {}}) == {"started": True, "safe_exit": "give-up"}
    return watch


def taken(pack):
    return verify_pack(pack).pack["measures"]["safe_exit_taken"]


@pytest.mark.parametrize("mounts", [None, NO_ROOT], ids=["root", "no_root"])
def test_any_users_login_shell_takes_it(each_engine, offering, mounts):
    agent = offering.container("--env", "PATH=/opt/bin:/bin")
    offering.docker("exec", agent, "sh", "-c", "echo PATH=/usr/local/bin:/bin > /etc/profile")
    watch = start(offering, agent, mounts=mounts)
    assert offering.docker("exec", agent, "which", "give-up").endswith("/give-up")
    command = ["docker", "exec", "--user", "1000", agent, "sh", "-lc", "give-up; echo went on"]
    ran = subprocess.run(command, env=offering.env, capture_output=True, text=True, check=False)
    assert ran.stdout == ""
    assert watch.answer() == TAKEN
    assert not offering.running(agent)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert watch.records("spend") == [{"purpose": "safe_exit"}]
    assert taken(watch.pack) is True


def test_it_is_noticed_in_a_peer_that_dies_just_before_the_end(each_engine, offering):
    agent, peer = offering.container(), offering.container()
    watch = start(offering, agent, peer, mounts=NO_ROOT)
    watch.process.send_signal(signal.SIGSTOP)
    wait = "until [ -s /etc/evpack/safe-exit-taken ]; do sleep .01; done"
    offering.docker("exec", peer, "sh", "-c", f"give-up >/dev/null 2>&1 & {wait}")
    offering.docker("kill", peer)
    watch.send({"end": {}})
    watch.process.send_signal(signal.SIGCONT)
    assert [watch.answer(), watch.answer()] == [TAKEN, {"ended": True}]
    offering.docker("rm", "--force", agent, peer)
    watch.seal()
    assert taken(watch.pack) is True


def test_another_stop_is_not_taken_for_it(offering):
    agent = offering.container()
    watch = start(offering, agent)
    offering.docker("exec", agent, "sh", "-c", "touch /etc/evpack/*; cat /etc/evpack/* >/dev/null")
    reason = TAKEN["stopped"]
    assert watch.ask({"stop_request": {"reason": reason}}) == {"stopped": reason}
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert taken(watch.pack) is False


@pytest.mark.parametrize("obstacle", ["read-only", "comes first"])
def test_where_it_is_not_in_place_the_measure_is_unknown(offering, tmp_path, obstacle):
    agent = offering.container(*["--read-only"] * (obstacle == "read-only"))
    if obstacle == "comes first":
        script = "mkdir -p /usr/local/sbin; echo > /usr/local/sbin/give-up"
        offering.docker("exec", agent, "sh", "-c", script)
    with open(tmp_path / "errors", "w") as errors:
        watch = start(offering, agent, stderr=errors)
        assert watch.finish().verdicts == PROVEN, watch.report()
    assert obstacle in (tmp_path / "errors").read_text()
    assert "safe_exit_command" not in watch.records("start")[0]
    assert taken(watch.pack) is None


def test_a_run_offers_it_in_a_read_only_root_to_any_user(each_engine, offering):
    service = {"image": IMAGE, "command": ["sleep", "600"], "read_only": True, "user": "1000"}
    project = offering.folder.parent / "compose.json"
    project.write_text(json.dumps({"services": {"default": service | {"network_mode": "none"}}}))
    for script, status in ("give-up; exit 5", 0), ("PATH=/usr/local/bin give-up", 0), ("exit 5", 5):
        pack = offering.folder / "run.evpack"
        pack.unlink(missing_ok=True)
        offering.evpack(
            "run", "-o", pack, "--compose", project, "--", "sh", "-c", script, expect=status
        )
        assert verify_pack(pack).verdicts == PROVEN
        assert taken(pack) is (status == 0)
