"""A result that is worked out when it is first asked for."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


class Deferred(Generic[Result]):
    """Until then it holds what the work needs, which may be subjects' data. A copy or a pickle has only the result."""

    def __init__(self, work: Callable[[], Result] | None, result: Any = None) -> None:
        self._work, self._result = work, result

    @classmethod
    def of(cls, result: Result) -> "Deferred[Result]":
        return cls(None, result)

    def get(self) -> Result:
        work = self._work
        if work is not None:
            self._result, self._work = work(), None
        return self._result

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (None, self.get())
