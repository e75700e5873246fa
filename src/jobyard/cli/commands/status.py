"""`status`."""

import time
from collections.abc import Iterator
from itertools import chain, islice

import click

from jobyard.cli import options, phrases, streams, terminal
from jobyard.cli.jsonlines import show_json
from jobyard.cli.tables import Column, facts, table
from jobyard.cli.text import printable
from jobyard.cli.usage import Command
from jobyard.client import Client
from jobyard.model.tasks import UNFINISHED
from jobyard.model.units import show_duration
from jobyard.model.views import JobStatus, RunningTask

_SCREENFUL = 20
_ENDED_AT_LEAST = 5  # of a screenful, so that a long queue hides no recent failure
_COUNTED_AT_MOST = 500  # of the jobs that are not shown: counting means fetching them

_JOB_COLUMNS: list[Column[JobStatus]] = [
    Column("JOB", lambda job: str(job.id)),
    Column("STATE", lambda job: job.state, state=lambda job: job.state),
    Column("SUCCEEDED", lambda job: f"{job.counts.get('succeeded', 0):,}/{job.total:,}", numeric=True),
    Column("FAILED", lambda job: f"{job.counts.get('failed', 0):,}", numeric=True),
    Column("AGE", lambda job: show_duration(max(1, round(time.time() - job.submitted_at))), numeric=True),
    Column("NAME", lambda job: job.name, elastic=True),
    Column("COMMAND", lambda job: job.command, elastic=True),
]
_RUNNING_COLUMNS: list[Column[RunningTask]] = [
    Column("RUNNING", lambda task: task.task),
    Column("HOST", lambda task: task.host),
    Column("PROGRESS", lambda task: task.progress, elastic=True),
]


@click.command(cls=Command)
@click.argument("address", required=False, metavar="[JOB]")
@click.option("--all", "everything", is_flag=True, help="List every job, however many.")
@click.option("--word", is_flag=True, help="Print only running (until it ends), success or failed.")
@options.json_option
def status(address: str | None, everything: bool, word: bool, as_json: bool) -> None:
    """Show the unfinished and recent jobs, or how one job stands.

    Examples:
      jobyard status
      jobyard status 7
      jobyard status last --json
    """
    client = Client()
    if address is None:
        if word:
            raise click.UsageError("--word needs a job, as in: jobyard status --word 7")
        _list_jobs(client, everything, as_json)
        return
    job = client.job(address)
    if word:
        streams.show([_word(job.status())])
    elif as_json:
        show_json([job.status()])
    else:
        streams.show(_details(job.address, job.status()))


def _list_jobs(client: Client, everything: bool, as_json: bool) -> None:
    unfinished, ended = client.jobs(ended=False), client.jobs(ended=True)
    if as_json:  # programs have no screen, and must not miss an unfinished job
        show_json(chain(unfinished, ended if everything else islice(ended, _SCREENFUL)))
    elif everything:
        streams.show(table(_JOB_COLUMNS, chain(unfinished, ended)))
    else:
        streams.show(_screenful(unfinished, ended))


def _screenful(unfinished: Iterator[JobStatus], ended: Iterator[JobStatus]) -> Iterator[str]:
    latest = list(islice(ended, _ENDED_AT_LEAST))
    shown = [*islice(unfinished, _SCREENFUL - len(latest)), *latest]
    shown += islice(ended, _SCREENFUL - len(shown))
    if not shown:
        yield "There are no jobs. Try: jobyard run -- echo hello"
    yield from table(_JOB_COLUMNS, shown)
    if more := sum(1 for _ in islice(chain(unfinished, ended), _COUNTED_AT_MOST)):
        yield terminal.dim(
            f"... and {'at least ' if more == _COUNTED_AT_MOST else ''}{more} more: jobyard status --all"
        )


def _word(status: JobStatus) -> str:
    if status.state in UNFINISHED:
        return "running"
    return "success" if status.state == "succeeded" else "failed"


def _details(address: str, status: JobStatus) -> Iterator[str]:
    took = show_duration(phrases.age(status))
    yield terminal.in_colour_of(status.state, phrases.standing(address, status))
    yield from facts(
        {
            "name": printable(status.name),
            "command": printable(status.command),
            "tasks": f"{status.total:,}: {phrases.counts(status)}" if status.total > 1 else "",
            "submitted": phrases.moment(status.submitted_at) + ("" if status.ended_at else f", {took} ago"),
            "ended": f"{phrases.moment(status.ended_at)}, after {took}" if status.ended_at else "",
        }
    )
    if status.running:
        yield ""
        yield from table(_RUNNING_COLUMNS, status.running)
        if (more := status.counts.get("running", 0) - len(status.running)) > 0:
            yield terminal.dim(f"... and {more:,} more: {phrases.command_line('tasks', address, '--state', 'running')}")
    if status.state in ("waiting", "held") or status.counts.get("failed"):
        yield f"\nSee: {printable(phrases.command_line('why', address))}"
