"""What goes into a sandbox, what comes back, and what is left."""

import os
from pathlib import Path

import pytest

from tests.pipelines.site import contents, until
from tests.support.hosts import require_unshare
from tests.support.yard import eventually


def test_only_what_is_declared_goes_in_and_comes_back(site):
    site.write("sent", "1"), site.write("kept", "2")
    hosts_own = site.write("../absolute", "3")
    line = f"ls -A; cat sent {hosts_own} > out; echo > stray; echo > sent"
    site.bash(f"--sandbox --in sent --in {hosts_own} --out out", line)
    assert site("logs", "last").stdout == b"sent\n"
    site.await_no_staging()
    assert contents(site.folder) == {"sent": b"1", "kept": b"2", "out": b"13"}


def test_modes_empty_things_and_odd_names_survive_both_ways(site):
    modes = {"run me": 0o751, "-rf": 0o600, "new\nline": 0o444, os.fsdecode(b"\xff*"): 0o640, ".hidden/é": 0o666}
    for name, mode in modes.items():
        site.write(f"in/{name}", name * 9000, mode)
    site.write("in/empty", ""), site.write("nothing", "")
    (site.folder / "in/hollow").mkdir(0o750)
    site.bash(
        "--sandbox --in in/ --in nothing --out out/ --out none --out bare", "cp -a in out; mv nothing none; mkdir bare"
    )
    assert contents(site.folder / "out") == contents(site.folder / "in")
    assert {name: site.mode(f"out/{name}") for name in modes} == modes
    assert site.mode("out/hollow") == site.mode("in/hollow")
    assert (site.read("none"), os.listdir(site.folder / "bare")) == ("", [])


def test_links_are_followed_both_ways(site):
    site.write("real/a", "1")
    site.shell("mkdir in; ln -s ../real in/folder; ln -s ../real/a in/file; ln -s gone in/broken; ln -s . in/loop")
    site.bash("--sandbox --in in --out tree --out file", "ln -s in tree; ln -s in/file file")
    assert contents(site.folder / "tree") == {"folder/a": b"1", "file": b"1"}
    assert not (site.folder / "file").is_symlink()


def test_streams_cwd_setup_and_a_program_that_is_sent(site):
    site.write("sub/feed", "fed\n")
    site.script("sub/tool", "cat; echo $GREETING >&2")
    options = "--sandbox --cwd sub --in tool --stdin feed --stdout logs/out --stderr logs/err"
    site.run(f"{options} --setup 'export GREETING=hello'", "./tool")
    assert contents(site.folder / "sub/logs") == {"out": b"fed\n", "err": b"hello\n"}


def test_a_failure_publishes_nothing_and_its_stream_files_become_its_logs(site):
    site.write("out", "earlier")
    site.bash("--sandbox --out out --stdout log", "echo said; echo half > out; exit 3", expect=3)
    assert site("logs", "last").stdout == b"said\n"
    assert contents(site.folder) == {"out": b"earlier"}


@pytest.mark.parametrize("ending", ["success", "failure", "missing output", "cancel"])
def test_nothing_is_left_behind(site, ending):
    last = {"success": "echo > b", "failure": "false", "missing output": "true", "cancel": until("never")}[ending]
    job = site.begin(
        "--sandbox --out a --out b", f"mkdir -p x/y; chmod 500 x; echo > a; pwd > {site.folder}/at; {last}"
    )
    [sandbox] = site.await_file("at")
    if ending == "cancel":
        site("cancel", job)
    site("wait", job, expect=int(ending != "success"))
    assert not Path(sandbox).exists()
    site.await_no_staging()
    assert site.has("a") == (ending == "success")


@pytest.mark.parametrize("elsewhere", [False, True], ids=["one disk", "another disk"])
def test_an_output_replaces_whatever_had_its_name(site, elsewhere, request):
    if elsewhere:
        (site.folder / "results").symlink_to(request.getfixturevalue("other_disk"))
    for name in ("folder/old", "was a file", "file"):
        site.write(f"results/{name}", "old")
    (site.folder / "results/was a folder").mkdir()
    options = (
        "--sandbox --out results/folder --out 'results/was a folder' --out 'results/was a file' --out results/file"
    )
    site.bash(options, "cd results; mkdir folder 'was a file'; echo | tee folder/a 'was a '{file/a,folder} file")
    assert contents(site.folder / "results") == dict.fromkeys(
        ["folder/a", "was a file/a", "was a folder", "file"], b"\n"
    )
    assert len(os.listdir(site.folder / "results")) == 4


@pytest.mark.parametrize("outputs", ["--out d --out d/a", "--out d/a --out d"])
def test_an_output_may_lie_in_another(site, outputs):
    site.bash(f"--sandbox {outputs} --stdout d/log", "echo a > d/a; echo b > d/b; echo said")
    assert contents(site.folder / "d") == {"a": b"a\n", "b": b"b\n", "log": b"said\n"}


def test_the_directory_itself_is_never_replaced(site):
    site.write("precious", "1")
    assert site("run", "--sandbox", "--out", ".", "touch", "new", expect=None).returncode != 0
    site.await_no_staging()
    assert contents(site.folder) == {"precious": b"1"}


def test_folders_are_made_under_the_submitters_umask(site):
    for umask in (0o077, 0o002):
        site.bash(f"--sandbox --out {umask}/deep/out", f"echo > {umask}/deep/out", umask=umask)
        modes = [site.mode(f"{umask}{rest}") for rest in ("", "/deep", "/deep/out")]
        assert modes == [0o777 & ~umask, 0o777 & ~umask, 0o666 & ~umask]


def test_a_pipe_is_not_sent_as_an_empty_file(site):
    os.mkfifo(site.folder / "pipe")
    [attempt] = site.run("--sandbox --in pipe", "cat", "pipe", expect=None)
    assert (attempt["cause"], attempt["error"]) == ("start", "cannot stage pipe: a pipe or a device cannot be sent")


def test_an_output_that_cannot_be_put_in_place_fails_its_task(site):
    site.write("results", "a file")
    [attempt] = site.bash("--sandbox --out results/a", "echo > results/a", expect=1)
    assert attempt["cause"] == "output"
    assert "results" in attempt["error"]


def test_permissions_bind_an_ordinary_user(yard):
    if os.geteuid() == 0:
        require_unshare("--user", "true")
        yard.prefix = ["unshare", "--user"]  # where root has no privileges
    yard.write("ref/a", "1", 0o444), yard.write("secret", "2", 0o000)
    yard.bash("--sandbox --in ref --in ref/a --out out", "cp -a ref out; chmod 555 out")
    assert yard.mode("out/a") == 0o444
    for sandbox in ("", "--sandbox"):
        [attempt] = yard.run(f"{sandbox} --in secret", "true", expect=None)
        assert attempt["cause"] == "start"
        assert "secret: Permission denied" in attempt["error"]


def test_replay_overwrites_a_published_output_only_with_force(site):
    for sandbox in ("", "--sandbox"):
        site.write("data", "first")
        site.bash(f"{sandbox} --cache --in data --out out", "cp data out; pwd")
        site.write("data", "second")
        assert b"--force" in site("replay", "last", expect=2).stderr
        assert site.read("out") == "first"
        where = site("replay", "last", "--force").stdout.decode().strip()
        assert site.read("out") == "second"
        assert (where == str(site.folder)) == (not sandbox) == os.path.exists(where)
        (site.folder / "out").unlink()
        site("replay", "last")
        assert site.read("out") == "second"
    site.await_no_staging()


def test_replay_needs_no_force_for_what_a_failure_left(site):
    site.bash("--out out", "echo half > out; test -e mended && echo whole > out", expect=1)
    site.write("mended", "")
    site("replay", "last")
    assert site.read("out") == "whole\n"


def test_replay_publishes_only_what_passes_the_check(site):
    site.write("data", "bad")
    site.run("--in data --out out --check 'grep -q good out'", "cp", "data", "out", expect=1)
    assert b"rejected" in site("replay", "last", expect=1).stderr
    assert not site.has("out")
    site.write("data", "good")
    site("replay", "last")
    eventually(lambda: sorted(os.listdir(site.folder)) == ["data", "out"])


def test_replay_sends_what_the_attempts_host_was_sent(site):
    site.write("near", "1"), site.write("far", "2")
    site.write(
        "job.jdf", "job:\ntask:\ninit: if (host = here) then\nput near x\nelse\nput far x\nendif\nremote: cat x\n"
    )
    assert site("run", "-f", "job.jdf").stdout == site("replay", "last").stdout == b"1"
