"""How soon a site has its workers back from a peer."""

import time
from functools import partial

from bench.figures import SECONDS, AtMost, Figure, Skipped
from bench.harness import SLOTS, Plan, verify, wait_until
from bench.yard import Yard, started_yard
from jobyard.model.spec import Policy

LISTEN = ("--listen", "127.0.0.1:0")
BORROWED = {"end on SIGTERM": ":", "ignore SIGTERM": "trap '' TERM"}


def lending(plan: Plan):
    """local work that arrives at a site whose workers are all lent"""
    with started_yard(plan, *LISTEN) as lender, started_yard(plan, *LISTEN, "--no-local-worker") as borrower:
        for one, other, name in ((lender, borrower, "borrower"), (borrower, lender, "lender")):
            (invitation := one.home / "peer.invitation").write_text(one.client.invitations.for_peer(name))
            other.client.peers.add(invitation)
        try:
            wait_until("the site can lend", lambda: not lender.client.peers.list()[0].reason, seconds=20)
        except TimeoutError:
            yield Skipped("time to its start", lender.client.peers.list()[0].reason)
            return
        waits = plan.in_turn(
            {kind: partial(_take_back, plan, lender, borrower, line) for kind, line in BORROWED.items()}
        )
    for kind, seconds in waits.items():
        name = f"longest time to its start, when the peer's tasks {kind}"
        yield Figure(name, seconds, SECONDS, AtMost(Policy().grace + 1), summarise=max)


def _take_back(plan: Plan, lender: Yard, borrower: Yard, first: str) -> float:
    line = f"{first}; echo started > $JOBYARD_PROGRESS; sleep 600"
    borrower("submit", "--borrow", "--array", f"1-{SLOTS}", "--mem", "64M", "--", "sh", "-c", line, cwd=plan.folder)
    job = borrower.client.job("last")
    wait_until("all is lent", lambda: [task.progress for task in job.status().running] == ["started"] * SLOTS)
    arrived = time.time()
    started = float(lender("run", "--cpus", SLOTS, "--", "date", "+%s.%N").output)
    job.cancel()
    job.wait()
    verify(
        "how the borrowed tasks first ended",
        {each.cause for each in job.attempts() if each.attempt == 1},
        {"preempted"},
    )
    wait_until("the guests have left", lambda: not lender.client.peers.list()[0].lent_cpus)
    return started - arrived
