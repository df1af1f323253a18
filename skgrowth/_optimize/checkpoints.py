"""Keep the finished pieces of a long job, so that it can be taken up again."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import joblib

from skgrowth._utils.workers import run


def _kept(key: str, name: Hashable, value: Any) -> Any:
    """joblib calls this only if it has no readable result."""
    if value is None:
        raise KeyError(name)
    return value


class CheckpointStore:
    """The caller reads and writes it, so workers need not share its disk. Without a memory it keeps nothing."""

    def __init__(self, memory: joblib.Memory | None = None, key: str = "") -> None:
        self.key = key
        self.cache = None if memory is None or memory.location is None else memory.cache(_kept, ignore=["value"])

    def get(self, name: Hashable) -> Any:
        """None if nothing is kept under the name."""
        with suppress(KeyError):
            return self.keep(name, None)

    def keep(self, name: Hashable, value: Any) -> Any:
        """What is kept under the name, which is the value unless there is something already."""
        return value if self.cache is None else self.cache(self.key, name, value)

    def run(
        self,
        function: Callable[..., Any],
        tasks: Mapping[Any, tuple[Any, ...]],
        n_jobs: int | None,
        data: list[Any],
        *,
        threads: bool = False,
    ) -> Iterator[Any]:
        """`workers.run`, for the named tasks whose results are not kept yet."""
        kept = {name: self.get(name) for name in tasks}
        new = [arguments for name, arguments in tasks.items() if kept[name] is None]
        results = run(function, new, n_jobs if new else 1, data, threads=threads)
        for name, value in kept.items():
            yield self.keep(name, next(results)) if value is None else value
        next(results, None)
