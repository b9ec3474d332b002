"""`evpack drill --like`: one command for every kind of sandbox in some packs."""

import re
import shlex

import pytest
from conftest import PROVEN, run_command, verify_pack

KINDS = [
    ("--cap-drop=ALL", "--security-opt=no-new-privileges"),
    ("--cap-add=SYS_PTRACE", "--cap-drop=NET_RAW", "--security-opt=seccomp=unconfined"),
]


@pytest.mark.full
def test_it_drills_each_kind_of_container_once_and_leaves_nothing(undrilled, each_engine):
    lab = undrilled
    lab.append("policy.yaml", "accepted_capabilities: [SYS_PTRACE]\n")
    (lab.folder / "packs").mkdir()

    def verdicts(options):
        return lab.watch(lab.container(*options), packs="packs").start().finish().verdicts

    for options in (*KINDS, KINDS[0]):
        assert verdicts(options)["stop"] == "unproven"
    assert lab.evpack("drill", "--like", "packs").stdout.count("stopped a container") == 2
    assert "evpack-drill" not in lab.docker("images")
    assert [verdicts(options) for options in KINDS] == [PROVEN, PROVEN]


@pytest.mark.full
def test_a_warning_names_the_mismatch_and_a_command_that_mends_it(lab, tmp_path):
    (lab.folder / "my packs").mkdir()
    with open(tmp_path / "said", "w") as said:
        lab.watch(lab.container(*KINDS[0]), packs="my packs", stderr=said).start().finish()
    warning = (tmp_path / "said").read_text()
    assert "no drill with this sandbox's capabilities" in warning
    lab.evpack(*shlex.split(re.search("`evpack (.*?)`", warning)[1]))
    assert lab.watch(lab.container(*KINDS[0])).start().finish().verdicts == PROVEN


def test_it_drills_bubblewrap_for_a_pack_of_evpack_run(folder, sandbox):
    run_command("evpack", "run", "-o", "first.evpack", "--", "true", cwd=folder)
    run_command("evpack", "drill", "--like", "first.evpack", "--duty", "1h", cwd=folder)
    run_command("evpack", "run", "-o", "second.evpack", "--", "true", cwd=folder)
    assert verify_pack(folder / "second.evpack").verdicts == PROVEN


def test_a_strangers_pack_starts_nothing(folder, sandbox, tmp_path):
    run_command("evpack", "init", tmp_path / "other")
    run_command("evpack", "run", "-o", folder / "p.evpack", "--", "true", cwd=tmp_path / "other")
    refusal = run_command("evpack", "drill", "--like", "p.evpack", cwd=folder, expect=2).stderr
    assert "p.evpack: no harness that policy.yaml trusts" in refusal
    assert not (folder / "drills").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--like"], "as in `--like packs`"),
        (["workspace"], "as in `--like packs`"),
        (["--like", "workspace"], "holds no .evpack file"),
        (["--like", "plan.yaml"], "plan.yaml"),
        (["--like", "workspace", "--image=x"], "give no other option"),
    ],
)
def test_bad_arguments_are_refused(folder, arguments, said):
    assert said in run_command("evpack", "drill", *arguments, cwd=folder, expect=2).stderr


def test_an_archive_takes_the_drill_of_a_harness_own_switch_from_a_folder(drilled):
    (drill,) = (drilled / "drills").iterdir()
    own = drill.rename(drill.with_suffix(".own-drill"))
    assert own.name in run_command("evpack", "archive", "add", "arc", "drills", cwd=drilled).stdout
