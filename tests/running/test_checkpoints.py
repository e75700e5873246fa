"""--checkpoint-at stops a task, and gives its next attempt the folder that it left."""

import pytest

from tests.running.tasks import sh

IN_FOLDER = 'cd "$JOBYARD_CHECKPOINT_DIR"'


def test_a_task_that_saves_when_told_resumes_until_it_is_done(yard):
    count = f"""
        trap 'echo x >>steps; exit 0' TERM; {IN_FOLDER}; touch steps
        echo "$(wc -l <steps) ${{JOBYARD_RESTARTED-fresh}}"
        [ "$(wc -l <steps)" = 2 ] || {{ sleep 300 & wait; }}
    """
    assert yard("run", "--checkpoint-at", "0.7s", *sh(count)).stdout == b"0 fresh\n1 1\n2 1\n"
    assert yard.causes(1) == ["checkpointed", "checkpointed", "ok"]


def test_the_output_of_a_task_is_that_of_all_its_legs(yard):
    legs = sh(f"{IN_FOLDER}; echo leg $JOBYARD_ATTEMPT; echo x >>steps; [ $JOBYARD_ATTEMPT = 3 ] || sleep 300")
    whole, options = b"leg 1\nleg 2\nleg 3\n", ("--checkpoint-at", "0.7s", "--array", "1-2")
    assert yard("run", *options, *legs).stdout == 2 * whole
    assert yard("logs", 1).stdout == 2 * whole
    assert yard("logs", "1.1", "--attempt", 2).stdout == b"leg 2\n"
    yard("run", *options, "--stdout", "{task}.log", *legs)
    assert (yard.folder / "2.log").read_bytes() == whole


@pytest.mark.parametrize("size", [10, 20_000_000])
def test_a_folder_comes_back_as_it_was_left_and_is_dropped_after_success(yard, size):
    carry = f"""
        {IN_FOLDER}
        if [ $JOBYARD_ATTEMPT = 1 ]; then
            mkdir -p a/empty; head -c {size} /dev/urandom >a/data; chmod 700 a/data
            ln -s /no/where link; touch "$(printf 'odd\\377')"
        fi
        find . -printf '%p %y %l\\n' | sort; cksum a/data; stat -c %a a/data
        [ $JOBYARD_ATTEMPT = 2 ]
    """
    yard("run", "--checkpoint-at", "1h", "--retries", 1, *sh(carry))
    left, found = (yard("logs", 1, "--attempt", number).stdout for number in (1, 2))
    assert found == left
    assert b" %d a/data" % size in found
    assert list(yard.home.rglob("checkpoint-*")) == []


def test_three_checkpoints_that_change_nothing_fail_the_task(yard):
    yard("run", "--checkpoint-at", "0.1s", "--", "sleep", 300, expect=None)
    assert yard.causes(1) == ["checkpointed"] * 3
    [task] = yard.lines("tasks", 1)
    assert task["state"] == "failed"
    assert "changed nothing" in task["reason"]


def test_a_task_that_removes_its_folder_starts_afresh(yard):
    spoil = f'{IN_FOLDER}; ls; case $JOBYARD_ATTEMPT in 1) touch spoilt ;; 2) rm -r "$PWD" ;; *) exit ;; esac; false'
    assert yard("run", "--checkpoint-at", "1h", "--retries", 2, *sh(spoil)).stdout == b"spoilt\n"
    assert yard.causes(1) == ["exit", "exit", "ok"]


def test_each_task_resumes_from_its_own_folder_even_after_retry(yard):
    remember = f"{IN_FOLDER}; cat name || {{ echo {{task}} >name; false; }}"
    yard("run", "--array", "1-12", "--checkpoint-at", "1h", *sh(remember), expect=1)
    yard("retry", 1)
    yard("wait", 1)
    assert yard("logs", 1).stdout.split() == [b"%d" % task for task in range(1, 13)]
