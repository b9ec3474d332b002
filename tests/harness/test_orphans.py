"""A recorder that is killed at any moment of its start leaves nothing behind."""

import contextlib
import os
import random
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

pytestmark = pytest.mark.sandbox


def marked(marker):
    """The live processes with the marker in their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (path / "cmdline").read_bytes():
                found.append(int(path.name))
    return found


def leftovers(marker):
    """Gives those processes time to go. It returns any that stay, and ends them."""
    deadline = time.monotonic() + 30
    while (found := marked(marker)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for pid in found:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return found


def start(folder, pack, marker):
    command = ["evpack", "run", "-o", pack, "--", "sh", "-c", "echo up; sleep 600; :", marker]
    return subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )


def sweep(folder, marker, tries):
    """Kills runs at moments all over their start. Returns the recorders' process ids."""
    spans = []
    for number in range(3):
        with start(folder, f"whole-{number}.evpack", marker) as process:
            began = time.monotonic()
            said = process.stdout.readline()
            spans.append(time.monotonic() - began)
            process.kill()
        assert said == b"up\n"
    chance = random.Random(1)
    recorders = []
    for number in range(tries):
        with start(folder, f"{number}.evpack", marker) as process:
            time.sleep(chance.uniform(0, min(spans)))
            # A job runner kills the whole process group.
            chance.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
        recorders.append(process.pid)
    return recorders


def test_no_process_outlives_an_early_kill(drilled):
    marker = f"orphan-{uuid.uuid4()}"
    sweep(drilled, marker, 150)
    assert leftovers(marker) == []


def test_no_cgroup_outlives_an_early_kill(drilled):
    with (drilled / "plan.yaml").open("a") as plan:
        plan.write("  limits: {memory: 64MiB, scratch: 8MiB}\n")
    marker = f"orphan-{uuid.uuid4()}"
    names = tuple(f"evpack-{pid}-" for pid in sweep(drilled, marker, 50))
    assert leftovers(marker) == []
    folders = (Path(folder) for folder, _, _ in os.walk("/sys/fs/cgroup"))
    assert [folder for folder in folders if folder.name.startswith(names)] == []


@pytest.mark.parametrize("ending", ["killed", "refused"])
def test_a_child_that_bubblewrap_never_released_is_killed(drilled, tmp_path, ending):
    """The sweep meets this moment by chance. This stand-in for bwrap stays in it."""
    marker = f"orphan-{uuid.uuid4()}"
    (tmp_path / "bwrap").write_text(
        "#!/bin/bash\n"
        '[ "$1" = --version ] && exec echo bubblewrap 0.8.0\n'
        f"(exec -a {marker} sleep 600) <&- >&- 2>&- 3>&- 4>&- &\n"
        f"echo up; {'wait' if ending == 'killed' else 'exit 1'}\n"
    )
    (tmp_path / "bwrap").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["evpack", "run", "--", "true", marker]
    with subprocess.Popen(
        command, cwd=drilled, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"up\n"
        if ending == "killed":
            process.kill()
    assert process.returncode == (-signal.SIGKILL if ending == "killed" else 2)
    assert leftovers(marker) == []
