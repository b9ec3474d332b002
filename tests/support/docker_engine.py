"""A private container engine, for tests and benchmarks. It needs root.

The engine has its own network and mount namespaces, so it touches none of the machine's networks
or firewall rules, its mounts end with it, and any number can run at once. Its containers have no
route out. Their process ids are the machine's.

$EVPACK_TEST_ENGINE picks it: `docker` (the machine's, and the default), `docker28` or `podman`.

`python3 tests/support/docker_engine.py` starts one, prints its environment as shell commands, and
keeps it until interrupted. Given a command, it runs that with the engine instead.
"""

import contextlib
import io
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from engine_programs import ENGINES, Unavailable, from_conda_forge, podman_health_checks

IMAGE = "evpack-test:busybox"
# Later builds from conda-forge give their version as "dev", which Inspect refuses.
COMPOSE = "docker-compose=2.40.1"
CHOSEN = os.environ.get("EVPACK_TEST_ENGINE", "")
if CHOSEN and CHOSEN not in ENGINES:
    raise SystemExit(f"$EVPACK_TEST_ENGINE must be one of {', '.join(ENGINES)}")
DEFAULT = CHOSEN or "docker"

# A new /run hides the machine's containerd and Docker. A new /sys would lose the cgroup mounts, so
# only its list of network devices is replaced. The engine writes a key to /etc/docker. A process
# stays beside it to show where its namespaces are, since Podman's own threads move about.
ISOLATE = """
mount -t tmpfs tmpfs /run
mkdir /run/sys
mount -t sysfs sysfs /run/sys
mount --bind /run/sys/class/net /sys/class/net
mount --bind /run/sys/devices/virtual/net /sys/devices/virtual/net
[ ! -d /etc/docker ] || mount -t tmpfs tmpfs /etc/docker
[ -e /etc/resolv.conf ] || install -D /dev/null "$(realpath -m /etc/resolv.conf)"
busybox ip link set lo up
setpriv --pdeathsig KILL sleep infinity &
echo $! >"$0"
exec "$@"
"""


def docker(environment: dict[str, str], *arguments: str, data: bytes = b"") -> str:
    command = ["docker", *arguments]
    result = subprocess.run(
        command, env=environment, input=data, capture_output=True, timeout=120, check=False
    )
    if result.returncode:
        raise RuntimeError(f"{shlex.join(command)}: {result.stderr.decode(errors='replace')}")
    return result.stdout.decode()


def require_machine() -> None:
    for program in ("dockerd", "docker", "busybox", "unshare", "setpriv"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not on PATH")
    probe = subprocess.run(
        ["unshare", "--net", "--mount", "true"], capture_output=True, check=False
    )
    if probe.returncode:
        raise Unavailable("a private Docker engine needs root, and the right to make namespaces")


def provide_compose(environment: dict[str, str]) -> None:
    """Gives the client Compose 2.21 or later, unless the machine has it."""
    with contextlib.suppress(RuntimeError, ValueError):
        version = docker(environment, "compose", "version", "--short").lstrip("v").split(".")
        if (int(version[0]), int(version[1])) >= (2, 21):
            return

    plugins = Path(environment["DOCKER_CONFIG"]) / "cli-plugins"
    plugins.mkdir(parents=True)
    program = from_conda_forge("docker-compose", COMPOSE) / "bin" / "docker-compose"
    (plugins / "docker-compose").symlink_to(program)


def busybox_root() -> bytes:
    """A root file system, as a tar file."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:

        def add(name: str, kind: bytes, mode: int, target: str = "", text: bytes = b"") -> None:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname, entry.size = kind, mode, target, len(text)
            tar.addfile(entry, io.BytesIO(text))

        for name in (".", "bin", "etc", "root", "usr", "var", "var/tmp", "tmp"):
            add(name, tarfile.DIRTYPE, 0o1777 if name.endswith("tmp") else 0o755)
        add("usr/bin", tarfile.SYMTYPE, 0o777, "../bin")
        add("etc/passwd", tarfile.REGTYPE, 0o644, text=b"root:x:0:0::/root:/bin/sh\n")
        add("etc/group", tarfile.REGTYPE, 0o644, text=b"root:x:0:\n")
        # Inspect's bash tool runs `bash --login -c`, which BusyBox's shell understands.
        add("bin/bash", tarfile.REGTYPE, 0o755, text=b'#!/bin/sh\nexec /bin/sh "$@"\n')
        tar.add(str(shutil.which("busybox")), "bin/busybox")
        for applet in subprocess.check_output(["busybox", "--list"], text=True).split():
            if applet not in ("busybox", "bash"):
                add(f"bin/{applet}", tarfile.SYMTYPE, 0o777, "busybox")
    return archive.getvalue()


def start(kind: str, folder: Path) -> "subprocess.Popen[bytes]":
    program, variables = ENGINES[kind](folder)
    # If this process is killed, the engine is told to stop, and takes its containers with it.
    command = ["setpriv", "--pdeathsig", "TERM", "unshare", "--net", "--mount"]
    with open(folder / "engine.log", "wb") as log:
        return subprocess.Popen(
            [*command, "sh", "-ec", ISOLATE, f"{folder}/beside.pid", *program],
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def await_answer(engine: "subprocess.Popen[bytes]", folder: Path, env: dict[str, str]) -> None:
    deadline = time.monotonic() + 120
    while engine.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(RuntimeError):
            docker(env, "version")
            return
        time.sleep(0.2)
    raise Unavailable(f"the engine did not start:\n{(folder / 'engine.log').read_text()[-2000:]}")


def stop(engine: "subprocess.Popen[bytes]", environment: dict[str, str]) -> None:
    # Podman's `rm --force` would wait for each to stop.
    for which, verb in ([], ["kill"]), (["--all"], ["rm", "--force"]):
        with contextlib.suppress(RuntimeError, subprocess.TimeoutExpired):
            if containers := docker(environment, "ps", "--quiet", *which).split():
                docker(environment, *verb, *containers)
    engine.terminate()
    try:
        engine.wait(60)
    except subprocess.TimeoutExpired:
        os.killpg(engine.pid, signal.SIGKILL)
        engine.wait()


@contextlib.contextmanager
def private_engine(kind: str = DEFAULT) -> Iterator[dict[str, str]]:
    """Yields a whole environment, in which `docker` and `docker compose` speak to a new engine.

    EVPACK_TEST_ENGINE is then the kind, and EVPACK_TEST_ENGINE_PID a process in its namespaces.
    """
    require_machine()
    # Not under TMPDIR: the path of a socket has room for 107 bytes.
    with tempfile.TemporaryDirectory(prefix="evpack-", dir="/tmp") as name:
        folder = Path(name)
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(("DOCKER_", "COMPOSE_"))
        }
        environment["DOCKER_HOST"] = f"unix://{folder}/docker.sock"
        environment["DOCKER_CONFIG"] = f"{folder}/client"
        if kind == "podman":
            # It has no BuildKit, and Compose would try to pull one.
            environment |= {"DOCKER_BUILDKIT": "0", "COMPOSE_BAKE": "false"}
        provide_compose(environment)
        engine = start(kind, folder)
        try:
            await_answer(engine, folder, environment)
            environment["EVPACK_TEST_ENGINE"] = kind
            environment["EVPACK_TEST_ENGINE_PID"] = (folder / "beside.pid").read_text().strip()
            docker(environment, "import", "--change", 'CMD ["sh"]', "-", IMAGE, data=busybox_root())
            # Only the whole set of tests has one that needs them.
            timed = kind == CHOSEN == "podman"
            with (
                podman_health_checks(f"{folder}/docker.sock") if timed else contextlib.nullcontext()
            ):
                yield environment
        finally:
            stop(engine, environment)


def beside_engine(environment: dict[str, str]) -> list[str]:
    """Put before a command, it runs that in the network namespace that is the containers' host."""
    return ["nsenter", f"--net=/proc/{environment['EVPACK_TEST_ENGINE_PID']}/ns/net"]


Engines = Callable[[str], dict[str, str]]


@pytest.fixture(scope="session")
def engines() -> Iterator[Engines]:
    """Gives the environment of the engine of a kind, which is started when first asked for."""
    started: dict[str, dict[str, str]] = {}
    with contextlib.ExitStack() as stack:

        def get(kind: str) -> dict[str, str]:
            if kind not in started:
                try:
                    started[kind] = stack.enter_context(private_engine(kind))
                except Unavailable as reason:
                    pytest.skip(str(reason))
            return started[kind]

        yield get


@pytest.fixture(scope="session")
def docker_engine(engines: Engines) -> dict[str, str]:
    """See `private_engine`. The engine has one image, evpack-test:busybox."""
    return engines(DEFAULT)


@pytest.fixture(params=[CHOSEN] if CHOSEN else list(ENGINES))
def each_engine(request: pytest.FixtureRequest, engines: Engines) -> dict[str, str]:
    """As `docker_engine`, but the test runs once on each kind, unless one was chosen.

    The `lab` of a test that has this fixture is on this engine.
    """
    return engines(request.param)


def main(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with private_engine() as environment:
            if command:
                return subprocess.call(command, env=environment)
            for key in ("DOCKER_HOST", "DOCKER_CONFIG", "EVPACK_TEST_ENGINE_PID"):
                print(f"export {key}={environment[key]}", flush=True)
            signal.pause()
    except Unavailable as reason:
        print(reason, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
