"""The container engines that tests can run: where each comes from, and how it is started.

Those that the machine lacks are unpacked into the tests' cache. Nothing else is installed.
"""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

from venvs import cached

# It gets the machine's runc: crun refuses a machine that has both versions of cgroups.
PODMAN = ("podman=5.8.2", "netavark", "aardvark-dns")
# Debian unstable keeps one version of each, so these cannot be pinned. Its runc needs a newer C
# library than Debian 12 has, and the machine's will do.
NEW_DOCKER = ("docker.io", "containerd")

# A command, and the variables that it needs.
Start = tuple[list[str], dict[str, str]]


class Unavailable(Exception):
    """This machine cannot run the engine."""


def from_conda_forge(name: str, *packages: str) -> Path:
    def make(folder: Path) -> None:
        if not shutil.which("micromamba"):
            raise Unavailable(f"there is no micromamba to install {name}")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
        subprocess.run([*create, "-c", "conda-forge", *packages], stdout=2, check=True, timeout=600)

    return cached(name, " ".join(packages), make)


def debian_mirror() -> str:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split() if shutil.which(query[0]) else []
    if not mirrors:
        raise Unavailable("apt knows no mirror of Debian; on Debian, run `apt-get update`")
    return mirrors[0]


def unpack_new_docker(folder: Path) -> None:
    """With an apt state of its own, and none of the machine's hooks."""
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    source = f"deb [signed-by={keys} target=Packages] {debian_mirror()} unstable main\n"
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        state.chmod(0o755)
        for part in ("lists/partial", "archives/partial"):
            (state / part).mkdir(parents=True)
        (state / "sources.list").write_text(source)
        (state / "apt.conf").write_text(
            f'Dir::Etc::SourceList "{state}/sources.list"; Dir::Etc::SourceParts "/dev/null";\n'
            f'Dir::State::Lists "{state}/lists"; Dir::State::Status "/dev/null";\n'
            f'Dir::Cache "{state}"; APT::Sandbox::User "root";\n'
            "#clear APT::Update::Pre-Invoke;\n"
            "#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        for verb in (["update"], ["download", *NEW_DOCKER]):
            apt = ["apt-get", "-qq", "-c", f"{state}/apt.conf", *verb]
            subprocess.run(apt, cwd=state, stdout=2, check=True, timeout=600)
        for package in state.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)


def machines_docker(folder: Path) -> Start:
    settings = {
        "hosts": [f"unix://{folder}/docker.sock"],
        "data-root": f"{folder}/data",
        "exec-root": f"{folder}/exec",
        "pidfile": f"{folder}/docker.pid",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
        "default-address-pools": [{"base": "172.20.0.0/16", "size": 24}],
        # It stands for a second runtime by its name alone.
        "runtimes": {"gvisor": {"path": "runc"}},
        "shutdown-timeout": 1,
    }
    (folder / "daemon.json").write_text(json.dumps(settings))
    return ["dockerd", "--config-file", f"{folder}/daemon.json"], {}


def new_docker(folder: Path) -> Start:
    root = cached("docker-unstable", " ".join(NEW_DOCKER), unpack_new_docker)
    path = f"{root}/usr/sbin:{root}/usr/bin:{os.environ['PATH']}"
    return machines_docker(folder)[0], {"PATH": path}


def podman(folder: Path) -> Start:
    root = from_conda_forge("podman", *PODMAN)
    runc = shutil.which("runc")
    (folder / "containers.conf").write_text(f"""
[containers]
log_driver = "k8s-file"
init_path = "{shutil.which("docker-init")}"
default_ulimits = []
seccomp_profile = "{root}/share/containers/seccomp.json"
[network]
network_backend = "netavark"
firewall_driver = "iptables"
network_config_dir = "{folder}/networks"
default_subnet_pools = [{{base = "172.20.0.0/16", size = 24}}]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
runtime = "runc"
conmon_path = ["{root}/bin/conmon"]
helper_binaries_dir = ["{root}/lib/podman", "{root}/libexec/podman", "{root}/bin"]
tmp_dir = "{folder}/tmp"
image_copy_tmp_dir = "{folder}"
[engine.runtimes]
runc = ["{runc}"]
gvisor = ["{runc}"]
""")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/data"\nrunroot = "{folder}/exec"\n'
    )
    variables = {
        "CONTAINERS_CONF_OVERRIDE": f"{folder}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
        "PATH": f"{root}/bin:{os.environ['PATH']}",
    }
    # No setting moves its cache out of /var/lib.
    serve = 'mount -t tmpfs tmpfs /var/lib; exec podman system service --time=0 "$1"'
    return ["sh", "-ec", serve, "sh", f"unix://{folder}/docker.sock"], variables


@contextlib.contextmanager
def podman_health_checks(path: str) -> Iterator[None]:
    """Stands in for the timers of systemd, without which Podman runs no health check."""
    done = threading.Event()

    def get(target: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection("podman")) as call:
            call.sock = socket.socket(socket.AF_UNIX)
            call.sock.connect(path)
            call.request("GET", f"/v4.0.0/libpod/containers{target}")
            return call.getresponse().read()

    def check() -> None:
        wanted = urllib.parse.quote('{"health":["starting","healthy","unhealthy"]}')
        while not done.wait(0.5):
            # A container may be removed at any moment.
            with contextlib.suppress(OSError, TypeError, http.client.HTTPException):
                for container in json.loads(get(f"/json?filters={wanted}")):
                    get(f"/{container['Id']}/healthcheck")

    threading.Thread(target=check, daemon=True).start()
    try:
        yield
    finally:
        done.set()


# Each takes a new folder for the engine's state, where its socket is docker.sock.
ENGINES: dict[str, Callable[[Path], Start]] = {
    "docker": machines_docker,
    "docker28": new_docker,
    "podman": podman,
}
