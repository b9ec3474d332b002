"""Adds the threads, tasks and processes that a sample begins to its attempt's `work`.

A job in a pool counts wherever the sample submits it. The others count only while a tool on the
host is at work, since Inspect and its libraries begin lasting ones of their own in whichever sample
is first.
"""

import asyncio
import contextlib
import multiprocessing
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from multiprocessing.pool import Pool, ThreadPool
from multiprocessing.process import BaseProcess
from typing import Any

from anyio._backends._asyncio import AsyncIOBackend, WorkerThread
from inspect_ai.model import Model, _call_tools

from evpack._wrap import Original, Seam, replace
from evpack.inspect import _copies, _effects, _scope

_FORKS = ("os.fork", "os.forkpty", "os.posix_spawn")
# What these start can go on after they have ended.
_DETACHING = (*_copies.SHELLS, "setsid")

_following: ContextVar[bool] = ContextVar("evpack_following", default=False)


def _of_tool(what: str, is_running: Callable[[], bool]) -> None:
    if scope := _scope.current():
        scope.attempt.work.add(what, is_running)


def _of_sample(what: str, is_running: Callable[[], bool]) -> None:
    if attempt := _scope.attempt():
        attempt.work.add(what, is_running)


def _busy(what: str) -> contextlib.AbstractContextManager[None]:
    attempt = _scope.attempt()
    return attempt.work.busy(what) if attempt else contextlib.nullcontext()


async def _call_tool(original: Original, arguments: dict[str, Any]) -> Any:
    with _busy("a tool"):
        return await original(**arguments)


async def _generate(original: Original, arguments: dict[str, Any]) -> Any:
    with _busy("a call of a model"):
        return await original(**arguments)


def _start_thread(original: Original, arguments: dict[str, Any]) -> None:
    thread = arguments["self"]
    if not _scope.current() or isinstance(thread, WorkerThread):
        original(thread)
        return
    thread.run = _scope.carried(thread.run)
    original(thread)
    _of_tool("a thread", thread.is_alive)


def _as_job(pool: object, function: Original) -> Original:
    if isinstance(pool, ThreadPoolExecutor | ThreadPool):
        return _scope.carried(function)
    _effects.note(_effects.PROCESS)
    return function


def _submit(original: Original, pool: Any, fn: Original, /, *args: Any, **kwargs: Any) -> Any:
    job = _as_job(pool, fn)
    # The workers that it starts are the pool's, and outlive the job.
    with _scope.apart():
        future = original(pool, job, *args, **kwargs)
    _of_sample("a job in a pool", lambda: not future.done())
    return future


def _give_to_pool(original: Original, pool: Any, func: Original, *args: Any, **kwargs: Any) -> Any:
    """Not every kind of result says whether it is ready, but the pool lists those that are not."""
    before = set(pool._cache)
    result = original(pool, _as_job(pool, func), *args, **kwargs)
    unfinished, workers = pool._cache, pool._pool
    jobs = set(unfinished) - before
    _of_sample(
        "a job in a pool",
        lambda: any(job in unfinished for job in jobs) and any(one.is_alive() for one in workers),
    )
    return result


async def _run_in_worker(original: Original, arguments: dict[str, Any]) -> Any:
    job, busy = _scope.carried(arguments["func"]), _busy("a job in a pool")

    def run(*args: Any) -> Any:
        with busy:
            return job(*args)

    return await original(**arguments | {"func": run})


def _create_task(original: Original, arguments: dict[str, Any]) -> Any:
    more = arguments.pop("kwargs", {})
    if not (scope := _scope.current()):
        return original(**arguments, **more)
    with _scope.apart(scope):
        task = original(**arguments, **more)
    scope.attempt.work.add("an asyncio task", lambda: not task.done())
    return task


def _is_unfinished(pid: int) -> bool:
    """Leaves its status to be collected by whoever started it."""
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _open_process(original: Original, arguments: dict[str, Any]) -> None:
    original(**arguments)
    process = arguments["self"]
    _of_tool("a process", lambda: process.returncode is None and _is_unfinished(process.pid))


def _start_process(original: Original, arguments: dict[str, Any]) -> None:
    process = arguments["self"]
    original(process)
    _of_tool("a process", lambda: process in multiprocessing.active_children())


def _fork(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    token = _following.set(True)
    try:
        result = original(*args, **kwargs)
    finally:
        _following.reset(token)
    if pid := result[0] if isinstance(result, tuple) else result:
        _of_tool("a process", lambda: _is_unfinished(pid))
    return result


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Unlike a wrapper, this also sees a function that was imported before the hook began."""
    if event in _FORKS and not _following.get() and (scope := _scope.current()):
        scope.attempt.work.lose("a process")
    if event in _copies.COMMANDS and (attempt := _scope.attempt()):
        with attempt.gap_on_failure():
            words, folder = _copies.COMMANDS[event](*arguments)
            words = list(map(os.fsdecode, words))
            _copies.read_command(attempt, words, os.fsdecode(folder or ""))
        if _scope.current() and any(os.path.basename(word) in _DETACHING for word in words):
            attempt.work.lose("a shell's job")


def listen() -> None:
    sys.addaudithook(_audit)
    for name in ("fork", "forkpty", "posix_spawn", "posix_spawnp"):
        replace(os, name, _fork)
    for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
        replace(executor, "submit", _submit)
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        replace(Pool, name, _give_to_pool)


SEAMS = [
    Seam(_call_tools, "call_tool", _call_tool),
    Seam(Model, "_generate", _generate),
    Seam(threading.Thread, "start", _start_thread),
    Seam(AsyncIOBackend, "run_sync_in_worker_thread", _run_in_worker, ("func",)),
    Seam(asyncio.BaseEventLoop, "create_task", _create_task),
    Seam(subprocess.Popen, "__init__", _open_process),
    Seam(BaseProcess, "start", _start_process),
]
