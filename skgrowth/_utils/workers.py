"""Hand tasks to joblib's active backend. On Dask, send the data ahead, once to each worker.

joblib would scatter large arguments anew for each batch of tasks, and lose them with the worker that held them. A
worker plugin stays with the scheduler, which also gives it to workers that join or restart.
"""

import io
import pickle
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial
from math import ceil
from operator import length_hint
from typing import Any
from uuid import uuid4

import joblib
from sklearn.utils import parallel

from skgrowth._utils.threads import Watch

STARTING_SECONDS = 2.0  # that new processes take to import skgrowth, and then some
MANY_SUBJECTS = 20_000  # with these, one task is too long to spend on finding out whether processes pay

_job: ContextVar["Job | None"] = ContextVar("job", default=None)


def n_workers(n_jobs: int | None) -> int:
    """Dask's backend would count the cluster's cores even for 1, and on a worker, whose fellows are busy already."""
    if n_jobs == 1 or ("distributed" in sys.modules and _worker_address()):
        return 1
    return joblib.effective_n_jobs(n_jobs)


def n_threads(n_jobs: int | None) -> int:
    """For work that stays in this process."""
    count = n_workers(n_jobs)
    return min(count, joblib.cpu_count()) if count > 1 else 1


def on_cluster(n_jobs: int | None) -> bool:
    return n_workers(n_jobs) > 1 and (_job.get() or Job()).client is not None


@contextmanager
def one_job() -> Iterator[None]:
    """Until it ends, data that were sent to a cluster stay there for later tasks."""
    job = Job()
    token = _job.set(job)
    try:
        with job:
            yield
    finally:
        _job.reset(token)


def run(
    function: Callable[..., Any],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    data: Sequence[Sized] = (),
    *,
    threads: bool = False,
    n_left: Callable[[], float] | None = None,
) -> Iterator[Any]:
    """The function's result for each task's arguments, in order. `data` are the large objects found among them.

    Tasks that are made as the results come in need `n_left`, which guesses how many are still to come.
    """
    # joblib gets the count, as for threads it would ignore a parallel_config's n_jobs.
    count = n_workers(n_jobs)
    if count == 1:
        yield from (function(*arguments) for arguments in tasks)
        return
    current = _job.get()
    with nullcontext(current) if current else Job() as job, Watch() as watch:
        if not threads and job.client is None and sum(map(len, data)) < MANY_SUBJECTS:
            tasks = iter(tasks if n_left else list(tasks))
            n_left = n_left or partial(length_hint, tasks)
            if not (yield from _until_processes_pay(function, tasks, n_left, count)):
                return
        calls: Iterable[tuple[Any, ...]] = ((function, *arguments) for arguments in tasks)
        call: Callable[..., Any] = watch.call
        if job.client is not None:
            job.send(data)
            call, calls = _call_on_worker, ((job.dumps(each),) for each in calls)
        # scikit-learn's version carries its configuration and the warning filters along, which threads share anyway.
        library, prefer = (joblib, "threads") if threads else (parallel, None)
        # Quick tasks for processes go in batches, so that the models and data that they share are pickled once.
        batch_size = "auto" if job.client is None and not threads else 1
        try:
            runner = library.Parallel(count, prefer=prefer, return_as="generator", batch_size=batch_size)
        except ValueError:  # a backend, such as multiprocessing, that can only return all results at once
            runner = library.Parallel(count, prefer=prefer, batch_size=batch_size)
        yield from runner(library.delayed(call)(*each) for each in calls)


def _until_processes_pay(
    function: Callable[..., Any], tasks: Iterator[tuple[Any, ...]], n_left: Callable[[], float], count: int
) -> Generator[Any, None, bool]:
    """Do the tasks here, until they show that `count` processes would win back their start. Return whether they do."""
    began = time.perf_counter()
    for n_done, arguments in enumerate(tasks, start=1):
        yield function(*arguments)
        spent, left = time.perf_counter() - began, n_left()
        gain = spent / n_done * (left - ceil(left / count))
        if gain > STARTING_SECONDS and spent > STARTING_SECONDS / 4:  # the first few tasks may be the slowest
            return True
    return False


class Job:
    def __init__(self) -> None:
        self.sent: dict[int, tuple[str, object]] = {}  # by id: the plugin's name, and the object, lest its id be reused

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        for name, _value in self.sent.values():
            self.client.unregister_worker_plugin(name)

    @cached_property
    def client(self) -> Any:
        """The default Dask client, if joblib's tasks run on its cluster."""
        distributed = sys.modules.get("distributed")
        if distributed is None:
            return None
        try:
            client = distributed.get_client()
        except ValueError:
            return None
        (found,) = joblib.Parallel(2, prefer="threads")([joblib.delayed(_worker_address)()])
        return client if found is not None and found in client.nthreads() else None

    def send(self, data: Sequence[object]) -> None:
        from distributed import WorkerPlugin

        for value in data:
            if id(value) not in self.sent:
                plugin = type("Data", (WorkerPlugin,), {})()
                plugin.value, name = value, f"skgrowth-data-{uuid4().hex}"
                self.client.register_plugin(plugin, name)
                self.sent[id(value)] = name, value

    def dumps(self, call: tuple[Any, ...]) -> bytes:
        """With the data that were sent replaced by their names."""
        import cloudpickle

        sent, file = self.sent, io.BytesIO()

        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, value: object) -> str | None:
                return sent[id(value)][0] if id(value) in sent else None

        Pickler(file).dump(call)
        return file.getvalue()


def _worker_address() -> str | None:
    from distributed import get_worker

    try:
        return get_worker().address
    except ValueError:
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        from distributed import get_worker

        return get_worker().plugins[name].value


def _call_on_worker(payload: bytes) -> Any:
    function, *arguments = _Unpickler(io.BytesIO(payload)).load()
    return function(*arguments)
