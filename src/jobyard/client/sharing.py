"""Queues, reservations, services and accounting."""

from jobyard.client.link import Link


class _Topic:
    def __init__(self, link: Link) -> None:
        self._link = link


class Queues(_Topic):
    pass


class Reservations(_Topic):
    pass


class Services(_Topic):
    pass
