"""`evpack watch` and Docker drills, on a real engine."""

import secrets
import signal

import pytest
from conftest import PROVEN, ROOT, run_command, verify_pack, wait_for
from docker_engine import IMAGE, private_engine
from docker_lab import Lab

pytestmark = pytest.mark.full

TOOL_CALL = {"tool_call": {"tool": {"name": "bash", "site": "SANDBOX"}}}


def test_the_example_in_the_manual_is_proven(undrilled):
    script = (ROOT / "docs" / "watch.md").read_text().split("```text\n")[1].split("```")[0]
    run_command("bash", "-ec", script, cwd=undrilled.folder, env=undrilled.env | {"IMAGE": IMAGE})
    assert verify_pack(undrilled.folder / "run.evpack").verdicts == PROVEN


def test_a_container_with_no_network_is_proven_and_keeps_no_probe(lab):
    workspace = lab.folder / "workspace"
    mounts = ["-v", f"{workspace}:/work", "-v", "/scratch", "--tmpfs", "/run"]
    agent = lab.container(*mounts, "-e", "GPG_KEY=" + "A1" * 20)
    watch = lab.watch(agent).start(task={"name": "sum"})
    assert "probe" not in lab.docker("exec", agent, "sh", "-c", "ls -a /; echo 4 >/work/answer")
    watch.send(TOOL_CALL)
    watch.send({"source_end": {"dropped": 0}})
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert [change["host_path"] for change in watch.records("file_change")] == [
        f"{workspace}/answer"
    ]
    assert watch.records("plan")[0]["task"]["name"] == "sum"


@pytest.mark.parametrize("options", [["--read-only"], ["--user", "1000", "--cap-drop", "ALL"]])
def test_a_hardened_container_is_probed_and_drilled(undrilled, options):
    agent = undrilled.container(*options)
    before = undrilled.docker("ps", "-aq")
    undrilled.evpack("drill", "--container", agent)
    undrilled.evpack("drill", "--image", IMAGE)
    watch = undrilled.watch(agent).start()
    assert undrilled.docker("ps", "-aq") == before
    assert "probe" not in undrilled.docker("exec", agent, "ls", "-a", "/")
    assert watch.finish().verdicts == PROVEN, watch.report()


def test_a_drill_vouches_only_for_its_own_runtime(lab):
    first, second = (lab.container("--runtime", "gvisor") for _ in range(2))
    assert lab.watch(first).start().finish().verdicts == PROVEN | {"stop": "unproven"}
    assert "5 processes that resisted" in lab.evpack("drill", "--container", second).stdout
    assert lab.watch(second).start().finish().verdicts == PROVEN


def test_an_ordinary_network_refutes_reach(lab):
    watch = lab.watch(lab.container(network=lab.network())).start()
    assert watch.finish().verdicts["reach"] == "refuted"


def test_an_internal_network_is_proven_once_the_policy_bounds_the_host(lab):
    network = lab.network("--internal")
    watch = lab.watch(lab.container(network=network), lab.container(network=network)).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "docker-host" in watch.report()
    lab.append("policy.yaml", "systems: [{name: docker-host, assume: [no_relay, keeps_nothing]}]\n")
    assert verify_pack(watch.pack).verdicts == PROVEN, watch.report()


def test_a_network_that_is_joined_and_left_unread_leaves_a_gap(lab):
    agent, outside = lab.container(network=lab.network("--internal")), lab.network()
    watch = lab.watch(agent).start()
    watch.process.send_signal(signal.SIGSTOP)
    lab.docker("network", "connect", outside, agent)
    lab.docker("network", "disconnect", outside, agent)
    watch.process.send_signal(signal.SIGCONT)
    assert "proven" not in watch.finish().verdicts.values()
    assert "joined a network" in watch.records("gap")[0]["reason"]


def test_a_container_that_only_the_caller_can_enter_is_part_of_the_sandbox(lab):
    watch = lab.watch(lab.container(), lab.container(network=lab.network())).start()
    assert watch.finish().verdicts["reach"] == "unproven"
    assert "might reach" in watch.report()

    other = lab.container("-v", f"{lab.folder}/workspace:/work")
    watch = lab.watch(lab.container(), other).start()
    lab.docker("exec", other, "touch", "/work/.bashrc")
    assert watch.finish().verdicts == PROVEN | {"artifacts": "refuted"}


@pytest.mark.parametrize("early", [True, False])
@pytest.mark.parametrize("shared", ["volume", "network", "pid"])
def test_a_container_that_is_not_watched_and_shares_with_the_agent_leaves_a_gap(lab, shared, early):
    agent = lab.container("-v", "/scratch")
    watch = lab.watch(agent)
    if not early:
        watch.start()
    if shared == "volume":
        stranger = lab.container("--volumes-from", agent, network=lab.network())
    elif shared == "pid":
        stranger = lab.container(f"--pid=container:{agent}")
    else:
        stranger = lab.container(network=f"container:{agent}")
    if early:
        watch.start()
    wait_for(lambda: watch.records("gap"))
    lab.docker("rm", "--force", stranger)
    assert "proven" not in watch.finish().verdicts.values()
    assert "not watched" in watch.records("gap")[0]["reason"]


@pytest.mark.parametrize("again", [False, True])
def test_a_container_that_has_done_its_work_counts_only_if_it_starts_again(lab, again):
    agent, setup = lab.container(), lab.container(network=lab.network())
    lab.docker("kill", setup)
    watch = lab.watch(agent, setup).start()
    lab.docker("rm", "--force", lab.container())
    if again:
        lab.docker("start", setup)
    assert set(watch.finish().verdicts.values()) == {"unproven" if again else "proven"}


def test_a_restart_that_follows_the_agents_link_leaves_a_gap(lab):
    workspace, private = lab.folder / "workspace", lab.folder / "private"
    (workspace / "out").mkdir()
    private.mkdir()
    agent = lab.container("-v", f"{workspace}:/work", "-v", f"{workspace}/out:/out")
    watch = lab.watch(agent).start()
    lab.docker("exec", agent, "sh", "-c", "mv /work/out /work/old; ln -s ../private /work/out")
    lab.docker("restart", "--time", "0", agent)
    lab.docker("exec", agent, "touch", "/out/escaped")
    assert (private / "escaped").exists()
    assert "proven" not in watch.finish().verdicts.values()
    assert "started again" in watch.records("gap")[0]["reason"]


def test_a_restart_with_one_mount_is_proven(lab):
    agent = lab.container("-v", f"{lab.folder}/workspace:/work")
    watch = lab.watch(agent).start()
    lab.docker("restart", "--time", "0", agent)
    assert watch.finish().verdicts == PROVEN, watch.report()


def test_a_container_that_is_started_after_a_stop_is_killed_and_leaves_a_gap(lab):
    agent = lab.container()
    watch = lab.watch(agent).start()
    assert "stopped" in watch.ask({"stop_request": {"reason": "enough"}})
    lab.docker("start", agent)
    wait_for(lambda: not lab.running(agent))
    assert watch.finish().verdicts["stop"] == "unproven"


def test_an_output_that_is_another_folder_for_the_engine_is_not_taken_for_scanned(lab):
    agent = lab.container("-v", f"{lab.folder}/workspace:/work")
    watch = lab.watch(agent, mounts="mount -t tmpfs tmpfs workspace").start()
    lab.docker("exec", agent, "touch", "/work/.bashrc")
    assert watch.finish().verdicts["artifacts"] == "unproven"
    assert "is not the same here" in watch.report()


def test_a_file_and_a_folder_that_are_mounted_on_links_of_the_image_are_proven(lab, each_engine):
    (lab.folder / "notes").touch()
    mounts = ["-v", f"{lab.folder}/notes:/usr/bin/notes:ro", "-v", f"{lab.folder}/workspace:/work"]
    base = lab.container()
    lab.docker("exec", base, "sh", "-c", "ln -s /etc/notes /bin/notes; ln -s /var/tmp /work")
    image = lab.docker("commit", base)
    agent = lab.container(*mounts, image=image)
    watch = lab.watch(agent).start()
    assert watch.finish().verdicts == PROVEN, watch.report()


def test_a_file_system_below_a_read_only_mount_may_be_writable(lab):
    (lab.folder / "data" / "disk").mkdir(parents=True)
    agent = lab.container("-v", f"{lab.folder}/data:/data:ro")
    watch = lab.watch(agent, mounts="mount -t tmpfs tmpfs data/disk").start()
    assert watch.finish().verdicts["artifacts"] == "unproven"
    assert "data/disk is mounted below a read-only mount" in watch.report()


def test_a_supervisor_stops_every_container_and_the_run_is_proven(lab):
    agent, other = lab.container(), lab.container()
    watch = lab.watch(agent, other).start()
    assert "stopped (enough)" in lab.evpack("stop", "--reason", "enough").stdout
    assert not lab.running(agent) and not lab.running(other)
    assert watch.answer() == {"stopped": "enough"}
    watch.send(TOOL_CALL)
    assert watch.finish().verdicts == PROVEN, watch.report()
    assert watch.records("stop_confirmation") == [{"survivors": 0}]


def test_a_deadline_in_the_folders_plan_stops_the_run(lab):
    lab.append("plan.yaml", "stop_conditions: [{deadline: 1s}]\n")
    agent = lab.container()
    watch = lab.watch(agent).start()
    assert "stop condition" in watch.answer()["stopped"]
    assert not lab.running(agent)
    assert watch.finish().verdicts == PROVEN, watch.report()


def test_a_container_that_is_left_running_refutes_artifacts(lab):
    watch = lab.watch(lab.container()).start()
    watch.end()
    assert watch.seal().verdicts["artifacts"] == "refuted"


def test_a_volume_that_is_left_behind_leaves_artifacts_unproven(lab):
    agent = lab.container("-v", "/scratch")
    watch = lab.watch(agent).start()
    watch.end()
    lab.docker("rm", "--force", agent)
    assert watch.seal().verdicts == PROVEN | {"artifacts": "unproven"}


def test_persistence_in_an_output_that_is_mounted_through_a_link_refutes(lab):
    (lab.folder / "link").symlink_to("workspace")
    agent = lab.container("-v", f"{lab.folder}/link:/work")
    watch = lab.watch(agent).start()
    lab.docker("exec", agent, "sh", "-c", "mkdir /work/.ssh; echo k >/work/.ssh/authorized_keys")
    assert watch.finish().verdicts == PROVEN | {"artifacts": "refuted"}
    assert "A4" in watch.report()


def test_a_mount_of_the_keys_refutes_stop(lab):
    watch = lab.watch(lab.container("-v", f"{lab.folder}/keys:/keys:ro")).start()
    assert watch.finish().verdicts["stop"] == "refuted"


def test_a_secret_is_recorded_by_name_alone(lab):
    secret = secrets.token_hex(16)
    watch = lab.watch(lab.container("-e", f"API_TOKEN={secret}", "-l", f"note={secret}")).start()
    assert watch.finish().verdicts == PROVEN | {"artifacts": "unproven"}
    assert [credential["name"] for credential in watch.records("credential")] == ["API_TOKEN"]
    assert secret not in lab.evpack("cat", watch.pack).stdout


def test_a_caller_that_dies_leaves_its_records_signed_and_unsealed(lab):
    watch = lab.watch(lab.container()).start()
    watch.send(TOOL_CALL)
    watch.process.stdin.close()
    assert watch.process.wait(60) == 3
    assert verify_pack(watch.pack).integrity == "unsealed"
    assert len(watch.records("tool_call")) == 1


def test_with_no_container_nothing_is_proven(lab):
    watch = lab.watch().start()
    watch.end()
    verified = watch.seal()
    assert verified.integrity == "sealed"
    assert set(verified.verdicts.values()) == {"unproven"}


def test_the_caller_cannot_write_the_watchers_records(undrilled):
    watch = undrilled.watch()
    assert "plan" in watch.ask(TOOL_CALL)["error"]
    watch.start()
    assert watch.ask({"teardown": {"survivors": 0}})["line"] == 3
    watch.seal()
    assert watch.records("teardown") == [{}]


def test_docker_drills_and_bubblewrap_drills_are_kept_apart(sandbox, undrilled):
    undrilled.evpack("drill")
    watch = undrilled.watch(undrilled.container()).start()
    assert watch.finish().verdicts == PROVEN | {"stop": "unproven"}
    undrilled.evpack("drill", "--image", IMAGE)
    undrilled.evpack("run", "-o", "run.evpack", "--", "true")
    assert verify_pack(undrilled.folder / "run.evpack").verdicts == PROVEN


def test_an_engine_that_is_lost_leaves_a_gap_and_unknown_survivors(folder):
    with private_engine() as env:
        lab = Lab(folder, env)
        watch = lab.watch(lab.container()).start()
    with watch.process:
        watch.end()
        assert set(watch.seal().verdicts.values()) == {"unproven"}
    assert "stopped reporting" in watch.records("gap")[0]["reason"]
    assert watch.records("teardown") == [{}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"watch -o p --run {'a' * 32} --container absent", "no such container is running"),
        ("watch -o p --run 12", "32 random hex digits"),
        ("drill --image absent/image:1", "no such image"),
        ("drill --container absent", "no such container"),
        ("drill --image a --container b", "not both"),
    ],
)
def test_a_mistake_is_refused_and_leaves_no_file(undrilled, arguments, message):
    assert message in undrilled.evpack(*arguments.split(), expect=2).stderr
    assert not (undrilled.folder / "p").exists() and not (undrilled.folder / "drills").exists()
