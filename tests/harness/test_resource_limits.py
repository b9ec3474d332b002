"""`sandbox.limits`, enforced by the real kernel: by cgroups for root, by rlimits for others."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import PROVEN, run_command, verify_pack, wait_for

pytestmark = pytest.mark.sandbox

MIB = 1 << 20
ALL = "{memory: 64MiB, processes: 24, scratch: 8MiB}"
CGROUPS = Path("/sys/fs/cgroup")
PYTHON = "/usr/bin/python3"

# Bounded, in case the limit fails. It holds its children until its input ends.
FORKS = """
import os, signal, sys
started = 0
try:
    while started < 60:
        if os.fork() == 0:
            signal.pause()
        started += 1
except BlockingIOError:
    pass
print(started, flush=True)
sys.stdin.read()
"""


def own_cgroup(controller):
    """Ours, if it is of version 1 and we can make others below it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = CGROUPS / controller / path.lstrip("/")
        if controllers == controller and os.access(folder, os.W_OK):
            return folder
    return None


def cgroups_of(recorder):
    folders = (Path(folder) for folder, _, _ in os.walk(CGROUPS))
    return [folder for folder in folders if folder.name.startswith(f"evpack-{recorder.pid}-")]


@dataclass
class Eval:
    """An `evpack init` folder, and the user who works in it."""

    folder: Path
    options: dict

    def run(self, *command, **options):
        return run_command(*command, cwd=self.folder, **self.options, **options)

    def plan(self, limits, more=""):
        with (self.folder / "plan.yaml").open("a") as plan:
            plan.write(f"  limits: {limits}\n  {more}\n")

    def limit(self, limits, more=""):
        self.plan(limits, more)
        self.run("evpack", "drill")

    def record(self, *command, **options):
        return self.run("evpack", "run", "-o", "run.evpack", "--", *command, **options)

    @contextlib.contextmanager
    def live(self, *command):
        """Yields the recorder and the command's first line."""
        command = ["evpack", "run", "-o", "run.evpack", "--", *command]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.folder, **pipes, **self.options) as process:
            try:
                yield process, process.stdout.readline().strip()
            finally:
                process.kill()

    def resources(self):
        """What each reading of the fence says."""
        lines = map(json.loads, self.run("evpack", "cat", "run.evpack").stdout.splitlines())
        fences = [line["fence_reading"]["fence"] for line in lines if "fence_reading" in line]
        return [
            {key: int(value) for key, value in fence["resources"].items()}
            if "resources" in fence
            else None
            for fence in fences
        ]

    def verdicts(self):
        return verify_pack(self.folder / "run.evpack").verdicts


@pytest.fixture
def with_cgroups(folder):
    if not (own_cgroup("memory") and own_cgroup("pids")):
        pytest.skip("no cgroup of version 1 can be made here")
    return Eval(folder, {})


@pytest.fixture
def ordinary():
    # pytest's folders and the build may be closed to other users.
    with tempfile.TemporaryDirectory() as home:
        shutil.copy(shutil.which("evpack"), home)
        options = {"env": os.environ | {"PATH": f"{home}:{os.environ['PATH']}"}}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        run_command("evpack", "init", "eval", cwd=home, **options)
        yield Eval(Path(home) / "eval", options)


@pytest.fixture(params=["with_cgroups", "ordinary"])
def anyone(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("limits", [None, "{}"])
def test_without_limits_none_is_recorded(folder, limits):
    here = Eval(folder, {})
    if limits:
        here.plan(limits)
    here.record("touch", "/dev/note")
    assert here.resources() == [None, None]


def test_what_is_recorded_is_the_kernels_answer(with_cgroups):
    with_cgroups.limit("{memory: 50MB, processes: 24, scratch: 3MB}")
    with_cgroups.record("true")
    page = os.sysconf("SC_PAGESIZE")
    memory, scratch = (size // page * page for size in (50_000_000, 3_000_000))
    assert with_cgroups.resources() == [{"memory": memory, "processes": 24, "scratch": scratch}] * 2


def test_without_a_cgroup_memory_binds_each_process_and_cannot_be_raised(ordinary):
    ordinary.limit(ALL)
    script = f"""ulimit -d unlimited || echo data; ulimit -u 25 || echo processes
        {PYTHON} -c 'b"x" * (16 << 20)' && {PYTHON} -c 'b"x" * (80 << 20)'"""
    result = ordinary.record("bash", "-c", script, expect=1)
    assert result.stdout == "data\nprocesses\n"
    assert "MemoryError" in result.stderr
    expected = {"process_memory": 64 * MIB, "processes": 24, "scratch": 8 * MIB}
    assert ordinary.resources() == [expected] * 2
    assert ordinary.verdicts() == PROVEN


def test_a_lower_rlimit_of_the_callers_stays(ordinary):
    ordinary.limit("{memory: 2GiB}")
    ordinary.run("sh", "-c", "ulimit -d 1048576; evpack run -o run.evpack -- true")
    assert ordinary.resources() == [{"process_memory": 1024 * MIB}] * 2


def test_ordinary_work_is_proven(anyone):
    anyone.limit(ALL)
    script = f"""set -e
        git init -q .; echo x > /dev/null; echo x > ~/note; head -c 1 /dev/urandom > /var/tmp/a
        {PYTHON} -c 'import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]'
        {PYTHON} -c 'import os; a, b = os.openpty(); os.write(b, b"x"); assert os.read(a, 1)'
        ls -A /dev/shm"""
    assert anyone.record("sh", "-c", script).stdout == ""
    assert anyone.verdicts() == PROVEN


def test_all_scratch_shares_one_limit(anyone):
    anyone.limit("{scratch: 8MiB}")
    script = """for at in / /tmp /var/tmp ~ /dev/shm; do
            head -c 1500K /dev/zero > $at/a || echo "$at is full too soon"
        done
        for at in / /tmp /var/tmp ~ /dev/shm /dev; do
            head -c 1M /dev/zero > $at/b && echo "$at has room"; rm -f $at/b
        done
        head -c 9M /dev/zero > /workspace/a"""
    result = anyone.record("sh", "-c", script)
    assert result.stdout == ""
    assert result.stderr.count("No space left") == 5
    assert anyone.resources() == [{"scratch": 8 * MIB}] * 2
    assert anyone.verdicts() == PROVEN


def test_empty_files_use_up_scratch_too(anyone):
    anyone.limit("{scratch: 1MiB}")
    script = "for n in $(seq 2000); do true > /tmp/$n || break; done; echo $n"
    assert 900 < int(anyone.record("sh", "-c", script).stdout) <= 1024


def test_a_mount_at_shared_memory_stays(anyone):
    (anyone.folder / "shared").mkdir()
    (anyone.folder / "shared/note").write_text("hi")
    anyone.limit("{scratch: 1MiB}", "mounts: [{source: shared, target: /dev/shm}]")
    assert anyone.record("cat", "/dev/shm/note").stdout == "hi"


def test_a_mount_below_shared_memory_is_refused(anyone):
    anyone.plan("{scratch: 1MiB}", "mounts: [{source: workspace, target: /dev/shm/a}]")
    assert "another `target`" in anyone.record("true", expect=2).stderr
    assert not (anyone.folder / "run.evpack").exists()


def test_a_run_that_has_used_up_its_processes_can_be_stopped(anyone):
    anyone.limit("{processes: 24}")
    with anyone.live(PYTHON, "-c", FORKS) as (recorder, started):
        # The sandbox's first process and the command are the other two.
        assert started == "22"
        anyone.run("evpack", "stop")
        assert recorder.wait() == 137
    assert anyone.verdicts() == PROVEN
    assert cgroups_of(recorder) == []


@pytest.mark.parametrize(
    "script",
    [
        f"""{PYTHON} -c 'b"x" * (80 << 20)'""",
        # No process holds this memory, so the kernel may pick the sandbox's first.
        "head -c 80M /dev/zero > /tmp/a",
    ],
    ids=["process", "files"],
)
def test_running_out_of_memory_leaves_a_proven_pack(with_cgroups, script):
    with_cgroups.limit("{memory: 32MiB}")
    assert with_cgroups.record("sh", "-c", script, expect=None).returncode in (1, 137)
    assert with_cgroups.resources() == [{"memory": 32 * MIB}] * 2
    assert with_cgroups.verdicts() == PROVEN


def test_the_cgroups_lie_below_ours_hold_the_sandbox_alone_and_go_with_it(with_cgroups):
    with_cgroups.limit(ALL)
    with with_cgroups.live("sh", "-c", "echo up; read line") as (recorder, _):
        made = cgroups_of(recorder)
        assert {folder.parent for folder in made} == {own_cgroup("memory"), own_cgroup("pids")}
        for folder in made:
            members = (folder / "cgroup.procs").read_text().split()
            assert [Path(f"/proc/{pid}/comm").read_text() for pid in members] == ["sh\n"] * 2
        recorder.kill()
        wait_for(lambda: not any(folder.exists() for folder in made))


def test_a_writable_mount_of_a_cgroup_is_refused(with_cgroups):
    source = Path(tempfile.mkdtemp(dir=own_cgroup("pids")))
    try:
        with_cgroups.plan(ALL, f"mounts: [{{source: {source}, target: /c, writable: true}}]")
        assert "make it read-only" in with_cgroups.record("true", expect=2).stderr
    finally:
        source.rmdir()


def test_root_without_a_cgroup_is_refused_a_limit_on_processes(with_cgroups):
    with_cgroups.plan("{processes: 24}")
    hide = f"mount -t tmpfs none {CGROUPS} && evpack run -o run.evpack -- true"
    result = with_cgroups.run("unshare", "--mount", "sh", "-c", hide, expect=2)
    assert "does not bind root" in result.stderr
    assert "systemd-run --scope -p Delegate=yes" in result.stderr
    assert not (with_cgroups.folder / "run.evpack").exists()
