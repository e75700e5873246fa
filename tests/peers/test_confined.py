"""A task that one real site borrows from another."""

import socket

from tests.peers.sites import Site, befriend
from tests.support.foreman import require_confinement
from tests.support.yard import eventually

PRYING = """
cat {home}/precious {home}/server.pem
env
exec 3<>/dev/tcp/127.0.0.1/{port} && echo connected
tr a-z A-Z < question > answer
"""


def test_it_reads_neither_the_lenders_home_nor_the_borrowers_environment_and_reaches_no_port(found):
    require_confinement()
    borrower, lender = found("borrower"), found("lender")
    (lender.home / "precious").write_text("of the lender")
    lender.add_worker("idle", "--cpus", 1, "--mem", "2G")
    befriend(borrower, lender)
    borrower.env["PRIVATE"] = "of the borrower"
    (borrower.folder / "question").write_text("yes")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        line = PRYING.format(home=lender.home, port=listener.getsockname()[1])
        files = ("--in", "question", "--out", "answer")
        done = borrower("run", "--borrow", "--env", "SENT=along", *files, "--", "bash", "-c", line)
    assert (borrower.folder / "answer").read_text() == "YES"
    assert [(each["host"], each["cause"]) for each in borrower.attempts("last")] == [("@lender", "ok")]
    assert b"SENT=along" in done.stdout
    assert not any(word in done.stdout for word in (b"of the", b"PRIVATE KEY", b"INVITATION", b"connected"))
    assert (done.stderr.count(b"No such file"), b"Connection refused" in done.stderr) == (2, True)
    eventually(lambda: not lender.processes("jobyard.worker.guest"))


def test_outputs_come_back_no_more_open_than_the_submitters_umask(found):
    require_confinement()
    borrower, lender = found("borrower"), found("lender")
    lender.add_worker("idle", "--cpus", 1, "--mem", "2G")
    befriend(borrower, lender)
    borrower.bash(
        "--borrow --out out", "mkdir out; umask > out/plain; touch out/open; chmod 6777 out/open", umask=0o027
    )
    assert borrower.read("out/plain") == "0027\n"
    assert [borrower.mode(name) for name in ("out", "out/plain", "out/open")] == [0o750, 0o640, 0o750]


def test_a_user_who_is_not_trusted_runs_only_sandboxed_tasks_and_is_told_so(found, tmp_path):
    require_confinement()
    site = found("site")
    site.add_worker("c1", "--confine")
    with Site("ann", tmp_path / "ann") as ann:
        ann("join", site.write("for-ann", site("invite", "user", "ann").stdout))
        assert "With --sandbox" in ann.why(ann.submit("--", "true"))
        assert ann("run", "--sandbox", "--", "id", "-un").stdout == b"confined\n"


def test_a_site_whose_workers_do_not_lend_says_so(found):
    borrower, lender = found("borrower"), found("lender")
    lender.add_worker("mine", "--no-lend")
    befriend(borrower, lender)
    assert "not to lend" in lender.peers()["borrower"]["reason"]
