"""Whatever dies while files are on the move, no part of an output gets its final name, and the job ends well."""

import os
import shutil
import signal
from itertools import count

import psutil
import pytest

from jobyard.launch.files import publishing
from tests.pipelines.site import contents, until
from tests.support.yard import alive, eventually

SIZE = 12 << 20  # more than is ever in flight


def courier_of(yard):
    return yard.processes("jobyard.worker", "courier")[0]


def kill(yard, victim, link):
    match victim:
        case "server":
            processes = [psutil.Process(yard.server_pid())]
        case "worker":
            processes = [psutil.Process(link.worker.pid)]
        case "launcher":
            processes = psutil.Process(link.worker.pid).children()
        case "courier":
            processes = [courier_of(yard)]
        case "courier's launcher":
            processes = courier_of(yard).children()
    assert processes
    for process in processes:
        process.kill()
    eventually(lambda: not any(alive(process.pid) for process in processes))


def recover(yard, victim, link):
    link.heal()
    if victim == "worker":
        link.worker = link.join()


@pytest.mark.parametrize("victim", ["server", "worker", "launcher", "courier"])
def test_a_death_during_a_transfer(yard, link, victim):
    for direction, passed in (("in", SIZE // 4), ("out", SIZE + SIZE // 4)):
        yard.write("data", data := os.urandom(SIZE))
        yard.write("out", "earlier")
        link.cut_after(passed)
        job = yard.begin("--sandbox --in data --out out", "cp data out")
        eventually(lambda: link.is_cut)
        if direction == "out":
            eventually(lambda: list(yard.folder.glob(".jobyard-*/*/files/out")))
        kill(yard, victim, link)
        assert yard.read("out") == "earlier"
        recover(yard, victim, link)
        yard("wait", job)
        assert (yard.folder / "out").read_bytes() == data
        assert yard.causes(job) == (["lost", "ok"] if victim in ("worker", "launcher") else ["ok"])
        yard.await_no_staging()


@pytest.mark.parametrize("victim", ["server", "worker", "courier", "courier's launcher"])
def test_a_death_during_a_publication(yard, link, web, victim):
    """Outputs are published in the order of their names, so an upload that hangs holds it up halfway."""
    yard.write("a/old", "old"), yard.write("z/old", "old")
    web.takes_uploads.clear()
    options = f"--out a --out {web.url}/middle --out z --check 'test -e a/new -a -e z/new'"
    job = yard.begin(options, "mkdir a z; echo | tee a/new middle z/new")
    eventually(web.upload_began.is_set)
    kill(yard, victim, link)
    assert (contents(yard.folder / "a"), contents(yard.folder / "z")) == ({"new": b"\n"}, {"old": b"old"})
    assert yard.status(job)["state"] != "succeeded"
    web.takes_uploads.set()
    yard("wait", job)
    assert contents(yard.folder / "a") == contents(yard.folder / "z") == {"new": b"\n"}
    assert contents(web.folder) == {"middle": b"\n"}
    assert yard.causes(job) == ["ok"]
    yard.await_no_staging()


@pytest.mark.parametrize("victim", ["courier", "courier's launcher"])
def test_a_check_that_was_cut_short_is_no_pass(yard, link, victim):
    check = f"echo $$ >> $JOBYARD_ORIGIN/checks; {until(yard.folder / 'go')}; false"
    job = yard.submit("--out", "out", "--check", check, "touch", "out")
    [first] = yard.await_file("checks")
    kill(yard, victim, link)
    eventually(lambda: not alive(first))
    yard.write("go", "")
    yard("wait", job, expect=1)
    assert (yard.causes(job), yard.has("out")) == (["check"], False)


def dies_moving(staged, final, step):
    """Moves it in a process that is killed before so many changes to the file system. False if it needs fewer."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL)
        return code != 0
    steps, code = count(), 1

    def fatal(call):
        return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else call(*a, **k)

    try:
        for name in ("rename", "replace", "mkdir", "rmdir", "unlink", "sendfile"):
            setattr(os, name, fatal(getattr(os, name)))
        publishing.move_whole(bytes(staged), bytes(final))
        code = 0
    finally:
        os._exit(code)


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one disk", "another disk"])
def test_replacing_a_folder_can_be_killed_at_every_step_and_repeated(tmp_path, elsewhere, request):
    staged = tmp_path / "staged"
    final = (request.getfixturevalue("other_disk") if elsewhere else tmp_path) / "results/final"
    old, new = {"a": b"old", "c": b"old"}, {"a": b"new", "b": b"new"}
    for step in count():
        for folder, files in ((staged, new), (final, old)):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for name, content in files.items():
                (folder / name).write_bytes(content)
        died = dies_moving(staged, final, step)
        assert not final.exists() or contents(final) in (old, new)
        publishing.move_whole(bytes(staged), bytes(final))
        assert (contents(final), os.listdir(final.parent)) == (new, ["final"])
        if not died:
            break
    assert step > 5


def test_a_cancel_during_a_transfer_leaves_nothing(yard, link):
    link.cut_after(SIZE // 4)
    job = yard.begin("--sandbox --out out", f"head -c {SIZE} /dev/zero > out")
    eventually(lambda: link.is_cut and list(yard.folder.glob(".jobyard-*/*/files/out")))
    yard("cancel", job)
    link.heal()
    yard("wait", job, expect=None)  # what had ended by itself may still get through
    yard.await_no_staging()
    expected = {"cancelled": None, "succeeded": bytes(SIZE)}[yard.status(job)["state"]]
    assert contents(yard.folder).get("out") == expected
