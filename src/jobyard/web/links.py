"""The addresses of pages. Tasks' names may hold any bytes, so they are quoted and read back here, and only here."""

import os
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlencode

from markupsafe import Markup, escape
from starlette.requests import Request

_PASSING = ("do", "on", "mem", "time", "done", "count")  # of an action, and not of the page that it was taken on


class Links:
    """As seen from one page. They are escaped, so that templates put them in whole."""

    def __init__(self, request: Request, token: str) -> None:
        self.token = token
        self._path = quote(unquote_to_bytes(request.scope["raw_path"]))
        self.query = dict(parse_qsl(request.scope["query_string"].decode("latin-1"), errors="surrogateescape"))
        self.address = os.fsdecode(unquote_to_bytes(request.scope["raw_path"].split(b"/", 2)[-1]))
        if "address" in request.path_params:
            self._path = _path_of(request.scope["path"].split("/")[1], self.address)

    def to(self, path: str, **query: object) -> Markup:
        return escape(self._url(path, query))

    def job(self, job: int | str, task: str | None = None, **query: object) -> Markup:
        return self.to(_path_of("jobs", f"{job}.{task}" if task else str(job)), **query)

    def log(self, address: str, **query: object) -> Markup:
        return self.to(_path_of("logs", address), **query)

    def here(self, **changes: object) -> Markup:
        """This page, with some of its query changed; None takes a part out."""
        return escape(self.location(**changes))

    def location(self, **changes: object) -> str:
        return self._url(self._path, {key: value for key, value in self.query.items() if key not in _PASSING} | changes)

    def _url(self, path: str, query: dict[str, object]) -> str:
        given = {key: value for key, value in query.items() if value not in (None, "") and key != "token"}
        return f"{path}?{urlencode(given | {'token': self.token}, errors='surrogateescape')}"


def _path_of(kind: str, address: str) -> str:
    return f"/{kind}/{quote(os.fsencode(address), safe='')}"
