"""Requests that are repeated, cut off or malformed."""

import sqlite3
from contextlib import closing

import pytest

from jobyard.formats.submission import build
from jobyard.model.codec import Text
from jobyard.model.errors import Refused
from jobyard.model.spec import Amendment
from jobyard.wire import requests
from jobyard.wire.frames import MAX_FRAME
from tests.support.wire import Line


def uploaded_pages(yard):
    yard("server", "stop")
    with closing(sqlite3.connect(yard.home / "jobyard.db")) as database:
        return database.execute("SELECT count(*) FROM pages").fetchone()[0]


def upload(line, submission):
    for page in submission.pages:
        line.ask(requests.Upload(page))


@pytest.fixture
def submission(yard):
    yard("server", "start")
    return build(["echo"], {"each": ["a", "b", "c"], "hold": True})


def test_a_submission_sent_twice_makes_one_job_even_across_a_crash(yard, submission):
    def send():
        with Line.client(yard) as line:
            upload(line, submission)
            return line.ask(requests.Submit("the same id", submission.spec))

    answers = [send(), send()]
    yard.kill_server()
    yard("server", "start")
    assert [*answers, send()] == [1, 1, 1]
    assert yard.status("last")["id"] == 1
    assert uploaded_pages(yard) == len(submission.pages)


def test_a_retry_sent_twice_runs_the_task_once_more(yard):
    yard("run", "--", "false", expect=1)
    with Line.client(yard) as line:
        for _ in range(2):
            assert line.ask(requests.Steer("the same id", "retry", Text(1), Amendment())) == 1
            yard("wait", 1, expect=1)
    assert yard.causes(1) == ["exit", "exit"]


@pytest.mark.parametrize("who_dies", ["client", "server"])
def test_an_upload_that_is_cut_off_leaves_nothing(yard, submission, who_dies):
    with Line.client(yard) as line:
        upload(line, submission)
        if who_dies == "server":
            yard.kill_server()
    assert yard.lines("status") == []
    assert uploaded_pages(yard) == 0


@pytest.mark.parametrize("data", [(MAX_FRAME + 1).to_bytes(4), b"\0\0\0\3abc", b"\0\0\0\0"])
def test_a_frame_that_is_too_large_or_senseless_ends_only_its_connection(yard, data):
    yard("server", "start")
    pid = yard.server_pid()
    with Line.client(yard) as line:
        line.socket.sendall(data)
        if b"abc" in data:  # it begins as a value does, though not as a request
            assert "not valid" in line.receive().cause
        assert line.receive() is None
    assert yard.server_pid() == pid


def test_a_value_of_the_wrong_type_is_refused_by_name(yard):
    job = yard.client().submit(["true"])
    with pytest.raises(Refused, match="finished"):
        list(job.tasks("finished"))
    assert job.wait()
