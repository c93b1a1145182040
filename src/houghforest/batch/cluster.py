"""A job spread over the workers of a Dask cluster."""

import ctypes
import platform
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from houghforest.batch.job import Task, Work
from houghforest.errors import InputError, InputWarning
from houghforest.io.inputs import warn

try:
    from distributed import Client, KilledWorker, WorkerPlugin, get_worker
except ImportError:
    raise InputError("a cluster needs Dask: pip install 'houghforest[cluster]'") from None

AHEAD = 4
"""Tasks in flight for each thread of the cluster, so that none waits for its next."""

CONNECT_SECONDS, RECOUNT_SECONDS = 10, 5

_warned: ContextVar[list[str]] = ContextVar("warned")


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there ({error})") from error
    with client:
        yield client


class _Carrier(WorkerPlugin):
    """Takes the job once to every worker, also to one that joins later or replaces a dead one."""

    def __init__(self, job: Work) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        _reuse_freed_memory()
        # A worker inside the user's own process warns the user already.
        if not worker.address.startswith("inproc:"):
            _collect_warnings()
        self.job.prepare()


@cache
def _collect_warnings() -> None:
    """From now on, a task's warnings go back with its result, and not to the worker's log.

    `warnings.catch_warnings` would mix up those of the worker's threads.
    """
    show = warnings.showwarning

    def collect(message: Any, category: type[Warning], *where: Any, **named: Any) -> None:
        if issubclass(category, InputWarning) and (warned := _warned.get(None)) is not None:
            warned.append(str(message))
        else:
            show(message, category, *where, **named)

    warnings.showwarning = collect
    warnings.simplefilter("always", InputWarning)


def _reuse_freed_memory() -> None:
    """Dask has glibc give each freed array back to the system, and asking again costs a sixth of
    the time. These are the limits that glibc reaches when it is left alone."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**26)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def spread(client: Any, job: Work, tasks: Iterable[Task | None]) -> Iterator[Any]:
    """`map(job, tasks)`. The scheduler gives the tasks of a worker that dies to the others."""
    name = f"houghforest-{uuid.uuid4().hex}"
    flying: deque[tuple[Any, Task | None]] = deque()
    room, counted = 0, -float("inf")
    try:
        _register(client, _Carrier(job), name)
        for task in tasks:
            if task and isinstance(task.source, Path):
                task = task._replace(source=task.source.absolute())
            flying.append((task and client.submit(_run, name, *task, pure=False), task))
            if time.monotonic() > counted + RECOUNT_SECONDS:
                room, counted = AHEAD * max(sum(client.nthreads().values()), 1), time.monotonic()
            while len(flying) > room:
                yield _result(*flying.popleft())
        while flying:
            yield _result(*flying.popleft())
    except (OSError, CancelledError) as error:
        raise InputError(f"the connection to the Dask scheduler was lost ({error})") from error
    finally:
        flying.clear()
        if client.status == "running":
            # Also after a failed setup, or the scheduler would send the job to each new worker.
            with suppress(Exception):
                client.unregister_worker_plugin(name)


def _register(client: Any, carrier: _Carrier, name: str) -> None:
    try:
        client.register_plugin(carrier, name=name)
    except InputError as error:
        raise InputError(f"on a Dask worker: {error}") from error
    # Unpickling a model on another version can end in any type of error.
    except Exception as error:
        raise InputError(
            f"the Dask workers could not take the model ({error}); each needs this version of "
            "houghforest"
        ) from error


def _run(name: str, *task: Any) -> tuple[Any, list[str]]:
    carrier: Any = get_worker().plugins[name]
    token = _warned.set(warned := list[str]())
    try:
        return carrier.job(Task(*task)), warned
    finally:
        _warned.reset(token)


def _result(future: Any, task: Task | None) -> Any:
    if task is None:
        return None
    try:
        outcome, warned = future.result()
    except KilledWorker:
        return InputError(f"{task.name}: each worker that took it died; it may need more memory")
    for message in warned:
        warn(message)
    return outcome
