"""What `concurrent.futures` promises of every executor."""

import asyncio
import gc
import itertools
import os
import threading
import traceback
import weakref
from concurrent import futures
from concurrent.futures import CancelledError

import pytest

import jobyard
from tests.calls.functions import gated, go, mark, same
from tests.support.yard import PATIENCE, eventually


def test_submit_passes_on_arguments_of_any_name(pool):
    assert isinstance(pool, futures.Executor)
    assert pool.submit(pow, 2, 8).result() == 256
    assert pool.submit(dict, self=1, fn=2).result() == {"self": 1, "fn": 2}
    assert pool.submit(lambda *each, **named: (each, named), [1], x=2).result() == (([1],), {"x": 2})
    with pytest.raises(TypeError):
        pool.submit(fn=same, value=1)


def test_map_keeps_order_stops_at_the_shortest_and_raises_in_turn(pool):
    assert list(pool.map(pow, range(3000), itertools.repeat(2), chunksize=7)) == [n * n for n in range(3000)]
    assert list(pool.map(same, [])) == []
    results = pool.map(divmod, [1, 1, 1, 1], [2, 3, 0, 5])
    assert [next(results), next(results)] == [(0, 1), (0, 1)]
    with pytest.raises(ZeroDivisionError):
        next(results)
    for option in ("chunksize", "buffersize"):
        with pytest.raises(ValueError, match=option):
            pool.map(same, [1], **{option: 0})


def test_map_submits_everything_before_any_result_is_asked_for(pool, yard):
    results = pool.map(mark, ["a", "b"])
    yard.await_file("b")
    assert list(results) == ["a", "b"]


def test_map_with_a_buffer_takes_only_so_many_items_ahead(pool):
    items = itertools.count()
    results = pool.map(same, items, buffersize=50)
    assert list(itertools.islice(results, 500)) == list(range(500))
    assert next(items) == 550
    assert list(pool.map(same, range(120), buffersize=50)) == list(range(120))


def test_a_map_that_times_out_cancels_what_has_not_started(executor, yard):
    pool = executor(1)
    results = pool.map(gated, ["first", "second"], timeout=0.05)
    yard.await_file("first")
    with pytest.raises(TimeoutError):
        next(results)
    go()
    pool.shutdown()
    assert [task.state for task in pool.job.tasks()] == ["succeeded", "cancelled"]
    assert not os.path.exists("second")


def test_an_exception_comes_back_as_itself_with_its_remote_traceback(pool):
    def fail():
        raise KeyError("lost", 7)

    error = pool.submit(fail).exception()
    assert (type(error), error.args) == (KeyError, ("lost", 7))
    assert 'raise KeyError("lost", 7)' in "".join(traceback.format_exception(error))
    assert "process.py" not in str(error.__cause__)
    assert pool.submit(exec, "raise SystemExit(3)").exception().code == 3
    assert pool.submit(same, 1).result() == 1


def test_what_cannot_be_pickled_fails_its_own_future(pool):
    class Picky(Exception):
        def __init__(self, one, other):
            super().__init__(one)

    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    def raise_picky():
        raise Picky(1, 2)

    assert "pickle" in str(pool.submit(same, threading.Lock()).exception())
    assert "pickle" in str(pool.submit(lambda: threading.Lock()).exception())
    assert isinstance(pool.submit(same, Unloadable()).exception(), ValueError)
    assert isinstance(pool.submit(Unloadable).exception(), ValueError)
    error = pool.submit(raise_picky).exception()
    assert isinstance(error, jobyard.CallFailed)
    assert "raise Picky(1, 2)" in str(error.__cause__)
    assert pool.submit(same, 1).result() == 1


def test_only_a_call_that_has_not_started_can_be_cancelled(executor, yard):
    pool = executor(1)
    list(pool.map(same, range(500)))  # so that the next three travel together
    running, waiting, last = (pool.submit(gated, name) for name in ("running", "waiting", "last"))
    yard.await_file("running")
    heard = []
    waiting.add_done_callback(heard.append)
    assert (running.running(), waiting.running()) == (True, False)
    assert (running.cancel(), waiting.cancel(), waiting.cancel()) == (False, True, True)
    assert futures.wait([waiting], timeout=PATIENCE).done == {waiting}
    with pytest.raises(CancelledError):
        waiting.result()
    go()
    assert (running.result(), last.result(), running.cancel(), running.running()) == ("running", "last", False, False)
    assert heard == [waiting]
    assert not os.path.exists("waiting")


def test_cancel_tells_the_truth_while_calls_race_past(pool):
    every = [pool.submit(mark, number) for number in range(600)]
    cancelled = {number for number in range(599, 0, -7) if every[number].cancel()}
    pool.shutdown()
    assert cancelled == {number for number in range(600) if not os.path.exists(str(number))}
    assert cancelled == {number for number, future in enumerate(every) if future.cancelled()}


def test_wait_and_as_completed(pool, yard):
    slow, failing, quick = pool.submit(gated), pool.submit(divmod, 1, 0), pool.submit(same, 1)
    assert failing in futures.wait([slow, failing], return_when=futures.FIRST_EXCEPTION).done
    assert futures.wait([slow, quick], return_when=futures.FIRST_COMPLETED) == ({quick}, {slow})
    with pytest.raises(TimeoutError):
        slow.result(0.01)
    in_turn = futures.as_completed([slow, quick])
    assert next(in_turn) is quick
    go()
    assert list(in_turn) == [slow]


def test_a_callback_may_fail_or_submit_more(pool):
    chained = futures.Future()
    first = pool.submit(gated)
    first.add_done_callback(lambda _: 1 / 0)
    first.add_done_callback(lambda done: chained.set_result(pool.submit(len, done.result())))
    go()
    assert chained.result(PATIENCE).result() == len("started")


def test_asyncio_runs_calls_in_it(pool):
    async def squares():
        loop = asyncio.get_running_loop()
        return await asyncio.gather(*(loop.run_in_executor(pool, pow, number, 2) for number in range(50)))

    assert asyncio.run(squares()) == [number**2 for number in range(50)]


def test_threads_share_it(pool):
    def use(start):
        numbers = range(start, start + 300)
        submitted = [pool.submit(lambda number: -number, number) for number in numbers]
        return [future.result() + number for future, number in zip(submitted, pool.map(same, numbers), strict=True)]

    with futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(use, range(0, 8000, 1000))) == [[0] * 300] * 8


def test_leaving_the_block_waits_and_leaves_nothing_behind(yard):
    threads = set(threading.enumerate())
    with jobyard.Executor() as pool:
        every = [pool.submit(os.getpid) for _ in range(20)]
    assert all(future.done() for future in every)
    assert set(threading.enumerate()) <= threads
    assert pool.job.wait()
    eventually(lambda: not yard.processes("jobyard.client.calls.process"))
    for refused in (lambda: pool.submit(same, 1), lambda: pool.map(same, [1])):
        with pytest.raises(RuntimeError, match="after shutdown"):
            refused()
    pool.shutdown()


def test_shutdown_need_not_wait_and_may_cancel(executor, yard):
    pool = executor(1)
    running, *waiting = [pool.submit(gated, name) for name in "abcd"]
    yard.await_file("a")
    pool.shutdown(wait=False, cancel_futures=True)
    assert [future.cancelled() for future in (running, *waiting)] == [False, True, True, True]
    go()
    assert running.result() == "a"


def test_an_executor_that_is_dropped_finishes_its_calls_and_ends_its_job(yard):
    pool = jobyard.Executor()
    job, results = pool.job, pool.map(abs, range(-3, 0))
    del pool
    assert list(results) == [3, 2, 1]
    assert job.wait(PATIENCE)


def test_it_keeps_no_argument_result_or_future_alive(pool):
    argument = set("abc")
    future = pool.submit(same, argument)
    references = [weakref.ref(each) for each in (argument, future, future.result())]
    del argument, future
    eventually(lambda: gc.collect() >= 0 and not any(reference() for reference in references))


def test_a_program_waits_for_its_calls_before_it_ends(script, yard):
    script("""
        import jobyard, pathlib, time
        jobyard.Executor().submit(lambda: time.sleep(0.2) or pathlib.Path("done").touch())
    """)
    assert os.path.exists("done")


def test_a_forked_child_is_refused_and_leaves_its_parents_calls_alone(script):
    printed = script("""
        import jobyard, os, time

        def gated():
            while not os.path.exists("go"):
                time.sleep(0.01)
            return "done"

        with jobyard.Executor(1) as pool:
            futures = [pool.submit(gated) for _ in range(2)]
            if not (child := os.fork()):
                try:
                    pool.submit(abs, 1)
                except jobyard.Broken as error:
                    print("forked" in error.cause, futures[1].cancel(), flush=True)
                raise KeyboardInterrupt
            os.waitpid(child, 0)
            open("go", "w").close()
            print(*(future.result() for future in futures))
    """)
    assert printed == "True False\ndone done\n"


def test_bad_arguments_are_refused_and_submit_nothing(yard):
    for error, arguments in [
        (ValueError, {"max_workers": 0}),
        (TypeError, {"initializer": 3}),
        (TypeError, {"initializer": same, "initargs": [threading.Lock()]}),
        (jobyard.Refused, {"memory": "1G"}),
        (jobyard.Refused, {"mem": "plenty"}),
        (jobyard.Refused, {"cpus": 1000}),
    ]:
        with pytest.raises(error):
            jobyard.Executor(**arguments)
    assert yard.lines("status") == []
