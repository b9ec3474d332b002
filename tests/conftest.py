"""Fixtures and markers for the tests of the commands.

The programs come from $EVPACK_BIN, or else build/bin, and are first on PATH.

Fixtures: `run` runs a command, `folder` is a fresh `evpack init` folder, `drilled` is one with a
drill, and `verify` gives packverify's exit code and JSON. Others are in support/:
`docker_engine` and `each_engine` in docker_engine.py, `lab` in docker_lab.py, `site` in
live_runs.py, `inspect_python` in venvs.py, `shifted` in wrong_clock.py, and `vectors` and
`runs` in gate_tools.py.

Markers: `sandbox` skips where bubblewrap cannot work. `full` needs Docker, Ray, a browser or Go,
and runs only with --all. `corpus` reads ../shared and skips without it. With CI=true every other
skip is a failure.
"""

import fcntl
import functools
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("EVPACK_BIN", ROOT / "build" / "bin")).resolve()
CORPUS = ROOT.parent / "shared"
PROVEN = {"reach": "proven", "artifacts": "proven", "stop": "proven"}

os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
# A developer's own keys must not sign the tests' packs.
for role in ("HARNESS", "OBSERVER", "SUPERVISOR", "ARCHIVE"):
    os.environ.pop(f"EVPACK_{role}_KEY", None)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests marked `full`")


def pytest_configure(config):
    for marker in (
        "sandbox: needs a working bubblewrap",
        "full: needs Docker, Ray, a browser, Go, or the tools that run what an agent plants",
        "corpus: reads ../shared",
        "engine: uses a container engine; it is given to each test that does",
    ):
        config.addinivalue_line("markers", marker)
    # The tests of ./dev copy this file alone into a toy project.
    for fixtures in (
        "venvs",
        "docker_engine",
        "docker_lab",
        "kernel_lab",
        "live_runs",
        "tls_lab",
        "gate_tools",
        "wrong_clock",
    ):
        if (ROOT / "tests" / "support" / f"{fixtures}.py").exists():
            config.pluginmanager.import_plugin(fixtures)


def uses_engine(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
    return bool({"engines", "undrilled"} & set(item.fixturenames)) or "docker" in parameters


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(uses_engine, items):
        item.add_marker("engine")
    if not config.getoption("--all"):
        full = [item for item in items if item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=full)
        items[:] = [item for item in items if item not in full]


def lacks_corpus(item):
    return item.get_closest_marker("corpus") and not CORPUS.is_dir()


def pytest_runtest_setup(item):
    if lacks_corpus(item):
        pytest.skip("../shared is absent")
    if item.get_closest_marker("sandbox"):
        require_sandbox()


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI skips no test: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if not lacks_corpus(item):
        fail_if_skipped_in_ci(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())


@functools.cache
def sandbox_works():
    probe = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc"]
    try:
        return subprocess.run([*probe, "true"], capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


def require_sandbox():
    if not sandbox_works():
        pytest.skip("bubblewrap cannot make a sandbox here")


def run_command(*command, expect=0, **options):
    """Runs a command and captures its output as text; `options` go to subprocess.run.

    Fails the test unless the exit code is `expect`. With None, any will do.
    """
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 120}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    result = subprocess.run([str(word) for word in command], check=False, **defaults | options)
    assert expect in (None, result.returncode), (
        f"{command} exited with {result.returncode}, not {expect}\n{result.stdout}\n{result.stderr}"
    )
    return result


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@dataclass
class Verified:
    """What packverify said of one pack."""

    code: int
    pack: dict

    @property
    def integrity(self):
        return self.pack["integrity"]

    @property
    def verdicts(self):
        return {name: claim["verdict"] for name, claim in self.pack["claims"].items()}


def verify_pack(pack, policy=None):
    """Verifies one pack, by default against the policy.yaml beside it."""
    policy = policy or Path(pack).parent / "policy.yaml"
    result = run_command("packverify", "--policy", policy, "--format", "json", pack, expect=None)
    assert result.returncode != 2, result.stderr
    (report,) = json.loads(result.stdout)["packs"]
    return Verified(result.returncode, report)


@pytest.fixture(scope="session")
def sandbox():
    require_sandbox()


@pytest.fixture(scope="module")
def build_folder():
    """Held by the tests that build in build/, since test files run side by side."""
    with open(ROOT / "build" / "tests.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@pytest.fixture(scope="session")
def run():
    return run_command


@pytest.fixture(scope="session")
def verify():
    return verify_pack


@pytest.fixture
def folder(tmp_path):
    run_command("evpack", "init", tmp_path / "eval")
    return tmp_path / "eval"


@pytest.fixture
def drilled(sandbox, folder):
    run_command("evpack", "drill", cwd=folder)
    return folder
