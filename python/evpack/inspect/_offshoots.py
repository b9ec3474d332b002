"""Adds the threads, tasks and processes that a sample begins to its attempt's `work`.

A job in a pool counts wherever the sample submits it. The others count only within a call of a
tool, since Inspect and its libraries begin lasting ones of their own in whichever sample is first.
"""

import asyncio
import contextlib
import multiprocessing
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from multiprocessing.process import BaseProcess
from typing import Any

from anyio._backends._asyncio import AsyncIOBackend, WorkerThread
from inspect_ai.model import Model, _call_tools

from evpack._wrap import Original, Seam
from evpack.inspect._recorder import recorder
from evpack.inspect._work import Work

_of_tool: ContextVar[Work | None] = ContextVar("evpack_work", default=None)


@contextlib.contextmanager
def _within(work: Work | None) -> Iterator[None]:
    token = _of_tool.set(work)
    try:
        yield
    finally:
        _of_tool.reset(token)


@contextlib.contextmanager
def _busy(work: Work | None, what: str) -> Iterator[None]:
    done = threading.Event()
    if work:
        work.add(what, lambda: not done.is_set())
    try:
        yield
    finally:
        done.set()


def _inheriting(function: Callable[..., Any]) -> Callable[..., Any]:
    """A thread does not get its maker's context."""
    work = _of_tool.get()

    def run(*args: Any, **kwargs: Any) -> Any:
        with _within(work):
            return function(*args, **kwargs)

    return run if work else function


def _of_sample() -> Work | None:
    attempt = recorder.current()
    return attempt.work if attempt else _of_tool.get()


async def _call_tool(original: Original, arguments: dict[str, Any]) -> Any:
    work = _of_sample()
    with _within(work), _busy(work, "a tool"):
        return await original(**arguments)


async def _generate(original: Original, arguments: dict[str, Any]) -> Any:
    with _busy(_of_sample(), "a call of a model"), _within(None):
        return await original(**arguments)


def _start_thread(original: Original, arguments: dict[str, Any]) -> None:
    thread, work = arguments["self"], _of_tool.get()
    if not work or isinstance(thread, WorkerThread):
        original(thread)
        return
    thread.run = _inheriting(thread.run)
    original(thread)
    work.add("a thread", thread.is_alive)


def _submit(original: Original, arguments: dict[str, Any]) -> Any:
    pool, job, work = arguments["self"], arguments["fn"], _of_sample()
    if isinstance(pool, ThreadPoolExecutor):
        job = _inheriting(job)
    # The workers that it starts are the pool's, and outlive the job.
    with _within(None):
        future = original(pool, job, *arguments.get("args", ()), **arguments.get("kwargs", {}))
    if work:
        work.add("a job in a pool", lambda: not future.done())
    return future


async def _run_in_worker(original: Original, arguments: dict[str, Any]) -> Any:
    work, job = _of_sample(), arguments["func"]

    def run(*args: Any) -> Any:
        with _busy(work, "a job in a pool"):
            return job(*args)

    return await original(**arguments | ({"func": run} if work else {}))


def _create_task(original: Original, arguments: dict[str, Any]) -> Any:
    more = arguments.pop("kwargs", {})
    task = original(**arguments, **more)
    if work := _of_tool.get():
        work.add("an asyncio task", lambda: not task.done())
    return task


def _open_process(original: Original, arguments: dict[str, Any]) -> None:
    original(**arguments)
    if work := _of_tool.get():
        work.add("a process", lambda: _is_unfinished(arguments["self"]))


def _is_unfinished(process: "subprocess.Popen[Any]") -> bool:
    """Leaves its status to be collected by whoever started it."""
    try:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        return process.returncode is None and os.waitid(os.P_PID, process.pid, flags) is None
    except ChildProcessError:
        return False


def _start_process(original: Original, arguments: dict[str, Any]) -> None:
    process = arguments["self"]
    original(process)
    if work := _of_tool.get():
        work.add("a process", lambda: process in multiprocessing.active_children())


SEAMS = [
    Seam(_call_tools, "call_tool", _call_tool),
    Seam(Model, "_generate", _generate),
    Seam(threading.Thread, "start", _start_thread),
    Seam(ThreadPoolExecutor, "submit", _submit, ("fn",)),
    Seam(ProcessPoolExecutor, "submit", _submit, ("fn",)),
    Seam(AsyncIOBackend, "run_sync_in_worker_thread", _run_in_worker, ("func",)),
    Seam(asyncio.BaseEventLoop, "create_task", _create_task),
    Seam(subprocess.Popen, "__init__", _open_process),
    Seam(BaseProcess, "start", _start_process),
]
