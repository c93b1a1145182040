"""A job spread over the workers of a Dask cluster."""

import ctypes
import pickle
import platform
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from houghforest.batch.job import Job, Outcome, Task
from houghforest.errors import InputError

try:
    from distributed import Client, KilledWorker, WorkerPlugin, get_worker
except ImportError:
    raise InputError("a cluster needs Dask: pip install 'houghforest[cluster]'") from None

AHEAD = 4
"""Tasks in flight for each thread of the cluster, so that none waits for its next."""

CONNECT_SECONDS, RECOUNT_SECONDS = 10, 5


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

    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        _reuse_freed_memory()
        self.job.model.prepare()


def _reuse_freed_memory() -> None:
    """Dask has glibc give each freed array back to the system, and asking again costs a sixth of
    the time. These are the limits that glibc reaches when it is left alone."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**26)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def spread(
    client: Any, job: Job, tasks: Iterable[Task | None]
) -> Iterator[Outcome | InputError | None]:
    """`map(job, tasks)`. The scheduler gives the tasks of a worker that dies to the others."""
    name = f"houghforest-{uuid.uuid4().hex}"
    flying: deque[tuple[Any, Task | None]] = deque()
    room, counted = 0, -float("inf")
    try:
        client.register_plugin(_Carrier(job), name=name)
    except (ImportError, AttributeError, pickle.UnpicklingError) as error:
        raise InputError(f"every worker needs this version of houghforest ({error})") from error
    try:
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
            with suppress(OSError):
                client.unregister_worker_plugin(name)


def _run(name: str, *task: Any) -> Outcome | InputError | None:
    carrier: Any = get_worker().plugins[name]
    return carrier.job(Task(*task))


def _result(future: Any, task: Task | None) -> Outcome | InputError | None:
    if task is None:
        return None
    try:
        return future.result()
    except KilledWorker:
        what = task.source if isinstance(task.source, Path) else "a frame of a video"
        return InputError(f"{what}: each worker that took it died; it may need more memory")
