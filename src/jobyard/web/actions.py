"""What the buttons do."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple, cast

from jobyard.client import Client, Refused
from jobyard.formats.options import PolicyOptions
from jobyard.model.units import counted

_OUTCOMES = {
    "retry": "{} will run again.",
    "cancel": "Cancelled {}.",
    "hold": "Held {}.",
    "release": "Released {}.",
    "drain": "The host will start nothing more.",
    "resume": "The host takes work again.",
    "resume-pool": "The pool asks for workers again.",
    "start": "The server has started.",
}


class Button(NamedTuple):
    label: str
    query: dict[str, str]


def carry_out(client: Client, query: Mapping[str, str]) -> int:
    """Returns the number of tasks that it affected."""
    subject = query.get("on", "")
    match query.get("do"):
        case "retry":
            limits = {key: query[key] for key in ("mem", "time") if key in query}
            return client.job(subject).retry(**cast(PolicyOptions, limits))
        case "cancel":
            return client.job(subject).cancel()
        case "hold":
            return client.job(subject).hold()
        case "release":
            return client.job(subject).release()
        case "drain":
            client.drain(subject)
        case "resume":
            client.resume(subject)
        case "resume-pool":
            client.pools.resume(subject)
        case "start":
            client.hosts()  # any request does
        case _:
            raise Refused("There is no such action.", f"The dashboard can {', '.join(_OUTCOMES)}.")
    return 0


def outcome(query: Mapping[str, str]) -> str:
    """What to say on the page that an action leads back to."""
    count = query.get("count", "")[:18]
    return _OUTCOMES.get(query.get("done", ""), "").format(counted(int(count) if count.isdecimal() else 0, "task"))


def button_for(command: str) -> Button | None:
    """That does what `why` suggests typing, if a button can."""
    try:
        words = shlex.split(command)
    except ValueError:  # it names something that has a quote in its name
        return None
    match words[1:]:
        case ["retry" | "release" as action, address]:
            return Button(action.capitalize(), {"do": action, "on": address})
        case ["retry", address, "--mem" | "--time" as option, limit]:
            more = "memory" if option == "--mem" else "time"
            return Button(f"Retry with more {more}", {"do": "retry", "on": address, option[2:]: limit})
        case ["host", "drain" | "resume" as action, host]:
            return Button(f"{action.capitalize()} {host}", {"do": action, "on": host})
    return None
