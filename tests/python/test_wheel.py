"""The Python package as its users install it, in new environments outside the checkout."""

import os
import re
import sys
from pathlib import Path

import pytest
from conftest import ROOT

pytestmark = [pytest.mark.full, pytest.mark.sandbox]

# Without ccache's help, a build takes minutes.
BUILD_SECONDS = 1800
RECORD_AND_VERIFY = """
import importlib.metadata, importlib.resources, evpack
with evpack.Writer("own.evpack") as writer:
    writer.source("transcript", vantage="outside")
    writer.append("plan")
assert [record.kind for record in evpack.read("own.evpack")] == ["source", "plan", "seal"]
assert evpack.verify("own.evpack", "policy.yaml").packs[0].integrity == "sealed"
assert evpack.verify("run.evpack", "policy.yaml").ok
assert importlib.resources.files("evpack").joinpath("py.typed").is_file()
assert [e.value for e in importlib.metadata.entry_points(group="inspect_ai")] == ["evpack.inspect"]
print(importlib.metadata.version("evpack"))
"""


@pytest.fixture
def venv(run, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv"


def assert_it_records_and_verifies(run, venv):
    folder = venv.parent / "eval"
    environment = {"PATH": os.pathsep.join([str(venv / "bin"), "/usr/bin", "/bin"])}
    run("evpack", "init", folder, env=environment)

    def use(*command):
        return run(*command, cwd=folder, env=environment).stdout

    use("evpack", "drill")
    use("evpack", "run", "-o", "run.evpack", "--", "sh", "-c", "echo hi > a")
    use("packverify", "--policy", "policy.yaml", "run.evpack")
    assert use("python", "-c", RECORD_AND_VERIFY).strip() in use("evpack", "--version")

    (programs,) = venv.glob("lib/*/site-packages/evpack/_programs")
    libraries = re.findall(r"=> (\S+)", use("ldd", *(programs / "bin").iterdir()))
    outside = {Path(path).name for path in libraries if not path.startswith(str(programs))}
    assert {name.split(".")[0] for name in outside} <= {"libc", "libm"}

    licences = programs / "licences"
    packages = " ".join(path.parent.name for path in licences.glob("*/copyright"))
    for library in ("libidn2", "libprotobuf", "libssl", "libstdc++", "libcli11", "libboost"):
        assert library in packages
    assert any("LESSER GENERAL" in path.read_text() for path in licences.glob("libidn2*/LGPL*"))


def test_the_wheel_records_and_verifies_a_run(run, venv, tmp_path):
    clone = tmp_path / "clone"
    run("git", "clone", "-q", ROOT, clone)
    wheel = clone / run(clone / "dev", "wheel", timeout=BUILD_SECONDS).stdout.strip()
    assert re.fullmatch(r"evpack-[\d.]+-py3-none-linux_\w+\.whl", wheel.name)
    run(venv / "bin" / "pip", "install", "--no-index", wheel)
    run("rm", "-rf", clone)
    assert_it_records_and_verifies(run, venv)


def test_an_install_from_git_records_and_verifies_a_run(run, venv):
    run(venv / "bin" / "pip", "install", f"git+{ROOT.as_uri()}", timeout=BUILD_SECONDS)
    assert_it_records_and_verifies(run, venv)
