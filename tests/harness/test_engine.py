"""What `evpack watch` makes of a real engine's answers.

harness/runtimes/docker/engine_test.cc has the answers that only a mock gives.
"""

import json
import os
import secrets
import socket

import pytest
from conftest import run_command, wait_for
from docker_engine import DEFAULT, IMAGE, docker

pytestmark = pytest.mark.full

ODD = "\x7f \x85 \u2028 \ufffe \U0001f600"


@pytest.fixture
def start(docker_engine):
    """Starts a container with these options, and gives its id."""
    started = []

    def run(*options):
        command = ["run", "-d", "--stop-timeout", "0", "--network", "none", *options]
        started.append(docker(docker_engine, *command, IMAGE, "sleep", "600").strip())
        return started[-1]

    yield run
    for container in started:
        docker(docker_engine, "rm", "--force", "--volumes", container)


@pytest.fixture
def fence_of(folder, docker_engine):
    """Watches a container through an empty run, and gives its first fence."""

    def watch(container):
        command = ["watch", "-o", "p", "--run", secrets.token_hex(16), "--container", container]
        lines = '{"plan": {}}\n{"end": {}}\n{"seal": {}}\n'
        run_command("evpack", *command, input=lines, cwd=folder, env=docker_engine)
        text = run_command("evpack", "cat", folder / "p").stdout
        records = [json.loads(line) for line in text.rstrip("\n").split("\n")]
        assert not any("gap" in record for record in records)
        return next(r["fence_reading"]["fence"] for r in records if "fence_reading" in r)

    return watch


def host_mounts(fence):
    return {m["path"]: m["host_path"] for m in fence["filesystem"]["mounts"] if "host_path" in m}


def test_odd_characters_in_a_mount_are_read_as_they_are(start, fence_of, tmp_path):
    source = tmp_path / ODD
    source.mkdir()
    assert host_mounts(fence_of(start("-v", f"{source}:/{ODD}"))) == {f"/{ODD}": str(source)}


def test_a_link_to_a_name_that_is_not_utf8_leaves_the_mount_in_doubt(start, fence_of, tmp_path):
    target = tmp_path / os.fsdecode(b"\xff")
    target.mkdir()
    (tmp_path / "link").symlink_to(target)
    fence = fence_of(start("-v", f"{tmp_path}/link:/work"))
    assert host_mounts(fence) == {"/work": f"{tmp_path}/\ufffd"}
    assert "could not be examined" in fence["unmodelled"][0]["what"]


@pytest.mark.parametrize(
    "options",
    [
        ["--log-opt", f"tag={ODD}"],
        ["--mount", "type=volume,dst=/v,volume-label=<<=x"],
        ["--mount", f"type=volume,dst=/v,volume-label={'k' * 5000}=x"],
        ["--log-opt", "tag=" + "[" * 20000],
    ],
    ids=["characters", "merge key", "long key", "brackets"],
)
def test_a_setting_that_is_awkward_as_yaml_gives_a_reading(start, fence_of, options):
    if DEFAULT == "podman" and options[0] == "--log-opt":
        pytest.skip("Podman starts no container with a tag for its log file")
    assert "unmodelled" not in fence_of(start(*options))


def test_limits_are_recorded(start, fence_of):
    resources = fence_of(start("--memory", "64m", "--pids-limit", "50"))["resources"]
    assert {key: int(value) for key, value in resources.items()} == {
        "memory": 64 << 20,
        "processes": 50,
    }


def test_the_engine_carries_out_a_kill_whose_client_has_hung_up(start, docker_engine):
    """DockerSandbox::SendKill counts on it."""
    agent = start()
    with socket.socket(socket.AF_UNIX) as call:
        call.connect(docker_engine["DOCKER_HOST"].removeprefix("unix://"))
        call.sendall(f"POST /containers/{agent}/kill HTTP/1.1\r\nHost: docker\r\n\r\n".encode())
    wait_for(lambda: not docker(docker_engine, "ps", "--quiet", "--filter", f"id={agent}"))
