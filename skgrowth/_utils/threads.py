"""Threads that stop with their caller. Ctrl-C reaches only the main thread, so the others watch a flag."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_own = threading.local()


class Watch:
    """Calls functions, which `checkpoint` ends once the watch is left."""

    def __init__(self) -> None:
        self.over = False
        self.outer: Watch | None = getattr(_own, "watch", None)

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.over = True

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        before, _own.watch = getattr(_own, "watch", None), self
        try:
            checkpoint()
            return function(*arguments)
        finally:
            _own.watch = before


def checkpoint() -> None:
    watch = getattr(_own, "watch", None)
    while watch is not None:
        if watch.over:
            raise KeyboardInterrupt
        watch = watch.outer


class Threads:
    """For work that comes in many short bursts, such as passes over the data, where joblib's overhead would show."""

    def __init__(self, count: int) -> None:
        self.count, self.pool = count, ThreadPoolExecutor(count) if count > 1 else None

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """The results in order."""
        if self.pool is None:
            yield from map(function, items)
            return
        size = -(-len(items) // (2 * self.count))
        batches = [items[first : first + size] for first in range(0, len(items), size)]
        with Watch() as watch:
            for results in self.pool.map(lambda batch: [watch.call(function, item) for item in batch], batches):
                yield from results


def one_blas_thread() -> AbstractContextManager[Any]:
    """For code that calls numpy's and scipy's BLAS in turn. Each has its own threads, which spin while idle."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes milliseconds."""
    return ThreadpoolController()
