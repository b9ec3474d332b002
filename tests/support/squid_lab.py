"""An image with a real Squid."""

import io
import re
import shutil
import subprocess
import tarfile

import pytest
from docker_engine import busybox_root, docker

SQUID_IMAGE = "evpack-test:squid"


def import_squid(engine):
    """The machine's Squid, on top of BusyBox."""
    squid = shutil.which("squid", path="/usr/sbin:/usr/bin")
    if not squid:
        pytest.skip("squid is not installed")
    archive = io.BytesIO()
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", squid], text=True))
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        with tarfile.open(fileobj=io.BytesIO(busybox_root())) as base:
            for entry in base:
                if entry.name != "etc/passwd":
                    tar.addfile(entry, base.extractfile(entry) if entry.isreg() else None)
        for path in [*libraries, "/usr/share/squid/mime.conf", "/usr/share/squid/icons"]:
            tar.add(path)
        tar.add(squid, "usr/sbin/squid")
        for helper in ("unlinkd", "log_file_daemon"):
            tar.add(f"/usr/lib/squid/{helper}")
        tar.add("/usr/share/squid/errors/templates")
        users = b"root:x:0:0::/root:/bin/sh\nproxy:x:13:13::/:/bin/sh\n"
        entry = tarfile.TarInfo("etc/passwd")
        entry.size = len(users)
        tar.addfile(entry, io.BytesIO(users))
    docker(engine, "import", "-", SQUID_IMAGE, data=archive.getvalue())
