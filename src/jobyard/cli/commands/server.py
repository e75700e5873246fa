"""`server`."""

import click

from jobyard.cli import options, streams
from jobyard.cli.jsonlines import show_json
from jobyard.cli.text import printable
from jobyard.cli.usage import Group
from jobyard.client import Client
from jobyard.model.views import ServerInfo


@click.group(cls=Group)
def server() -> None:
    """Start, inspect or stop the server.

    Any command that needs the server starts it, so you seldom have to.

    Examples:
      jobyard server status
      jobyard server start --listen 0.0.0.0:7341
    """


@server.command()
@click.option("--listen", metavar="HOST:PORT|none", help="Accept invited workers there, over TLS.")
@click.option("--local-worker/--no-local-worker", default=None, help="Whether tasks run on this host too.")
@click.option("--lease", metavar="T", help="How long a worker may be silent (5m).")
@click.option("--take-over", is_flag=True, help="Take the home from a dead server on another host.")
@options.json_option
def start(listen: str | None, local_worker: bool | None, lease: str | None, take_over: bool, as_json: bool) -> None:
    """Start the server, or change its settings.

    It returns once the server is ready. The settings are remembered.

    Examples:
      jobyard server start --listen 0.0.0.0:7341 --no-local-worker
      jobyard server start --listen none --local-worker
    """
    _show(Client().start_server(listen=listen, local_worker=local_worker, lease=lease, take_over=take_over), as_json)


@server.command()
@options.json_option
def status(as_json: bool) -> None:
    """Say whether the server runs, without starting it.

    Examples:
      jobyard server status --json
    """
    _show(Client().server_status(), as_json)


@server.command()
@options.json_option
def restart(as_json: bool) -> None:
    """Replace the server, while tasks go on undisturbed.

    Examples:
      jobyard server restart
    """
    _show(Client().restart_server(), as_json)


@server.command()
@click.option("--force", is_flag=True, help="Stop running tasks too; they run again later.")
@options.json_option
def stop(force: bool, as_json: bool) -> None:
    """Stop the server, unless tasks are running.

    Examples:
      jobyard server stop
      jobyard server stop --force
    """
    client = Client()
    client.stop_server(force=force)
    _show(client.server_status(), as_json)


def _show(info: ServerInfo, as_json: bool) -> None:
    if as_json:
        show_json([info])
    elif info.running:
        listening = f", listening on {info.listen}" if info.listen else ""
        streams.show([printable(f"The server of {info.home} is running on {info.host} (pid {info.pid}){listening}.")])
    else:
        streams.show([printable(f"The server of {info.home} is stopped.")])
