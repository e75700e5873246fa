"""A worker that serves only while the machine's owner is away."""

import asyncio
import os
import time

from jobyard.worker import presence
from tests.support.hosts import history, let_go, started, submit_gated, without_local_worker
from tests.support.yard import eventually


def test_typing_at_a_terminal_counts_and_its_output_does_not(monkeypatch):
    keyboard, terminal = os.openpty()
    monkeypatch.setattr(presence, "TERMINALS", (os.ttyname(terminal),))
    monkeypatch.setenv("PATH", "/nonexistent")
    os.utime(terminal, (1000, 1000))
    os.write(terminal, b"output\n")
    assert asyncio.run(presence.last_use()) == 1000
    os.write(keyboard, b"input\n")
    os.read(terminal, 100)
    assert asyncio.run(presence.last_use()) > time.time() - 60
    os.close(keyboard)
    os.close(terminal)


def test_tasks_make_way_when_the_owner_returns_to_the_desktop_and_come_back_later(yard):
    def desktop(idle):
        (draft := yard.folder / "draft").write_text(f"IdleHint={idle}\nIdleSinceHint={time.time() * 1e6:.0f}\n")
        draft.rename(yard.folder / "hints")

    (yard.folder / "loginctl").write_text(f"#!/bin/sh\ncat {yard.folder}/hints\n")
    (yard.folder / "loginctl").chmod(0o755)
    yard.env["PATH"] = f"{yard.folder}:{yard.env['PATH']}"
    without_local_worker(yard)
    desktop(idle="no")
    yard.add_worker("desk", "--when-idle", "0.5s")
    job = submit_gated(yard)
    assert yard.counts(job) == {"waiting": 1}
    told = yard("why", job).stdout
    assert (b"owner is there" in told, b"host resume" in told) == (True, False)
    desktop(idle="yes")
    started(yard)
    desktop(idle="no")
    eventually(lambda: yard.counts(job) == {"waiting": 1})
    let_go(yard)
    desktop(idle="yes")
    yard("wait", job)
    assert history(yard, job) == [("desk", "preempted"), ("desk", "ok")]
