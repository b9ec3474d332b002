"""Drills the stop path once for each kind of sandbox that some Inspect tasks use."""

import argparse
import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from evpack._process import Error, program
from evpack.inspect._commands import count, has_inspect, tell


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m evpack.inspect.drill", description=__doc__)
    parser.add_argument("tasks", nargs="+", metavar="TASK", help="as for `inspect eval`")
    parser.add_argument("-T", action="append", metavar="NAME=VALUE", help="an argument of the task")
    parser.add_argument("--task-config", metavar="FILE", help="a file of such arguments")
    parser.add_argument("--sandbox", metavar="TYPE[:CONFIG]", help="as for `inspect eval`")
    parser.add_argument("--model", default="none", help="for a task that depends on its model")
    parser.add_argument("--duty", metavar="DURATION", help="how long you are on duty; 8h")
    parser.add_argument("--dead-man", action="store_true", help="drill the dead-man switch instead")
    return parser.parse_intermixed_args(argv)


async def _drill(arguments: argparse.Namespace, folder: Path) -> int:
    from evpack.inspect._kinds import Kinds, load_tasks

    options = ["--duty", arguments.duty] if arguments.duty else []
    options += ["--dead-man"] * arguments.dead_man
    status = 0
    with Kinds() as kinds:
        for task in load_tasks(arguments):
            await kinds.add(task)
        for kind in kinds.found():
            tell(f"{count(kind.samples, 'sample')} with {kind.words}, such as {kind.example}")
            if not kind.drill:
                tell("no drill can make that provable; use Docker, or no sandbox")
                status = max(status, 3)
                continue
            command = [program("evpack"), "drill", *kind.drill, *options]
            environment = os.environ | kind.variables
            ran = subprocess.run(command, cwd=folder, env=environment, check=False)
            if ran.returncode:
                status = ran.returncode if status in (0, 3) else status
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    if not has_inspect():
        return 2
    from inspect_ai._util.dotenv import init_dotenv

    init_dotenv()
    # Loading a task may run an eval's hooks, which have nothing to record here.
    folder = Path(os.environ.pop("EVPACK_DIR", "")).expanduser().resolve()
    os.environ["EVPACK_DIR"] = ""
    if not (folder / "plan.yaml").is_file():
        tell(f"{folder} has no plan.yaml; set EVPACK_DIR to a folder that `evpack init` made")
        return 2
    try:
        return asyncio.run(_drill(arguments, folder))
    except Error as error:
        tell(str(error))
    # A task's own code may raise anything.
    except Exception as error:
        tell(
            f"{' '.join(arguments.tasks)}: Inspect cannot load it ({type(error).__name__}: {error})"
        )
    return 2


if __name__ == "__main__":
    sys.exit(main())
