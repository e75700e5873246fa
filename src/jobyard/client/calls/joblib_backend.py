"""Sends joblib's batches to an executor, which is kept from one `Parallel` to the next."""

from collections.abc import Callable
from concurrent.futures import Future
from operator import call
from typing import Any

from joblib.parallel import AutoBatchingMixin, ParallelBackendBase

from jobyard.client.calls.executor import Executor


class Backend(AutoBatchingMixin, ParallelBackendBase):  # type: ignore[misc]
    """Its options are the executor's. A negative `n_jobs` counts back from all that the workers can run at once."""

    default_n_jobs = -1
    supports_retrieve_callback = True

    def __init__(self, nesting_level: int | None = None, **options: Any) -> None:
        super().__init__(nesting_level=nesting_level)
        threads = str(max(1, int(float(options.get("cpus") or 1))))  # or each would start a thread for every core
        self._options = options | {"env": dict.fromkeys(self.MAX_NUM_THREADS_VARS, threads) | options.get("env", {})}
        self._executor: Executor | None = None
        self._limit: int | None = None
        self._executors_limit: int | None = None

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs == 0:
            raise ValueError("n_jobs == 0 has no meaning")
        n_jobs = self.default_n_jobs if n_jobs is None else n_jobs
        # With 1, joblib would do the work here, and a pool that has yet to start its workers never would.
        return n_jobs if n_jobs > 0 else max(self._open()._max_workers + 1 + n_jobs, 2)

    def configure(self, n_jobs: int | None = 1, parallel: object = None, **_: object) -> int:
        self.parallel = parallel
        self._limit = n_jobs if n_jobs and n_jobs > 0 else None
        return self.effective_n_jobs(n_jobs)

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None] | None = None) -> Future[Any]:
        future = self._open().submit(call, func)
        if callback:
            future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()

    def terminate(self) -> None:
        self.reset_batch_stats()

    def abort_everything(self, ensure_ready: bool = True) -> None:
        if executor := self._executor:
            self._executor = None
            executor.job.cancel()
            executor.shutdown(wait=False)

    def _open(self) -> Executor:
        if self._executor is None or self._limit != self._executors_limit:
            self._executor, self._executors_limit = Executor(self._limit, **self._options), self._limit
        return self._executor
