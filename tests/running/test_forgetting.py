"""What is forgotten is gone from every file of the home."""

from tests.running.tasks import AWAIT_GO, sh


def files_of(yard):
    return [path for path in yard.home.rglob("*") if path.is_file() and path.name != "reserve"]


def traces(yard, *texts):
    content = b"".join(path.read_bytes() for path in files_of(yard))
    return [text for text in texts if text.encode() in content]


def test_a_forgotten_job_leaves_no_trace_and_its_neighbours_are_whole(yard):
    secrets = ("inherited-secret", "given-secret", "item-secret", "SMALL-SECRET", "LARGE-SECRET", "LAST-SECRET")
    leak = """
        shout() { tr a-z A-Z; }
        echo small-secret | shout; echo last-secret | shout >&2; : {item}
        [ {task} = 1 ] || yes large-secret | head -n 50000 | shout | tee "$JOBYARD_CHECKPOINT_DIR/state"; false
    """
    options = ("--each-line", "-", "--env", "B=given-secret", "--checkpoint-at", "1h")
    yard("run", "--", "echo", "before")
    yard("run", *options, *sh(leak), input=b"item-secret\nb\n", env=yard.env | {"A": "inherited-secret"}, expect=1)
    yard("run", "--", "echo", "after")
    assert traces(yard, *secrets) == list(secrets)
    yard("forget", 2)
    assert traces(yard, *secrets) == []
    yard("status", 2, expect=2)
    assert [yard("replay", f"{job}.1").stdout + yard("logs", job).stdout for job in (1, 3)] == [
        b"before\nbefore\n",
        b"after\nafter\n",
    ]


def test_a_forgotten_task_leaves_no_output_and_its_siblings_keep_theirs(yard):
    yard("run", "--array", "1-2", *sh("echo small-$((0 + {task})) >&2; yes large-{task} | head -n 50000"))
    yard("forget", "1.1")
    assert traces(yard, "small-1", "large-1", "small-2", "large-2") == ["small-2", "large-2"]
    assert yard("logs", 1).stdout == b"large-2\n" * 50_000
    assert [attempt["task"] for attempt in yard.attempts(1)] == ["2"]


def test_forgetting_gives_the_space_back_and_reuses_no_id(yard):
    def size():
        return sum(path.stat().st_size for path in files_of(yard))

    yard("run", "--array", "1-300", "--", "head", "-c", 20_000, "/dev/zero")
    yard("run", "--", "head", "-c", 5_000_000, "/dev/zero")
    assert size() > 10_000_000
    yard("forget", 1, 2)
    assert size() < 500_000
    assert yard.submit("--", "true") == 3


def test_only_jobs_that_have_ended_long_enough_ago_are_forgotten(yard):
    yard("run", "--", "true")
    running = yard.submit(*sh(AWAIT_GO))
    assert b"has not ended" in yard("forget", running, expect=2).stderr
    yard("forget", "--older-than", "1h")
    assert len(yard.lines("status")) == 2
    yard("forget", "--older-than", "0.001s")
    assert [job["id"] for job in yard.lines("status")] == [running]
