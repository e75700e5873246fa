"""`why`, read and obeyed as a user would."""

import re
import sys

import pytest

from tests.support.hosts import await_host, let_go, started, submit_gated, without_local_worker
from tests.support.yard import eventually

SCREEN = 24


def why(yard, address="last"):
    text = yard("why", address).stdout.decode()
    print(text)
    return text


def findings(yard, address="last"):
    return yard.lines("why", address)[0]["findings"]


def obey(yard, verb, expect=0):
    """Types the first command with this verb that `why` suggests."""
    return yard.shell(re.search(rf"\$ (jobyard {verb} .*)", why(yard))[1], expect=expect)


def run_failing(yard, *arguments):
    yard("wait", yard.submit(*arguments), expect=1, timeout=800)


@pytest.mark.timeout(900)
def test_five_faults_among_100000_tasks_are_named_on_one_screen_and_no_other(yard):
    without_local_worker(yard)
    for name in ("c1", "c2", "c17"):
        yard.add_worker(name, "--cpus", 1, "--mem", "4G")
    line = r"""
        [ $JOBYARD_HOST != c17 ] || { echo "align: error while loading shared libraries: libz.so.1" >&2; exit 127; }
        case $JOBYARD_TASK in
            *77) echo "align: cannot open reads/S$JOBYARD_TASK.fq: No such file or directory" >&2; exit 1;;
            *123) printf "Traceback (most recent call last):\n  File qc.py\nKeyError: 'S$JOBYARD_TASK'\n" >&2; exit 1;;
            *4242) kill -SEGV $$;;
            [2468]5000) exec tail /dev/zero;;
        esac"""
    run_failing(yard, "--array", "1-100000", "--mem", "200M", "--", "sh", "-c", line)
    screen = why(yard)
    assert len(screen.splitlines()) <= SCREEN
    named = {}
    for fault in ("No such file", "KeyError", "SIGSEGV", "out of memory", "on c17 alone"):
        assert fault in screen
        [named[fault]] = [finding for finding in findings(yard) if fault in finding["summary"]]
    assert len(findings(yard)) == 5
    assert sum(finding["count"] for finding in named.values()) == yard.counts(1)["failed"]
    on_c17 = named.pop("on c17 alone")
    assert (on_c17["blame"], on_c17["next"][0]) == ("host", "jobyard host drain c17")
    assert on_c17["count"] <= 30
    for finding, planted in zip(named.values(), (1000, 100, 10, 4), strict=True):
        assert planted - on_c17["count"] <= finding["count"] <= planted
        assert (finding["blame"], "c17" in finding["hosts"]) == ("job", False)


def test_tracebacks_are_grouped_by_their_exception_whatever_ids_they_name(yard):
    (yard.folder / "work.py").write_text(
        "import sys\n"
        "name = sys.argv[1]\n"
        "other = name[::-1] + 'x'\n"
        "if name[0] == 'a': {}[name]\n"
        "if name[0] == 'b': open(f'in/{name}.csv')\n"
        "if name[0] == 'c': raise ValueError(f'sample {other} has no mate')\n"
    )
    names = "\n".join(
        f"{first}{second} it's" if first == "a" else first + second for first in "abcd" for second in "klmnop"
    )
    (yard.folder / "names.csv").write_text(f"name\n{names}\n")
    run_failing(yard, "--each-row", "names.csv", "--key", "name", "--", sys.executable, "-S", "work.py", "{name}")
    assert sorted((each["count"], each["summary"].split()[3]) for each in findings(yard)) == [
        (6, "FileNotFoundError:"),
        (6, "KeyError:"),
        (6, "ValueError:"),
    ]
    for finding in findings(yard):
        assert finding["last_words"].splitlines()[-1].encode() in yard.shell(finding["next"][0], expect=1).stderr
    assert b"18 tasks" in obey(yard, "retry").stdout


def test_messages_that_are_all_different_are_one_finding(yard):
    line = "head -c 60 /dev/urandom | base64 -w0 | tr 0-9+/ ' ' >&2; exit 3"
    run_failing(yard, "--array", "1-100", "--", "sh", "-c", line)
    assert sum(each["count"] for each in findings(yard)) == 100
    assert "exit code 3: various messages" in why(yard)
    assert len(findings(yard)) == 1


def test_endless_kinds_of_failure_still_fit_one_screen(yard):
    run_failing(yard, "--array", "1-40", "--", "sh", "-c", "exit {task}")
    assert len(why(yard).splitlines()) <= SCREEN
    assert sum(each["count"] for each in findings(yard)) == 40
    assert len(obey(yard, "attempts").stdout.splitlines()) >= 40


def test_a_crash_behind_a_shell_is_named_by_its_signal(yard):
    run_failing(yard, "--", "sh", "-c", "sh -c 'kill -SEGV $$'; exit $?")
    assert "SIGSEGV" in why(yard)


def test_a_missing_program_is_named(yard):
    run_failing(yard, "--array", "1-3", "--", "./align-2.1")
    assert "no such program: ./align-2.1" in why(yard)


def test_the_retry_for_want_of_memory_succeeds(yard):
    hog = "import time; hog = b'x' * (100 << 20); time.sleep(1.5)"
    run_failing(yard, "--mem", "50M", "--", sys.executable, "-c", hog)
    assert "out of memory" in why(yard)
    obey(yard, "retry")
    yard("wait", 1)


def test_the_retry_for_want_of_memory_asks_no_more_than_a_host_has(yard):
    yard.configure("[worker]\nmem = '60M'")
    run_failing(yard, "--mem", "50M", "--", "tail", "/dev/zero")
    obey(yard, "retry")
    yard("wait", 1, expect=1)
    assert "No host offers more" in why(yard)


def test_the_retry_for_want_of_time_succeeds(yard):
    run_failing(yard, "--time", "0.5s", "--", "sleep", "0.8")
    assert "out of time" in why(yard)
    obey(yard, "retry")
    yard("wait", 1)


def test_gross_over_asking_is_pointed_out(yard):
    yard.configure("[worker]\nmem = '64G'")
    yard("run", "--mem", "16G", "--time", "2d", "--", "true")
    assert re.search(r"asked 16G, peak \d.*--mem \d+M\.\.16G.*asked 2d, longest", why(yard), re.DOTALL)
    yard("run", "--mem", "100M", "--time", "1m", "--", "true")
    assert findings(yard) == []


@pytest.mark.parametrize("fails", ["[ $((JOBYARD_TASK * 7919 % 11)) -lt 5 ]", "[ $JOBYARD_TASK -gt 1980 ]", "true"])
def test_a_job_that_fails_by_itself_names_no_host(yard, fails):
    without_local_worker(yard)
    for name in ("c1", "c2", "c3"):
        yard.add_worker(name, "--cpus", 1)
    run_failing(yard, "--array", "1-2000", "--", "sh", "-c", f"if {fails}; then echo bad input >&2; exit 1; fi")
    assert [(each["blame"], each["summary"]) for each in findings(yard)] == [("job", "exit code 1: bad input")]


def test_a_bad_stretch_at_the_end_of_an_array_is_not_blamed_on_the_host_that_got_it(yard):
    without_local_worker(yard)
    for name in ("c1", "c2"):
        yard.add_worker(name, "--cpus", 1)
    job = yard.submit("--array", "1-300", "--hold", "--", "sh", "-c", "[ {task} -le 280 ]")
    client = yard.client()
    for task in range(1, 281):
        client.job(f"{job}.{task}").release()
    yard("wait", job, expect=1)
    yard("host", "drain", "c2")
    yard("release", job)
    eventually(lambda: yard.counts(job).get("failed", 0) >= 8)  # enough for the core to suspect it
    assert [each["blame"] for each in findings(yard) if each["state"] in ("failed", None)] == ["job"]


def test_hosts_that_are_broken_alike_are_each_named_also_for_one_task(yard):
    without_local_worker(yard)
    for name in ("c1", "c2", "bad1", "bad2"):
        yard.add_worker(name, "--cpus", 1)
    run_failing(yard, "--array", "1-100", "--", "sh", "-c", "case $JOBYARD_HOST in bad*) exit 1;; esac; sleep 0.05")
    assert sorted(each["next"][0] for each in findings(yard)) == [f"jobyard host drain bad{n}" for n in (1, 2)]
    [one] = findings(yard, findings(yard)[0]["example"])
    assert (one["blame"], one["count"]) == ("host", 1)
    for command in ("jobyard host drain bad1", "jobyard host drain bad2"):
        yard.shell(command)
    obey(yard, "retry")
    yard("wait", 1)


def test_a_host_that_breaks_half_way_is_named_for_its_own_failures_alone(yard):
    without_local_worker(yard)
    for name in ("c1", "c2", "c3"):
        yard.add_worker(name, "--cpus", 1)
    line = """case $JOBYARD_HOST.$JOBYARD_TASK in c3.???) echo No space left on device >&2; exit 1;; esac
        sleep 0.04; case $JOBYARD_TASK in *[05]) echo bad input >&2; exit 1;; esac"""
    run_failing(yard, "--array", "1-260", "--", "sh", "-c", line)
    blamed = {each["blame"]: each for each in findings(yard)}
    assert "on c3 alone" in blamed["host"]["summary"]
    assert blamed["host"]["count"] == yard("logs", 1, "--stderr").stdout.count(b"No space")
    assert "bad input" in blamed["job"]["summary"]


@pytest.mark.parametrize(
    ("option", "words", "verb"), [("--hold", "held", "release"), ("--start=1h", "--start", "alter")]
)
def test_a_job_that_waits_for_its_user_goes_on_with_the_suggested_command(yard, option, words, verb):
    yard.submit(option, "--", "true")
    assert words in why(yard)
    obey(yard, verb)
    yard("wait", 1)


def test_a_job_without_hosts_goes_on_with_the_suggested_commands(yard):
    without_local_worker(yard)
    yard.submit("--", "true")
    assert "no worker has joined" in why(yard)
    obey(yard, "server")
    yard("wait", 1)
    [host] = yard.hosts()
    yard("host", "drain", host)
    yard.submit("--", "true")
    assert f"{host} is draining" in why(yard)
    obey(yard, "host")
    yard("wait", 2)


def test_waiting_for_room_gives_the_amounts_and_who_has_them(yard):
    yard.configure("[worker]\nname = 'c1'\ncpus = 4")
    submit_gated(yard, "--array", "1-5", "--cpus", 1.5, "-j", 2)
    started(yard, task=2)
    assert "--max-running 2 is reached" in why(yard)
    yard.submit("--cpus", 3, "--", "true")
    assert re.search(r"asks for 3 CPUs.*c1, has 1 CPU.*job 1 \(2 running\)", why(yard), re.DOTALL)
    yard.submit("--cpus", 64, "--wait-for-hosts", "--", "true")
    assert re.search(r"64 CPUs.*c1, has 4 CPUs", why(yard))
    let_go(yard)
    yard("wait", 1, 2)


def test_waiting_for_a_host_that_has_gone_says_what_became_of_it(yard):
    without_local_worker(yard)
    yard.add_worker("c1").kill()
    await_host(yard, "c1", "unreachable")
    yard.submit("--", "true")
    eventually(lambda: "c1 is unreachable: its worker died" in why(yard))
