"""The thread budget and the progress hook that long jobs share."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from houghforest.errors import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[str, int, int], None]
"""Called with a step's name, the work done and the work in all (0 where that is unknown)."""


def silent(step: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def thread_count(jobs: int | None) -> int:
    """The threads that `jobs` asks for; `None` is every core that this process may use."""
    if jobs is None:
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        return len(cores) or os.cpu_count() or 1
    return whole_number("jobs", jobs)


_lock, _holders, _restore = threading.Lock(), set[object](), ExitStack()
if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread it lacks.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Hold BLAS and OpenCV to one thread, until the last of any concurrent callers leaves.

    Our own threads spend the budget, and threaded BLAS would round differently.
    """
    import cv2

    holder = object()
    with _lock:
        if not _holders:
            _restore.enter_context(_thread_pools().limit(limits=1))
            _restore.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _holders.add(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _restore.close()


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@dataclass(frozen=True)
class Workers:
    """Spreads independent pieces of work over threads.

    No thread outlives a call, so an object that holds one of these is safe to fork and to pickle.
    """

    jobs: int | None = None
    progress: Progress = silent

    def stream(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of `items`, with only a few in memory at a time."""
        threads = thread_count(self.jobs)
        if threads == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(threads)
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(work, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            # A piece of work can take seconds, or a minute if it compiles. Ctrl-C does not wait.
            interrupted = isinstance(sys.exception(), KeyboardInterrupt)
            pool.shutdown(wait=not interrupted, cancel_futures=True)

    def map(
        self, work: Callable[[Item], Result], items: Collection[Item], step: str = ""
    ) -> list[Result]:
        """All the results in order. With a `step` name, progress is reported under it."""
        report = self.progress if step else silent
        report(step, 0, len(items))
        results = []
        for result in self.stream(work, items):
            results.append(result)
            report(step, len(results), len(items))
        return results


@dataclass(frozen=True)
class Runtime(Workers):
    """How to run a model here and now. None of it is saved.

    Attributes:
        weights: A folder to use in place of the downloads.
        device: `"cuda"` computes in floats, which changes results slightly. Nothing else does.
        remember: Keep the networks' outputs in the cache on disk.
    """

    weights: Path | None = None
    device: str = "cpu"
    remember: bool = False

    @property
    def alone(self) -> "Runtime":
        """For one piece of the work that the threads share out."""
        return replace(self, jobs=1, progress=silent)

    def network(self, settings: Any) -> Any:
        """The pretrained network that these settings describe, ready to run."""
        return settings.load(self.weights, thread_count(self.jobs), self.device)
