"""A job as a notebook shows it."""

from collections.abc import Iterable
from html import escape
from itertools import chain, islice
from typing import TYPE_CHECKING

from jobyard.model.tasks import STATES
from jobyard.model.units import counted

if TYPE_CHECKING:
    from jobyard.client.job import Job

SHOWN_TASKS = 10
LONGEST_CELL = 100


def table(job: "Job") -> str:
    """Its counts, and its first tasks: those that have failed before all others."""
    status = job.status()
    states = sorted((state for state in STATES if status.counts[state]), key=lambda state: state != "failed")
    tasks = list(islice(chain.from_iterable(map(job.tasks, states)), SHOWN_TASKS))
    counts = ", ".join(f"{status.counts[state]:,} {state}" for state in states) or "no tasks"
    rows = [_row("td", (each.task, each.item or "", each.state, each.attempts, each.reason)) for each in tasks]
    if status.total > len(tasks):
        rows.append(f'<tr><td colspan="5">and {counted(status.total - len(tasks), "more task")}</td></tr>')
    return (
        f"<table><caption>{_text(f'Job {job.address}, {status.name}')}: {counts}</caption>"
        f"<thead>{_row('th', ('task', 'item', 'state', 'attempts', 'reason'))}</thead>"
        f"<tbody>{''.join(rows)}</tbody></table>"
    )


def _row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _text(text: str) -> str:
    """A notebook would take dollars for mathematics, unless each stands in an element of its own."""
    shown = text[:LONGEST_CELL] + "..." * (len(text) > LONGEST_CELL)
    return escape(shown.encode(errors="backslashreplace").decode()).replace("$", "<span>$</span>")
