"""What a worker does for an instance of a service."""

import os
import sys
import urllib.request

import pytest

from jobyard.model.orders import Limits
from tests.support.foreman import Foreman
from tests.support.yard import alive

STAY = "exec sleep 300"


@pytest.fixture
def foreman(yard):
    with Foreman(yard, "--address", "127.0.0.1") as foreman:
        yield foreman


def test_an_instance_is_announced_once_it_answers_and_again_after_a_reconnection(yard, foreman):
    (yard.folder / "page").write_text("served")
    server = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $JOBYARD_PORT"
    health = b"exec 3<>/dev/tcp/127.0.0.1/$JOBYARD_PORT && echo $JOBYARD_INSTANCE $JOBYARD_ENDPOINT > checked"
    foreman.start(server, service=True, health=health)
    endpoint = foreman.endpoint()
    assert (
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{endpoint}/page").read() == b"served"
    )
    assert yard.await_file("checked") == ["1", endpoint]
    foreman.reconnect()
    assert [holding.endpoint for holding in foreman.hello.holdings] == [endpoint]
    foreman.stop("cancelled")
    while foreman.endpoint():  # the first may be sent again
        pass
    assert foreman.finish()[0].trouble == "cancelled"


def test_without_a_health_line_it_is_healthy_from_its_start_to_its_end(yard):
    with Foreman(yard) as foreman:
        foreman.start("echo $JOBYARD_PORT; exit 3", service=True)
        (host, port), withdrawn = foreman.endpoint().split(":"), foreman.endpoint()
        record, output = foreman.finish()
    assert (host, withdrawn, record.exit_code, output) == (os.uname().nodename, "", 3, f"{port}\n")


def test_one_that_is_never_healthy_is_stopped_with_the_lines_last_words(foreman):
    record, _ = foreman.run(STAY, service=True, health=b"echo refused >&2; exit 7", init_time=0.5)
    assert record.trouble == "check"
    assert record.error == "it was not healthy within 500ms: --health failed with exit code 7: refused"


def test_one_failed_check_withdraws_it_and_only_three_in_a_row_stop_it(yard, foreman):
    health = b"echo >> checks; [[ $(wc -l < checks) = [14] ]]"
    foreman.start(STAY, service=True, health=health, init_time=1)
    assert [bool(foreman.endpoint()) for _ in range(4)] == [True, False, True, False]
    record, _ = foreman.finish()
    assert record.error == "it failed 3 checks in a row: --health failed with exit code 1"
    assert (yard.folder / "checks").read_text() == "\n" * 7


def test_a_check_leaves_nothing_behind_and_spares_the_instances_own_orphans(yard, foreman):
    orphan = "(setsid env -i sleep 300 & echo $! > {})"
    foreman.start(f"{orphan.format('own')}; {STAY}", service=True, health=orphan.format("stray").encode())
    foreman.endpoint()
    assert (alive(*yard.await_file("own")), alive(*yard.await_file("stray"))) == (True, False)


def test_a_check_that_hangs_or_floods_is_ended(yard, foreman):
    record, _ = foreman.run(
        STAY, service=True, health=b"echo $$ > check; yes busy | head -c 50M; sleep 300", init_time=1
    )
    assert "--health did not end within 10s: busy" in record.error
    assert not alive(*yard.await_file("check"))


def test_what_a_check_uses_does_not_count_toward_the_instances_memory(foreman):
    greedy = f"{sys.executable} -c 'import time; held = b\"x\" * (100 << 20); time.sleep(0.5)'"
    foreman.start(STAY, service=True, health=greedy.encode(), limits=Limits(10, mem=30 << 20))
    foreman.endpoint()
    foreman.stop("cancelled")
    assert foreman.finish()[0].peak < 30 << 20


def test_an_instance_that_ends_during_a_check_does_not_wait_for_it(yard, foreman):
    line, health = "until [ -s check ]; do sleep 0.05; done; exit 4", b"echo $$ > check; exec sleep 300"
    record, _ = foreman.run(line, service=True, health=health)
    assert (record.exit_code, record.leftovers, alive(*yard.await_file("check"))) == (4, 0, False)


def test_an_external_service_is_only_checked(yard, foreman):
    foreman.start("", service=True, health=b"echo $JOBYARD_PORT > port", address="db.example:5432")
    assert (foreman.endpoint(), yard.await_file("port")) == ("db.example:5432", ["5432"])
    foreman.stop("preempted")
    assert (foreman.endpoint(), foreman.finish()[0].trouble) == ("", "preempted")
    record, _ = foreman.run("", service=True, health=b"false", address="db.example:5432", init_time=0.1)
    assert record.trouble == "check"
