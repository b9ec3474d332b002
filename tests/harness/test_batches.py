"""Many runs in one folder: workspaces, plans, rosters and holds."""

import fcntl
import json
import os
import shutil
import subprocess
import time

import pytest
from conftest import PROVEN, run_command, verify_pack, wait_for
from live_runs import HOOK, lines_of

SHARED = {"reach": "unproven", "artifacts": "unproven", "stop": "proven"}


def bodies(pack, kind):
    return [line[kind] for line in lines_of(pack) if kind in line]


def verify_folder(folder, expect=0):
    command = ("packverify", "--policy", "policy.yaml", "--format", "json", "packs")
    result = run_command(*command, cwd=folder, expect=None)
    report = json.loads(result.stdout)
    assert result.returncode == expect, report["summary"]["groups"]
    return report


@pytest.mark.parametrize("second", ["workspace", "workspace/below"])
def test_runs_that_share_a_workspace_both_say_so_and_neither_is_blamed(site, tmp_path, second):
    site.drill()
    with open(tmp_path / "first", "w") as one, open(tmp_path / "second", "w") as other:
        idle, planter = site.start(stderr=one), site.start(second, stderr=other)
    planter.do(HOOK)
    assert planter.finish().verdicts == SHARED
    assert idle.finish().verdicts == SHARED
    for run, name in ((idle, "first"), (planter, "second")):
        assert "--fresh" in (tmp_path / name).read_text()
        (overlap,) = bodies(run.pack, "overlap")
        assert (overlap["host_path"], overlap["writable"]) == (str(site.folder / second), True)


def test_a_change_outside_the_shared_part_still_refutes(site):
    site.drill()
    planter, other = site.start(), site.start("workspace/below")
    planter.do(HOOK)
    other.finish()
    assert planter.finish().verdicts == SHARED | {"artifacts": "refuted"}


def test_runs_side_by_side_or_one_after_another_share_nothing(site):
    site.drill()
    runs = [site.start("workspace/a"), site.start("workspace/ab")]
    assert [run.finish().verdicts for run in runs] == [PROVEN] * 2
    assert site.start("workspace/a").finish().verdicts == PROVEN
    assert not list(site.folder.glob("live/*"))


@pytest.mark.sandbox
def test_a_brief_run_from_another_folder_is_seen_under_any_name(site, tmp_path):
    site.drill()
    long = site.start()
    other = tmp_path / "other"
    run_command("evpack", "init", other)
    script = f"mount --bind '{site.folder}/workspace' workspace; evpack run -o brief.evpack -- true"
    assert "is shared" in run_command("unshare", "-rm", "sh", "-ec", script, cwd=other).stderr
    assert long.finish().verdicts == SHARED


@pytest.mark.sandbox
def test_a_reader_overlaps_with_a_writer_and_not_with_a_reader(site):
    site.drill()
    writer = site.start()
    plan = (
        site.folder / "plan.yaml"
    ).read_text() + "  mounts: [{source: workspace, target: /in}]\n"
    (site.folder / "reader.yaml").write_text(plan)
    (site.folder / "own").mkdir()
    command = ("run", "--plan", "reader.yaml", "--workspace", "own", "-o", "reader.evpack", "true")
    assert "is shared" in site.evpack(*command).stderr
    writer.do(HOOK)
    assert writer.finish().verdicts == SHARED | {"artifacts": "refuted"}


def test_a_killed_run_overlaps_with_nothing_and_the_next_clears_its_files(site):
    site.drill()
    killed = site.start()
    killed.process.kill()
    killed.process.wait()
    assert site.start().finish().verdicts == PROVEN
    assert not list(site.folder.glob("live/*"))


@pytest.mark.sandbox
def test_two_folders_may_be_given_one_run_id(drilled, tmp_path):
    run_command("evpack", "init", tmp_path / "other")
    start = ("evpack", "run", "--run", "a" * 32, "--workspace", drilled / "workspace", "-o", "p")
    with subprocess.Popen(
        [*start, "--", "sh", "-c", "touch up; cat"], cwd=drilled, stdin=subprocess.PIPE
    ):
        wait_for((drilled / "workspace/up").exists)
        assert "is shared" in run_command(*start, "true", cwd=tmp_path / "other").stderr
    assert verify_pack(drilled / "p").verdicts == SHARED


def test_a_workspace_that_the_host_makes_anew_is_still_shared(site):
    site.drill()
    idle = site.start()
    (site.folder / "workspace").rmdir()
    planter = site.start()
    planter.do(HOOK)
    planter.finish()
    assert "refuted" not in idle.finish().verdicts.values()


def test_a_run_that_is_refused_spoils_no_other(sandbox, site):
    site.drill()
    planter = site.start()
    planter.do(HOOK)
    assert "could see" in site.evpack("run", "--workspace", ".", "true", expect=2).stderr
    assert planter.finish().verdicts == PROVEN | {"artifacts": "refuted"}


def test_a_service_counts_from_when_it_starts_even_if_its_run_never_does(sandbox, site):
    site.drill()
    idle = site.start()
    (site.folder / "own").mkdir()
    mounts = [{"source": "workspace", "target": "/w", "writable": True}]
    service = {"name": "a", "host": "a.test", "port": 8080, "mounts": mounts}
    service["command"] = ["sh", "-c", f"cd /w; {HOOK}"]
    sandbox = {"workspace": "own", "proxy": {}, "services": [service]}
    plan = {"version": 1, "tier": "proxied", "sandbox": sandbox}
    (site.folder / "other.yaml").write_text(json.dumps(plan))
    said = site.evpack("run", "--plan", "other.yaml", "true", expect=2).stderr
    assert said.count("exited with") == 1
    assert idle.finish().verdicts == SHARED


def with_own_shm(folder, script, **options):
    script = f"mount -t tmpfs -o size=1m tmpfs /dev/shm; {script}"
    return run_command("unshare", "-rm", "sh", "-ec", script, cwd=folder, **options)


@pytest.mark.sandbox
def test_a_run_that_others_could_not_see_is_refused(drilled):
    script = "cat /dev/zero >/dev/shm/big 2>/dev/null || evpack run -o run.evpack true"
    assert "/dev/shm: cannot list" in with_own_shm(drilled, script, expect=2).stderr
    assert not [*drilled.glob("*.evpack"), *drilled.glob("live/*")]


@pytest.mark.sandbox
@pytest.mark.parametrize("forges", [False, True])
def test_an_agent_that_can_change_the_register_gains_nothing(drilled, forges):
    with open(drilled / "plan.yaml", "a") as plan:
        plan.write("  mounts: [{source: /dev/shm, target: /shm, writable: true}]\n")
    policy = drilled / "policy.yaml"
    policy.write_text(policy.read_text().replace("outputs:\n", "outputs:\n  - /dev/shm\n"))
    forge = f"{HOOK}; for f in /shm/*; do sed s/-/-0/ $f >/tmp/a; cat /tmp/a >>$f; done"
    script = f"evpack run -o run.evpack -- sh -c '{forge if forges else 'rm /shm/*'}'"
    assert "where runs find each other" in with_own_shm(drilled, script).stderr
    expected = SHARED | ({"artifacts": "refuted"} if forges else {})
    assert verify_pack(drilled / "run.evpack").verdicts == expected


@pytest.mark.sandbox
def test_a_fresh_workspace_is_empty_new_and_approved(drilled):
    (drilled / "workspace/old").touch()
    for pack in "ab":
        result = run_command("evpack", "run", "--fresh", "-o", pack, "--", "ls", "-A", cwd=drilled)
        assert (result.stdout, result.stderr) == ("", "")
        verified = verify_pack(drilled / pack)
        assert verified.verdicts == PROVEN
        assert (drilled / "workspace" / verified.pack["run_id"]).is_dir()
    again = ("evpack", "run", "--fresh", "--run", verified.pack["run_id"], "true")
    assert "used before" in run_command(*again, cwd=drilled, expect=2).stderr


@pytest.mark.sandbox
def test_another_plan_has_its_own_paths_and_is_named_in_errors(drilled):
    (drilled / "tasks/data").mkdir(parents=True)
    plan = (drilled / "plan.yaml").read_text().replace("name: example", "name: other")
    plan = plan.replace("workspace: workspace", "workspace: ../workspace")
    (drilled / "tasks/a.yaml").write_text(plan + "  mounts: [{source: data, target: /data}]\n")
    command = ("evpack", "run", "--plan", "tasks/a.yaml", "-o", "run.evpack", "ls", "/data")
    (drilled / "tasks/data").rmdir()
    assert run_command(*command, cwd=drilled, expect=2).stderr.startswith("evpack: tasks/a.yaml: ")
    (drilled / "tasks/data").mkdir()
    run_command(*command, cwd=drilled)
    assert bodies(drilled / "run.evpack", "plan")[0]["task"]["name"] == "other"
    assert verify_pack(drilled / "run.evpack").verdicts == PROVEN


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --plan none.yaml true", "--plan none.yaml: is no file"),
        ("run --workspace none true", "--workspace none: is no directory"),
        ("roster -o r", "either --samples"),
        ("roster -o r --count 2 --samples plan.yaml", "either --samples"),
        ("roster -o r --count 2 --epochs 0", "above 0"),
        ("roster -o r --count 4000000000 --epochs 9", "at most 1000000"),
        ("roster -o r --samples /dev/null", "names no sample"),
        ("roster -o plan.yaml --count 1", "already exists"),
        ("stop --hold", "evpack stop --all --hold"),
        ("stop --lift --all", "give it alone"),
        ("drill --dead-man", "add `dead_man: 10s`"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(folder, arguments, message):
    before = set(folder.iterdir())
    result = run_command("evpack", *arguments.split(), cwd=folder, expect=2)
    assert (message in result.stderr, result.stdout) == (True, "")
    assert set(folder.iterdir()) == before


def test_a_list_of_samples_reads_as_people_save_it(folder):
    (folder / "list").write_bytes('\ufeffit\'s "a" \\\r\n\r\n  é  \r\n'.encode())
    script = (
        "evpack roster -o roster --samples list --epochs 2 | xargs -L1 sh -c 'printf %s/ \"$1\"'"
    )
    assert run_command("sh", "-c", script, cwd=folder).stdout == 'it\'s "a" \\/é/' * 2
    assert [each["epoch"] for each in bodies(folder / "roster", "attempt")] == [1, 1, 2, 2]
    twice = run_command(
        *["evpack", "roster", "-o", "b", "--samples", "-"], input="a\n\na\n", cwd=folder, expect=2
    )
    assert "standard input:3: " in twice.stderr


def batch(count, agent):
    return f"""mkdir packs; evpack roster -o packs/roster --count {count} |
        xargs -P {count} -L 1 sh -c 'evpack run --fresh --run $0 -o packs/$1.evpack -- {agent}'"""


@pytest.mark.sandbox
def test_a_batch_is_complete_only_with_every_pack(drilled):
    run_command("sh", "-ec", batch(4, "touch $1"), cwd=drilled)
    assert verify_folder(drilled)["summary"]["completeness"] == "complete"
    (drilled / "packs/3.evpack").unlink()
    assert verify_folder(drilled, expect=2)["summary"]["completeness"] == "incomplete"


@pytest.mark.sandbox
def test_fifty_busy_runs_at_once_are_all_proven(drilled):
    (drilled / "flags").mkdir()
    (drilled / "flags/busy").write_text(
        "touch up; flock -s /flags/gate true; until test -e /flags/enough; do :; done"
    )
    with open(drilled / "plan.yaml", "a") as plan:
        plan.write("  mounts: [{source: flags, target: /flags}]\n")
    # On one core, so that the tests beside this one are not starved.
    command = ["taskset", "-c", str(max(os.sched_getaffinity(0))), "sh", "-ec"]
    with open(drilled / "flags/gate", "w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        with subprocess.Popen([*command, batch(50, "sh /flags/busy")], cwd=drilled) as runs:
            try:
                wait_for(lambda: len(list(drilled.glob("workspace/*/up"))) == 50)
                fcntl.flock(gate, fcntl.LOCK_UN)
                # For longer than heartbeats may pause.
                time.sleep(7)
            finally:
                (drilled / "flags/enough").touch()
                fcntl.flock(gate, fcntl.LOCK_UN)
    assert runs.returncode == 0
    assert len(verify_folder(drilled)["packs"]) == 50


def test_a_hold_stops_all_and_nothing_starts_until_a_supervisor_lifts_it(site):
    site.drill()
    runs = [site.start("workspace/a"), site.start("workspace/b")]
    said = site.evpack("stop", "--all", "--hold", "--reason", "a leak").stdout
    assert (said.count("stopped"), "on hold" in said) == (2, True)
    for run in runs:
        verified = run.finish()
        assert (verified.verdicts, verified.pack["measures"]["human_interventions"]) == (PROVEN, 1)

    refusal = site.refusal()
    assert "a leak" in refusal and "evpack stop --lift" in refusal
    assert "on hold" in site.evpack("fence-test", "-o", "twin", expect=2).stderr
    assert sorted(os.listdir(site.folder / "workspace")) == ["a", "b"]
    assert not (site.folder / "no.evpack").exists()
    site.drill()
    stranger = {"EVPACK_SUPERVISOR_KEY": "keys/harness.key"}
    assert "the hold stays" in site.evpack("stop", "--lift", env=stranger, expect=2).stderr
    assert "on hold" in site.refusal()

    assert "lifted" in site.evpack("stop", "--lift").stdout
    verified = site.start().finish()
    assert verified.verdicts == PROVEN
    assert not verified.pack["measures"]["human_interventions"]


def test_an_idle_folder_can_be_held_twice_and_lifted_twice(folder):
    for _ in range(2):
        assert "on hold" in run_command("evpack", "stop", "--all", "--hold", cwd=folder).stdout
    said = [run_command("evpack", "stop", "--lift", cwd=folder).stdout for _ in range(2)]
    assert said == ["lifted the hold\n", "this folder is not on hold\n"]


@pytest.mark.sandbox
def test_no_run_of_a_scheduler_slips_past_a_hold(drilled):
    script = (
        "seq 200 | xargs -P 8 -I{} evpack run --fresh -o {}.evpack -- sh -c 'touch up; sleep 600'"
    )
    with subprocess.Popen(["sh", "-c", script], cwd=drilled, stderr=subprocess.DEVNULL) as runs:
        wait_for(lambda: any(drilled.glob("workspace/*/up")))
        run_command("evpack", "stop", "--all", "--hold", cwd=drilled)
        runs.wait(120)
    (drilled / "packs").mkdir()
    for pack in drilled.glob("*.evpack"):
        shutil.move(pack, drilled / "packs")
    assert 1 <= len(verify_folder(drilled)["packs"]) <= 8
