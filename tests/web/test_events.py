"""`events`, and `status --watch`."""

import json

from tests.support.hosts import let_go, started, submit_gated


def gist(event):
    return event["event"], event["job"], event.get("cause") or event.get("state")


def test_events_come_in_order_and_go_on_from_any_cursor(yard):
    yard("run", "--retries", 1, "--", "test", "-e", "mended", expect=1)
    yard("run", "--sandbox", "--out", "made", "--", "touch", "made")
    (yard.folder / "mended").touch()
    yard("retry", 1)
    yard("wait", 1)
    events = yard.lines("events")
    assert list(map(gist, events)) == [
        *[("submitted", 1, None), ("attempt", 1, "exit"), ("attempt", 1, "exit"), ("ended", 1, "failed")],
        *[("submitted", 2, None), ("attempt", 2, "ok"), ("ended", 2, "succeeded")],
        *[("reopened", 1, None), ("attempt", 1, "ok"), ("ended", 1, "succeeded")],
    ]
    assert [each["at"] for each in events] == sorted(each["at"] for each in events)
    for at in (0, 3, 7, 9):
        assert yard.lines("events", "--after", events[at]["cursor"]) == events[at + 1 :]
    assert list(map(gist, yard.lines("events", 2))) == list(map(gist, events[4:7]))
    assert b"1.1  attempt 2 on " in yard("events", 1).stdout
    assert b"is not a cursor" in yard("events", "--after", "7", expect=2).stderr
    yard("forget", 1)
    assert {each["job"] for each in yard.lines("events")} == {2}


def test_a_follower_misses_nothing_across_a_restart_and_ends_with_its_job(yard):
    job = submit_gated(yard, "--array", "1-1200", first="[ $JOBYARD_TASK = 1200 ] || exit 0")
    follower = yard.start("events", job, "--follow", "--json")
    events = [json.loads(follower.stdout.readline()) for _ in range(1200)]
    yard("server", "restart")
    let_go(yard)
    events += map(json.loads, follower.stdout)
    assert follower.wait() == 0
    assert sorted(int(each["task"]) for each in events[1:-1]) == list(range(1, 1201))
    assert (events[0]["total"], events[-1]["counts"]["succeeded"]) == (1200, 1200)


def test_a_watched_status_is_shown_again_when_it_changes_until_the_job_ends(yard):
    job = submit_gated(yard)
    started(yard)
    watcher = yard.start("status", job, "--watch")
    assert watcher.stdout.readline() == b"Job 1 is running\n"
    let_go(yard)
    assert [line for line in watcher.stdout if line.startswith(b"Job")] == [b"Job 1 succeeded\n"]
    assert watcher.wait() == 0
    assert b"events --follow --json" in yard("status", "--watch", "--json", expect=2).stderr
