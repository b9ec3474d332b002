"""Starts and ends an attempt with its Docker sandbox."""

import subprocess
from typing import Any

import anyio
from inspect_ai.log._samples import ActiveSample
from inspect_ai.util._sandbox.docker.docker import DockerSandboxEnvironment

from evpack._process import Error
from evpack.inspect._recorder import recorder
from evpack.inspect._wrap import Original, Seam


def environments(sample: ActiveSample) -> list[object]:
    """The providers' own objects, which Inspect hides behind proxies."""
    return [getattr(proxy, "_sandbox", proxy) for proxy in sample.sandbox_environments.values()]


async def _containers(agent: Any) -> list[str]:
    """The containers of the agent's Compose project, with the agent's own first."""
    label = "com.docker.compose."
    columns = (
        f'{{{{.ID}}}} {{{{.Label "{label}service"}}}} {{{{.Label "{label}container-number"}}}}'
    )
    project = f"label={label}project={agent._project.name}"
    command = ["docker", "ps", "--all", "--no-trunc", "--filter", project, "--format", columns]
    listed = await anyio.run_process(command, stdin=subprocess.DEVNULL, check=False)
    rows = [line.split() for line in listed.stdout.decode().splitlines()]
    # Of several replicas, `docker compose exec` takes the first.
    rows.sort(key=lambda row: (row[1] != agent._service, row[1], int(row[2])))
    if listed.returncode or not rows or rows[0][1] != agent._service:
        why = listed.stderr.decode(errors="replace").strip() or "it is not running"
        raise Error(f"evpack cannot find the container of the service {agent._service}: {why}")
    return [row[0] for row in rows]


async def _sample_init(original: Original, arguments: dict[str, Any]) -> Any:
    sample = recorder.recorded_sample()
    if attempt := recorder.current():
        attempt.gap("the sample started a second sandbox, which nobody watched")
    started = await original(**arguments)
    # A provider that is derived from Docker's may run its commands anywhere.
    if attempt or not sample or arguments["cls"] is not DockerSandboxEnvironment:
        return started
    attempt = recorder.add(sample)
    attempt.environments, attempt.containers_exist = list(started.values()), True
    try:
        await recorder.start(attempt, await _containers(attempt.environments[0]))
    except BaseException:
        with anyio.CancelScope(shield=True):
            task, config = arguments["task_name"], arguments["config"]
            await DockerSandboxEnvironment.sample_cleanup(task, config, started, False)
            await recorder.finish(sample.sample_uuid)
        raise
    return started


async def _sample_cleanup(original: Original, arguments: dict[str, Any]) -> None:
    attempt = recorder.current()
    if not attempt or attempt.environments != list(arguments["environments"].values()):
        await original(**arguments)
        return
    await attempt.end()
    await original(**arguments)
    attempt.containers_exist = arguments["interrupted"]


SEAMS = [
    Seam(DockerSandboxEnvironment, "sample_init", _sample_init, ("task_name", "config")),
    Seam(
        DockerSandboxEnvironment, "sample_cleanup", _sample_cleanup, ("environments", "interrupted")
    ),
]
