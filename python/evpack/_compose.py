"""Finds the containers that a harness started with Compose."""

import asyncio
import subprocess

from evpack._process import Error


async def containers_of(project: str, service: str) -> list[str]:
    """The ids of the project's containers, with that of the agent's `service` first."""
    label = "com.docker.compose."
    columns = (
        f'{{{{.ID}}}} {{{{.Label "{label}service"}}}} {{{{.Label "{label}container-number"}}}}'
    )
    command = ["docker", "ps", "--all", "--no-trunc", f"--filter=label={label}project={project}"]
    listed = await asyncio.to_thread(
        subprocess.run, [*command, "--format", columns], input="", capture_output=True, text=True
    )
    rows = [line.split() for line in listed.stdout.splitlines()]
    # Of several replicas, `docker compose exec` takes the first.
    rows.sort(key=lambda row: (row[1] != service, row[1], int(row[2])))
    if listed.returncode or not rows or rows[0][1] != service:
        why = listed.stderr.strip() or "it is not running"
        raise Error(f"evpack cannot find the container of the service {service}: {why}")
    return [row[0] for row in rows]
