"""Runs tasks on this machine's cores or on a Ray cluster. A task only reads, so it may rerun."""

import collections
import contextlib
import logging
import os
import socket
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from evpack._process import Error

T = TypeVar("T")

RETRIES = 3
_CONNECT_SECONDS = 10
_FETCHES_AT_ONCE = 8


@dataclass(frozen=True)
class Pool:
    submit: Callable[..., Future[Any]]
    # How many tasks may run at once.
    width: Callable[[], int]

    def in_order(self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """The results of tasks that start as `futures` is read. It is read only a little ahead."""
        started: collections.deque[Future[T]] = collections.deque()
        for future in futures:
            started.append(future)
            while len(started) >= self.width():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def overlapped(fetch: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """As `map`, within one task. Fetching a small file is mostly waiting for the store."""
    with ThreadPoolExecutor(_FETCHES_AT_ONCE) as threads:
        return list(threads.map(fetch, *arguments))


@contextlib.contextmanager
def local_pool(jobs: int) -> Iterator[Pool]:
    jobs = jobs or len(os.sched_getaffinity(0))
    threads = ThreadPoolExecutor(jobs)
    try:
        yield Pool(threads.submit, lambda: 2 * jobs)
    finally:
        threads.shutdown(cancel_futures=True)


def _require_answer(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise Error("--address must be HOST:PORT, as `ray start --head` prints it, or `auto`")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Error(f"no Ray cluster answers at {address}: {error}") from None


def _call(task: Callable[..., T], *arguments: object) -> T:
    return task(*arguments)


@contextlib.contextmanager
def ray_pool(address: str, jobs: int) -> Iterator[Pool]:
    if address != "auto":
        _require_answer(address)
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise Error(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        remote = ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(_call)
        yield Pool(
            lambda *call: remote.remote(*call).future(),
            # Asked each time, since nodes come and go.
            lambda: jobs or 2 * max(1, int(ray.cluster_resources().get("CPU", 0))),
        )
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, Error | OSError):
            raise Error(f"on a worker: {cause}") from None
        raise Error(f"a task failed; does every node have evpack[cluster]?\n{error}") from None
    finally:
        ray.shutdown()
