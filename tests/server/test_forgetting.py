"""`forget` gives disk space back."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from jobyard.server.handlers.jobs import FORGOTTEN_ATTEMPTS, FORGOTTEN_JOBS


def megabytes(yard):
    return sum(path.stat().st_blocks * 512 for path in yard.home.rglob("*")) / 1e6


def test_a_task_gives_back_its_part_of_a_pack_and_a_job_all_that_it_had(yard):
    yard("server", "start")
    empty = megabytes(yard)
    large = yard.submit("--array", "1-2", "--", "head", "-c", "20000000", "/dev/urandom")
    small = yard.submit("--array", "1-300", "--", "head", "-c", "30000", "/dev/urandom")
    yard("wait", large, small)
    kept, full = yard("logs", f"{large}.2").stdout, megabytes(yard)
    assert full - empty > 48
    yard("forget", f"{large}.1")
    assert yard("logs", large).stdout == kept and megabytes(yard) < full - 18
    yard("forget", large, small)
    assert megabytes(yard) < empty + 0.5 and (yard.home / "jobyard.db-wal").stat().st_size == 0


def test_more_jobs_than_fit_one_commit_are_all_forgotten(yard):
    client = yard.client()
    held = client.prepare(["true"], hold=True)
    for _ in range(FORGOTTEN_JOBS + 5):
        held.submit().cancel()
    staying = held.submit()
    assert client.forget_older_than(0) == FORGOTTEN_JOBS + 5
    assert [job.id for ended in (True, False) for job in client.jobs(ended=ended)] == [staying.id]


def test_a_step_with_more_attempts_than_fit_one_commit_is_forgotten_whole_and_alone(yard):
    size = FORGOTTEN_ATTEMPTS + 10
    (yard.folder / "job.yaml").write_text(f"steps:\n  a: {{array: 1-{size}, command: ['true']}}\n  b: {{shell: echo}}")
    yard("run", "-f", "job.yaml")
    yard("forget", "1.a")
    assert [attempt["task"] for attempt in yard.attempts(1)] == ["b"]


def test_a_retry_does_not_leave_a_step_half_forgotten(yard):
    steps = f"a: {{array: 1-{4 * FORGOTTEN_ATTEMPTS}, command: ['true']}}, b: {{shell: test -e again && sleep 600}}"
    (yard.folder / "job.yaml").write_text(f"steps: {{{steps}}}")
    yard("run", "-f", "job.yaml", expect=1)
    (yard.folder / "again").touch()
    job, first_task, step = (yard.client().job(address) for address in ("1", "1.a/1", "1.a"))
    with ThreadPoolExecutor() as threads:
        forgetting = threads.submit(step.forget)
        while list(first_task.attempts()) and not forgetting.done():  # without a pause, to come between two commits
            pass
        job.retry()
        forgetting.result()
    assert not list(step.attempts())


def test_a_machine_is_erased_with_the_last_job_that_ran_on_it(yard):
    def machines_after(*command):
        yard(*command)
        yard("server", "stop")
        with closing(sqlite3.connect(yard.home / "jobyard.db")) as database:
            return {id for (id,) in database.execute("SELECT worker_id FROM machines")}

    yard("run", "--", "true")
    [first] = machines_after("run", "--", "true")
    assert first in machines_after("forget", "1")
    assert len(yard.attempts(2)) == 1
    assert first not in machines_after("forget", "2")
