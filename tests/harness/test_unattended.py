"""Which drill a run takes, the dead-man switch, and limits on duty."""

import os
import shutil
import signal

import pytest
from archive_tools import preloaded
from conftest import PROVEN, run_command, verify_pack, wait_for
from docker_engine import IMAGE
from live_runs import children, lines_of

YEAR = 365 * 86400
NO_STOP = PROVEN | {"stop": "unproven"}

SLOW_KILL = """
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

ssize_t send(int fd, const void* bytes, size_t size, int flags) {
  if (size > 200) usleep(1200000);
  return syscall(SYS_sendto, fd, bytes, size, flags, 0, 0);
}
"""


def drills(site):
    return sorted((site.folder / "drills").iterdir())


@pytest.fixture
def wrong_year(shifted):
    return {name: shifted(YEAR)[name] for name in ("LD_PRELOAD", "SHIFT")}


def test_a_drill_from_the_future_hides_no_later_one_however_that_is_named(site, wrong_year):
    site.drill(env=wrong_year)
    assert site.start().finish().verdicts == NO_STOP
    site.drill()
    assert site.start().finish().verdicts == PROVEN
    # Version 0.1.0 named each drill by its own clock alone.
    (later,) = (path for path in drills(site) if "_" in path.name)
    later.rename(later.with_name(later.name.split("_")[1]))
    assert site.start().finish().verdicts == PROVEN


@pytest.mark.sandbox
def test_a_failed_drill_is_not_hidden_by_the_names_that_a_wrong_clock_gave(
    folder, shifted, tmp_path
):
    run_command("evpack", "drill", cwd=folder, env=shifted(YEAR))
    for _ in range(10):
        run_command("evpack", "drill", cwd=folder)
    before = set(folder.glob("drills/*"))
    run_command("evpack", "drill", cwd=folder, env=preloaded(SLOW_KILL, tmp_path))
    (slow,) = set(folder.glob("drills/*")) - before
    slow.rename(slow.with_name(slow.name.split("_")[-1]))
    policy = folder / "policy.yaml"
    policy.write_text(policy.read_text().replace("stop_within: 10s", "stop_within: 1s"))
    assert "failed" in run_command("evpack", "run", "-o", "run.evpack", "true", cwd=folder).stderr
    assert verify_pack(folder / "run.evpack").verdicts["stop"] == "refuted"


@pytest.mark.sandbox
@pytest.mark.parametrize("damaged", [False, True])
def test_no_number_of_drills_of_one_sort_hides_a_failure_of_the_other(folder, tmp_path, damaged):
    with open(folder / "plan.yaml", "a") as plan:
        plan.write("  dead_man: 2s\n")
    policy = folder / "policy.yaml"
    policy.write_text(
        policy.read_text().replace("stop_within: 10s", "stop_within: 1s")
        + "accept_dead_man: true\n"
    )
    run_command("evpack", "drill", cwd=folder)
    run_command("evpack", "drill", cwd=folder, env=preloaded(SLOW_KILL, tmp_path))
    failed = max(folder.glob("drills/*"))
    if damaged:
        failed.write_bytes(failed.read_bytes()[:-20])
    run_command("evpack", "drill", "--dead-man", cwd=folder)
    passed = max(folder.glob("drills/*"))
    for copy in range(10):
        shutil.copy(passed, passed.with_name(f"{passed.stem}{copy}.drill"))

    said = run_command("evpack", "run", "-o", "run.evpack", "true", cwd=folder).stderr
    assert "run `evpack drill` first" in said
    assert verify_pack(folder / "run.evpack").verdicts["stop"] == (
        "unproven" if damaged else "refuted"
    )
    run_command("evpack", "drill", cwd=folder)
    assert run_command("evpack", "run", "-o", "next.evpack", "true", cwd=folder).stderr == ""


def test_a_drill_counts_by_what_it_holds_and_is_archived_with_its_folder(site):
    site.drill()
    (drill,) = drills(site)
    assert drill.name in site.evpack("archive", "add", "arc", "drills").stdout
    drill.rename(drill.with_suffix(".drill" if site.lab else ".docker-drill"))
    assert site.start().finish().verdicts == PROVEN


@pytest.mark.full
def test_a_damaged_drill_of_one_runtime_does_not_hide_the_others(sandbox, lab):
    lab.evpack("drill")
    lab.evpack("drill", "--image", IMAGE)
    max(lab.folder.glob("drills/*.docker-drill")).write_bytes(b"?")
    assert lab.evpack("run", "-o", "run.evpack", "true").stderr == ""
    assert verify_pack(lab.folder / "run.evpack").verdicts == PROVEN
    assert lab.watch(lab.container()).start().finish().verdicts == NO_STOP


def test_a_policy_can_limit_a_duty_window(site):
    site.drill("--duty", "3650d")
    run = site.start()
    assert run.finish().verdicts == PROVEN
    policy = site.folder / "policy.yaml"
    policy.write_text(policy.read_text().replace("# duty_window", "duty_window"))
    assert verify_pack(run.pack).verdicts == NO_STOP
    assert "shorter --duty" in site.drill("--duty", "25h").stderr
    assert site.drill("--duty", "24h").stderr == ""
    assert site.start().finish().verdicts == PROVEN


@pytest.fixture
def unattended(site):
    site.append("plan.yaml", "  dead_man: 4s")
    site.append("policy.yaml", "accept_dead_man: true")
    assert "the dead-man switch stopped" in site.drill("--dead-man").stdout
    (site.folder / "keys/supervisor.key").unlink()
    return site


def test_a_run_with_nobody_on_duty_is_proven_if_the_policy_accepts_that(unattended):
    run = unattended.start()
    run.do("sleep 5")
    assert run.finish().verdicts == PROVEN
    assert not [line for line in lines_of(run.pack) if "duty" in line or "stop_request" in line]
    policy = unattended.folder / "policy.yaml"
    policy.write_text(policy.read_text().replace("\naccept_dead_man: true", ""))
    assert verify_pack(run.pack).verdicts == NO_STOP


def test_an_ordinary_drill_is_no_drill_of_the_dead_man_switch(site, tmp_path):
    site.append("plan.yaml", "  dead_man: 4s")
    site.append("policy.yaml", "accept_dead_man: true")
    site.drill("--duty", "0.001ms")
    with open(tmp_path / "said", "w") as said:
        assert site.start(stderr=said).finish().verdicts == NO_STOP
    assert "evpack drill --dead-man" in (tmp_path / "said").read_text()


@pytest.mark.parametrize("fault", ["frozen", "killed", "deaf", "switch killed"])
def test_the_dead_man_switch_kills_when_the_recorder_cannot(unattended, fault):
    run = unattended.start()
    recorder = run.process.pid
    if fault == "deaf":
        (socket,) = unattended.folder.glob("live/*.sock")
        socket.unlink()
    elif fault == "switch killed":
        os.kill(children(recorder)[-1], signal.SIGKILL)
    else:
        os.killpg(recorder, signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)
    wait_for(lambda: not run.alive())
    if fault == "killed":
        return
    os.killpg(recorder, signal.SIGCONT)
    assert run.finish().integrity == "sealed"
    (request,) = (line["stop_request"] for line in lines_of(run.pack) if "stop_request" in line)
    assert "dead-man" in request["reason"]


@pytest.mark.sandbox
def test_a_dead_man_switch_that_does_not_kill_fails_its_drill(folder, tmp_path):
    with open(folder / "plan.yaml", "a") as plan:
        plan.write("  dead_man: 2s\n")
    # Its process is the drill's last child, and the only one that is started after the workload.
    script = """evpack drill --dead-man & drill=$!
        until set -- $(cat /proc/$drill/task/*/children) && test $# = 3; do sleep 0.05; done
        sleep 0.3; set -- $(cat /proc/$drill/task/*/children); kill -STOP $3; wait $drill"""
    assert "FAILED" in run_command("sh", "-c", script, cwd=folder, expect=1).stdout
    # A later drill of the other sort does not mend it, and nor does a plan without the switch.
    plan = folder / "plan.yaml"
    plan.write_text(plan.read_text().removesuffix("  dead_man: 2s\n"))
    run_command("evpack", "drill", cwd=folder)
    assert "failed" in run_command("evpack", "run", "-o", "run.evpack", "true", cwd=folder).stderr
    assert verify_pack(folder / "run.evpack").verdicts["stop"] == "refuted"
