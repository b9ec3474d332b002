"""A pack's end has room, and what cannot begin leaves nothing."""

import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import PROVEN, run_command, verify_pack
from live_runs import HOOK, lines_of

FILL = "cat /dev/zero >big 2>/dev/null"


@pytest.fixture
def on_small_disk(sandbox, tmp_path):
    """Runs a script in a drilled folder on a disk of its own, which is then copied to `kept`."""

    def run(script, size="8m"):
        (tmp_path / "disk").mkdir()
        whole = f"""mount -t tmpfs -o size={size},nr_inodes=1m tmpfs disk; cd disk
            evpack init . >/dev/null; evpack drill >/dev/null; set +e
            {script}
            status=$?; mkdir ../kept; cp *.* ../kept
            ls -A . live workspace >../listing; exit $status"""
        return run_command("unshare", "-rm", "sh", "-ec", whole, cwd=tmp_path, expect=None)

    return run


def changed(pack):
    return [line["file_change"]["host_path"] for line in lines_of(pack) if "file_change" in line]


@pytest.mark.parametrize("size", ["1m", "64m"])
@pytest.mark.parametrize("proxied", [False, True])
def test_an_agent_that_fills_the_disk_is_stopped_scanned_and_refuted(
    on_small_disk, tmp_path, size, proxied
):
    plan = "sed -i 's/^tier: offline/tier: proxied/' plan.yaml; echo '  proxy: {}' >>plan.yaml"
    script = f"{HOOK}; curl -s http://a.test/; {FILL}; sleep 600"
    result = on_small_disk(
        f"{plan if proxied else ':'}; evpack run -o run.evpack -- sh -c '{script}'", size
    )
    assert result.returncode == 137, result.stderr
    assert "the disk that holds run.evpack is full" in result.stderr
    verified = verify_pack(tmp_path / "kept/run.evpack")
    assert (verified.integrity, verified.verdicts) == ("sealed", PROVEN | {"artifacts": "refuted"})


@pytest.mark.full
def test_so_is_one_that_fills_ext4_as_root(sandbox, tmp_path):
    script = f"""truncate -s 24M image; mkfs.ext4 -q image; mkdir disk; mount -o loop image disk
        cd disk; evpack init .; evpack drill
        evpack run -o run.evpack -- sh -c '{HOOK}; {FILL}; sleep 600' || cp *.* .."""
    run_command("unshare", "-m", "sh", "-ec", script, cwd=tmp_path)
    assert verify_pack(tmp_path / "run.evpack").verdicts == PROVEN | {"artifacts": "refuted"}


def test_changes_beyond_the_room_leave_a_gap_and_cannot_crowd_out_a_hook(on_small_disk, tmp_path):
    # One rename changes them all. Records of as many calls would make the pack hold more room, by
    # an amount that depends on when it is flushed.
    (tmp_path / "old").mkdir()
    for _ in range(5000):
        (tmp_path / "old" / os.urandom(100).hex()).touch()
    # The scan comes to the new name before the hook.
    script = f"{HOOK}; mv old +new; {FILL}; sleep 600"
    result = on_small_disk(
        f"cp -r ../old workspace; evpack run -o run.evpack -- sh -c '{script}'", "2m"
    )
    pack = tmp_path / "kept/run.evpack"
    verified = verify_pack(pack)
    assert (result.returncode, verified.integrity) == (137, "sealed"), result.stderr
    assert verified.verdicts["artifacts"] == "refuted"
    assert len(changed(pack)) < 5000
    assert any("disk was full" in line.get("gap", {}).get("reason", "") for line in lines_of(pack))


def test_a_run_that_needs_little_fits_on_a_small_disk_and_keeps_no_room(on_small_disk, tmp_path):
    runs = "for n in $(seq 20); do evpack run -o $n.evpack -- touch $n || break; done"
    assert on_small_disk(runs, "1m").stderr == ""
    assert verify_pack(tmp_path / "kept/20.evpack").verdicts == PROVEN


@pytest.mark.parametrize("spare", [0, 20_000])
def test_a_run_on_a_full_disk_is_refused_by_name_and_leaves_nothing(on_small_disk, tmp_path, spare):
    result = on_small_disk(
        f"{FILL}; truncate -s -{spare + 4096} big; evpack run --fresh -o run.evpack -- true"
    )
    assert result.returncode == 2
    assert "run.evpack: " in result.stderr and "another place with -o" in result.stderr
    listing = (tmp_path / "listing").read_text()
    assert "run.evpack" not in listing and listing.endswith("live:\n\nworkspace:\n")


@pytest.mark.sandbox
def test_a_pack_that_cannot_grow_stops_the_run_and_is_named(drilled):
    script = "while :; do touch $(head -c 60 /dev/urandom | od -An -tx1 | tr -d ' \\n'); done"
    command = ["prlimit", "--fsize=16384", "evpack", "run", "-o", "run.evpack", "--", "sh", "-c"]
    result = run_command(*command, script, cwd=drilled, expect=2)
    assert "run.evpack: cannot write: File too large" in result.stderr
    assert verify_pack(drilled / "run.evpack").integrity == "unsealed"


@pytest.mark.full
def test_a_watched_run_whose_disk_fills_is_stopped_scanned_and_refuted(lab):
    (lab.folder / "packs").mkdir()
    agent = lab.container("-v", f"{lab.folder}/workspace:/work", "-w", "/work")
    watch = lab.watch(agent, mounts="mount -t tmpfs -o size=8m tmpfs packs", packs="packs").start()
    lab.docker("exec", agent, "sh", "-c", HOOK)
    disk = Path(f"/proc/{watch.process.pid}/root{lab.folder}/packs")
    with open(disk / watch.pack.name, "rb") as pack, open(watch.pack, "wb") as copy:
        run_command("sh", "-c", FILL, cwd=disk, expect=1)
        assert "is full" in watch.answer()["stopped"]
        assert not lab.running(agent)
        watch.end()
        lab.docker("rm", agent)
        assert "sealed" in watch.ask({"seal": {}})
        shutil.copyfileobj(pack, copy)
    verified = verify_pack(watch.pack, lab.folder / "policy.yaml")
    assert verified.verdicts == PROVEN | {"artifacts": "refuted"}, json.dumps(verified.pack)


def test_a_run_whose_signer_fails_leaves_no_pack(site):
    site.drill()
    env = {"EVPACK_HARNESS_KEY": "ssh-agent", "SSH_AUTH_SOCK": str(site.folder / "none")}
    assert "ssh-agent" in site.refusal(env=env)
    assert not [*site.folder.glob("*.evpack"), *site.folder.glob("live/*")]


@pytest.mark.parametrize("limit", [0, 1000])
def test_an_init_that_fails_leaves_nothing_and_can_be_tried_again(tmp_path, limit):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes").touch()
    for folder in ("new/eval", "mine"):
        command = ("evpack", "init", folder)
        failed = run_command("prlimit", f"--fsize={limit}", *command, cwd=tmp_path, expect=2)
        assert "File too large" in failed.stderr
        assert sorted(map(os.path.basename, tmp_path.rglob("*"))) == ["mine", "notes"]
    run_command(*command, cwd=tmp_path)
