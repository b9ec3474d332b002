"""Two Ray nodes and a SeaweedFS S3 server, on a network of their own that has only loopback.

They share a process namespace too, so all of them end with its first process.
"""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from venvs import ROOT, cached, cached_venv

PACKAGES = ("ray==2.61.0", "pyarrow==27.0.0", "duckdb==2.0.1")
SEAWEEDFS = "seaweedfs=4.18"
# Ray would swap 127.0.0.1 for the address of its route to a public host.
NODE_IP = "127.0.0.2"
ADDRESS = f"{NODE_IP}:6379"
ACCESS_KEY, SECRET_KEY = "auditor", "a-secret-that-opens-only-this-test-server"

UNSHARE = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
# It lives until its standard input closes, which also happens if the tests are killed.
FIRST_PROCESS = """
busybox ip link set lo up
busybox hostname localhost
[ ! -e /etc/resolv.conf ] || mount --bind /dev/null /etc/resolv.conf
echo ready
read -r _
"""

AWAIT_SERVERS = """
import os, time, ray
from pyarrow import fs
store = fs.S3FileSystem(
    endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1", allow_bucket_creation=True
)
while True:
    try:
        store.create_dir("evidence")
        with store.open_output_stream("evidence/ready") as file:
            file.write(b"ready")
        break
    except OSError:
        time.sleep(0.2)
ray.init(os.environ["HEAD"])
while len(ray.nodes()) < 2:
    time.sleep(0.2)
"""


def cluster_python() -> Path:
    return cached_venv("cluster-2.61.0", *PACKAGES)


def seaweedfs() -> Path:
    def make(folder: Path) -> None:
        if not shutil.which("micromamba"):
            pytest.skip("there is no micromamba to install SeaweedFS")
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(folder)]
        subprocess.run([*create, "-c", "conda-forge", SEAWEEDFS], stdout=2, check=True, timeout=600)

    return cached("seaweedfs", SEAWEEDFS, make) / "bin" / "weed"


class Network:
    """The namespaces. `enter` is the start of a command that runs in them, with `environment`."""

    def __init__(self, first_process: int, folder: Path):
        self.folder = folder
        self.first_process = first_process
        enter = f"nsenter -t {first_process} --preserve-credentials -U -n -u -p -m"
        self.enter = ["sh", "-c", f'exec {enter} env -C "$(pwd -P)" "$@"', "sh"]
        self.started: list[subprocess.Popen[bytes]] = []
        self.python = cluster_python()
        # Even with usage reporting off, Ray's head asks the metadata address which cloud it is in,
        # unless this file says.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = {
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT / "python"),
            "AWS_ENDPOINT_URL": "http://127.0.0.1:8333",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
        }

    def start(self, name: str, *command: object, **variables: str) -> None:
        with open(self.folder / f"{name}.log", "wb") as log:
            process = subprocess.Popen(
                [*self.enter, *map(str, command)],
                cwd=self.folder,
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.started.append(process)

    def start_store(self) -> None:
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        user = {"name": "auditor", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = "-ip=127.0.0.1 -dir=/tmp -master.telemetry=false -master.peers=none"
        options += " -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0"
        options += " -s3 -s3.config=/tmp/s3.json -s3.port.iceberg=0"
        # It makes sockets with fixed names in /tmp, so it gets its own. That may hide the program.
        script = 'exec 3<"$0"; mount -t tmpfs tmpfs /tmp; cp s3.json /tmp; cd /tmp; '
        script += f"exec /proc/self/fd/3 server {options}"
        self.start("store", "unshare", "--mount", "sh", "-ec", script, seaweedfs())

    def start_node(self, name: str, hidden: Path, programs: Path) -> None:
        """A node of one core, which cannot see the folder `hidden`. The first is named `head`."""
        role = "--head --include-dashboard=false" if name == "head" else f"--address={ADDRESS}"
        start = f"ray start {role} --block --disable-usage-stats --node-ip-address={NODE_IP}"
        start += " --num-cpus=1 --num-gpus=0 --object-store-memory=100000000"
        script = f'mount -t tmpfs tmpfs "$0"; exec {start}'
        command = ["unshare", "--mount", "sh", "-ec", script, hidden]
        self.start(name, *command, EVPACK_BIN=str(programs), NODE=name)
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in (log := (self.folder / f"{name}.log").read_text()):
            assert self.started[-1].poll() is None and time.monotonic() < deadline, log
            time.sleep(0.1)

    def await_servers(self) -> None:
        subprocess.run(
            [*self.enter, "python", "-c", AWAIT_SERVERS],
            env=self.environment | {"HEAD": ADDRESS},
            check=True,
            timeout=120,
        )

    def tries_to_leave(self) -> int:
        """How often anything asked the kernel for a route to an IPv4 address beyond loopback."""
        names, values = Path(f"/proc/{self.first_process}/net/snmp").read_text().splitlines()[:2]
        return int(values.split()[names.split().index("OutNoRoutes")])


@contextlib.contextmanager
def private_network() -> Iterator[Network]:
    # Not under TMPDIR: the path of a socket has room for 107 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="evpack-", dir="/tmp") as folder,
        subprocess.Popen(
            [*UNSHARE, "sh", "-ec", FIRST_PROCESS], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as holder,
    ):
        if holder.stdout.readline() != b"ready\n":
            pytest.skip("a private network needs BusyBox, and the right to make namespaces")
        first = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text()
        network = Network(int(first), Path(folder))
        try:
            yield network
        finally:
            holder.stdin.close()
            for process in network.started:
                process.wait()
