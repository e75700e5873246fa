import html
import os
import re
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import pytest

from bench.browser import CHROMIUM, chromium
from tests.support.yard import PATIENCE


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def link(self, pattern):
        """The address of the first link, or form, whose tag and text match."""
        tags = re.findall(r"<(?:a|form)\b.*?</(?:a|form)>", self.text, re.DOTALL)
        tag = next(tag for tag in tags if re.search(pattern, tag))
        return html.unescape(re.search(r'(?:href|action)="([^"#]*)', tag)[1])


class Dashboard:
    def __init__(self, yard, options, env):
        self.process = yard.start("dashboard", *options, env=env)
        self.url = self.process.stdout.readline().decode().strip()
        self.port, [self.token] = urlsplit(self.url).port, parse_qs(urlsplit(self.url).query)["token"]

    def at(self, path):
        return f"http://127.0.0.1:{self.port}{self._with_token(path)}"

    def ask(self, path, method="GET", **headers):
        """Sends the path as it is."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        reply = Reply(response.status, {key.lower(): value for key, value in response.getheaders()}, response.read())
        connection.close()
        return reply

    def get(self, path, expect=200):
        reply = self.ask(self._with_token(path))
        assert reply.status == expect, reply.text
        return reply

    def press(self, page, label):
        """Returns the page that the button leads to."""
        reply = self.ask(page.link(f">{label}</button>"), "POST")
        assert reply.status == 303, reply.text
        return self.get(reply.headers["location"])

    def close(self):
        self.process.terminate()
        self.process.wait()
        assert os.read(self.process.stderr.fileno(), 100_000).decode() == ""

    def _with_token(self, path):
        return path if self.token in path else f"{path}{'&' if '?' in path else '?'}token={self.token}"


@pytest.fixture
def start_dashboard(yard):
    started = []

    def start(*options, of=yard):
        started.append(Dashboard(yard, options, of.env))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def dashboard(start_dashboard):
    return start_dashboard()


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on the PATH")
    with chromium() as browser:
        yield browser
