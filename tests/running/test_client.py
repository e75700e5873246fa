"""`jobyard.Client`, as a Python program uses it."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import jobyard
from tests.running.tasks import AWAIT_GO, go


@pytest.fixture
def client(yard, monkeypatch):
    """It has no server yet."""
    monkeypatch.chdir(yard.folder)
    for name in ("JOBYARD_HOME", "TEST_MARK"):
        monkeypatch.setenv(name, yard.env[name])
    with jobyard.Client() as client:
        yield client


def output(job):
    job.wait()
    return b"".join(job.logs())


def test_the_first_submission_starts_the_server(client, yard):
    paths = [yard.folder / name for name in ("a b", "\udcff")]
    for path in paths:
        path.touch()
    assert not client.server_status().running
    job = client.submit(["gzip", "{item}"], each=paths, mem="1G")
    assert job.wait() is True
    assert sorted(os.listdir()) == ["a b.gz", "\udcff.gz"]
    assert [(task.item, task.state) for task in job.tasks()] == [(str(path), "succeeded") for path in paths]


def test_a_failure_is_a_result_and_a_refusal_an_exception(client):
    job = client.submit("exit {task}", shell=True, array=range(3))
    assert job.wait() is False
    assert [attempt.exit_code for attempt in job.attempts()] == [0, 1, 2]
    assert client.job(f"{job.id}.0").wait() is True
    with pytest.raises(jobyard.Refused, match="CPUs"):
        client.submit(["true"], cpus=1000)
    with pytest.raises(jobyard.Refused):
        client.job(99)
    assert client.job("last").id == job.id


def test_a_wait_that_times_out_leaves_job_and_client_as_they_were(client, yard):
    job = client.submit(AWAIT_GO, shell=True)
    for timeout in (0, 0.05):
        with pytest.raises(TimeoutError):
            job.wait(timeout)
    go(yard)
    assert job.wait() is True


def test_each_submission_takes_the_environment_of_its_moment(client, monkeypatch):
    jobs = []
    for value in ("first", "second"):
        monkeypatch.setenv("A", value)
        jobs.append(client.submit(["printenv", "A"]))
    assert [output(job) for job in jobs] == [b"first\n", b"second\n"]


def test_jobs_of_one_connection_keep_their_own_items(client):
    first, second = (client.submit(["echo", "{item}"], each=items, hold=True) for items in (["a", "b"], ["c"]))
    first.release()
    assert output(first) == b"a\nb\n"
    first.forget()
    second.release()
    assert output(second) == b"c\n"


def test_long_listings_are_whole_across_their_pages(client):
    job = client.submit(["echo", "{item}"], each=range(1200))
    assert output(job).split() == [b"%d" % item for item in range(1200)]
    assert [attempt.task for attempt in job.attempts()] == [task.task for task in job.tasks()]
    held = [client.submit(["true"], hold=True).id for _ in range(30)]
    assert [status.id for status in client.jobs(ended=False)] == held[::-1]


def test_threads_share_a_client_from_before_there_is_a_server(client):
    with ThreadPoolExecutor(4) as threads:
        outputs = threads.map(lambda n: output(client.submit(["echo", "{item}"], each=[n])), range(40))
        assert list(outputs) == [b"%d\n" % n for n in range(40)]


def test_one_threads_wait_does_not_hold_up_anothers_cancel(client):
    job = client.submit(AWAIT_GO, shell=True)
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(job.wait, 60)
        job.cancel()
        assert waiting.result() is False


def test_forked_processes_that_inherit_a_client_get_their_own_answers(client):
    def ask_often(job):
        assert {job.status().id for _ in range(200)} == {job.id}

    jobs = [client.submit(["true"], hold=True) for _ in range(3)]
    children = [multiprocessing.get_context("fork").Process(target=ask_often, args=[job], daemon=True) for job in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join(20)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0, 0]
    ask_often(jobs[0])


def test_a_client_outlasts_a_restart_of_the_server(client, yard):
    job = client.submit(f"{AWAIT_GO}; echo done", shell=True)
    yard("server", "restart")
    go(yard)
    assert output(job) == b"done\n"
