"""Summaries of the work, for dashboards and metrics."""

from jobyard.client.link import Link


class Insight:
    def __init__(self, link: Link) -> None:
        self._link = link
