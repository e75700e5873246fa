"""Sources of workers."""

from jobyard.client.link import Link


class Pools:
    def __init__(self, link: Link) -> None:
        self._link = link
