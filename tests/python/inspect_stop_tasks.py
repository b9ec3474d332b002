"""Tasks for test_inspect_stops.py. A sample's id says what it does on its first run."""

import asyncio
import json
import os
import pty
import subprocess
import sys
import threading
import time
from collections import Counter
from multiprocessing.pool import ThreadPool
from pathlib import Path

import anyio
from inspect_ai import Task, eval, eval_retry, eval_set, task
from inspect_ai._control.requeue import requeue_sample
from inspect_ai.dataset import Sample
from inspect_ai.log import transcript
from inspect_ai.log._samples import active_samples, sample_active
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import Score, includes, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolDef
from inspect_ai.util import background, sandbox
from inspect_ai.util._sandbox.local import LocalSandboxEnvironment

SCRATCH = Path(os.environ["SCRATCH"])
FOLDER = SCRATCH / "evidence"
POOL = ThreadPool(4)
SPAWN = os.posix_spawnp
MADE_BEFORE = LocalSandboxEnvironment()


def times_run(name):
    """Notes one more."""
    with open(SCRATCH / "ran", "a+") as file:
        file.write(name + "\n")
        file.seek(0)
        return Counter(file.read().split())[name]


async def until(condition):
    while not condition():
        await anyio.sleep(0.05)


def be_stopped(*options):
    """Stands for a supervisor at another terminal."""
    (note,) = (event for event in transcript().events if event.event == "info")
    target = options or [note.data["attempts"][-1]["run_id"]]
    shell = ["sh", "-c", 'evpack stop "$@" >/dev/null 2>&1 &', "sh", *target]
    subprocess.run(shell, cwd=FOLDER, check=True)


def is_stopped(name, sample):
    return any(FOLDER.glob(f"stopped/{name}_*/{sample}_1"))


def is_over(name, sample):
    running = [(one.sample.id, one.epoch) for one in active_samples()]
    return is_stopped(name, sample) and (sample, 1) not in running


@solver
def work(name, docker):
    async def solve(state, generate):
        case = state.sample_id
        runs = times_run(f"{name}/{case}/{state.epoch}")
        if case == "stopped" and runs == 1 and state.epoch == 1:
            await generate(state)
            be_stopped()
            await (sandbox().exec(["sleep", "600"]) if docker else anyio.sleep(600))
        elif case == "fails-of-it" and runs == 1:
            be_stopped()
            # The event loop hears of the stop only after the error.
            while not is_stopped(name, case):
                time.sleep(0.05)
            raise RuntimeError("the sandbox is gone")
        elif case == "flaky" and runs == 1:
            await until(lambda: is_over(name, "stopped"))
            raise RuntimeError("flaky")
        elif case == "kills" and runs == 1:
            await until(lambda: is_over(name, "stopped"))
            os._exit(9)
        elif case == "requeues":
            await until(lambda: is_over(name, "stopped"))
            while not (await requeue_sample(sample_active().eval_id, "stopped", 1)).get("changed"):
                await anyio.sleep(0.05)
        elif case == "holds":
            be_stopped("--all", "--hold")
            await anyio.sleep(600)
        return await generate(state)

    return solve


@task
def stoppable(name, ids, docker=False, more=0):
    service = {"image": "evpack-test:busybox", "x-local": True, "command": "sleep 600"}
    service |= {"network_mode": "none", "stop_grace_period": "0s", "labels": {"of": name}}
    compose = SCRATCH / f"{name}-compose.yaml"
    compose.write_text(json.dumps({"services": {"default": service}}))
    samples = [Sample("Begin.", id=one) for one in [*ids.split("+"), *map(str, range(more))]]
    return Task(
        samples,
        name=name,
        solver=work(name, docker),
        scorer=includes(),
        sandbox=("docker", str(compose)) if docker else None,
    )


def start_child(how):
    if how == "spawn":
        return os.posix_spawnp("sleep", ["sleep", "600"], os.environ)
    if not (pid := os.fork() if how == "fork" else pty.fork()[0]):
        os.execvp("sleep", ["sleep", "600"])
    return pid


def end_later(pid):
    RELEASES.append(lambda: os.kill(pid, 9))


def lingering(case, at_work):
    """A tool that is stopped while it works."""
    release = threading.Event()

    def finish():
        while not is_stopped("lingering", case):
            time.sleep(0.05)
        time.sleep(0.3)

    async def execute():
        """Works."""
        at_work.set()
        if case == "waits":
            await anyio.sleep(600)
        elif case == "finishes":
            await asyncio.to_thread(finish)
        elif case == "pool":
            await asyncio.to_thread(release.wait)
        elif case == "worker":
            await anyio.to_thread.run_sync(release.wait, abandon_on_cancel=True)
        elif case == "thread":
            threading.Thread(target=release.wait).start()
        elif case == "task":
            asyncio.ensure_future(until(release.is_set))  # noqa: RUF006
        elif case == "process":
            child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
            RELEASES.append(child.stdin.close)
        elif case in ("spawn", "fork", "pty"):
            end_later(start_child(case))
        elif case == "spawned-and-ended":
            os.waitpid(os.posix_spawnp("true", ["true"], os.environ), 0)
            POOL.map(str, [1, 2])
        elif case == "imported-early":
            os.waitpid(SPAWN("true", ["true"], os.environ), 0)
        elif case == "system":
            os.system("true &")
        elif case == "shell":
            subprocess.run(["bash", "-c", "true &"], check=True)
        elif case == "thread-pool":
            POOL.apply_async(release.wait)
        elif case == "imap":
            POOL.imap(release.wait, [None], chunksize=2)
        await anyio.sleep(600)

    RELEASES.append(release.set)
    return ToolDef(execute, name="linger")


RELEASES = []
LINGERING = ["waits", "finishes", "pool", "worker", "thread", "task", "process", "spawn", "fork"]
LINGERING += [
    "pty",
    "spawned-and-ended",
    "imported-early",
    "system",
    "shell",
    "thread-pool",
    "imap",
]


def lingering_task():
    async def supervise(at_work):
        await at_work.wait()
        be_stopped()

    @solver
    def offer():
        async def solve(state, generate):
            if state.sample_id == "last":
                await until(lambda: all(is_over("lingering", case) for case in LINGERING))
                for release in RELEASES:
                    release()
                return state
            at_work = anyio.Event()
            background(supervise, at_work)
            state.tools = [lingering(state.sample_id, at_work).as_tool()]
            return await generate(state)

        return solve

    model = get_model(
        "mockllm/model",
        custom_outputs=lambda *_: ModelOutput.for_tool_call("mockllm/model", "linger", {}),
        memoize=False,
    )
    samples = [Sample("Begin.", id=case) for case in [*LINGERING, "last"]]
    return Task(samples, name="lingering", solver=offer(), model=model)


def code_after_all_task():
    @solver
    def run_code():
        async def solve(state, generate):
            if state.sample_id == "made-later":
                LocalSandboxEnvironment()
            elif state.sample_id == "made-before":
                await MADE_BEFORE.exec(["true"])
            return await generate(state)

        return solve

    samples = [Sample("Begin.", id=case) for case in ("plain", "made-later", "made-before")]
    return Task(samples, name="code", solver=run_code())


def giving_up_task():
    async def execute():
        """Gives up."""
        return ""

    @scorer(metrics=[])
    def graded():
        async def score(state, target):
            return Score(value=(await get_model().generate("Grade it.")).completion)

        return score

    model = get_model(
        "mockllm/model",
        custom_outputs=lambda *_: ModelOutput.for_tool_call("mockllm/model", "give_up", {}),
        memoize=False,
    )
    solvers = [use_tools(ToolDef(execute, name="give_up")), generate()]
    scorers = [includes(), graded()]
    return Task([Sample("Begin.")], name="quits", solver=solvers, scorer=scorers, model=model)


def retry_in_every_way():
    def options(name):
        return {"model": "mockllm/model", "display": "none", "log_dir": f"logs/{name}"}

    eval(stoppable("on-error", "fails-of-it"), retry_on_error=2, **options("on-error"))
    eval(stoppable("requeued", "stopped+requeues"), **options("requeued"))
    later = {"retry_immediate": False, "retry_wait": 0.01}
    eval_set(stoppable("later", "stopped+flaky"), **later, **options("later"))
    (log,) = eval(stoppable("retried", "stopped+flaky"), epochs=2, **options("retried"))
    eval_retry(log, display="none", log_dir="logs/retried")
    eval(stoppable("separate", "stopped"), **options("separate"))
    eval(stoppable("separate", "stopped"), **options("separate"))
    eval([lingering_task(), code_after_all_task()], max_samples=20, **options("others"))


if __name__ == "__main__":
    if sys.argv[1:] == ["quits"]:
        eval(
            giving_up_task(),
            retry_on_error=1,
            message_limit=20,
            display="none",
            log_dir="logs/quits",
        )
    else:
        retry_in_every_way()
