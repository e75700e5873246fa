"""Queues, reservations, services and usage."""

from msgspec.structs import replace

from jobyard.core import events
from jobyard.model.standings import QueueInfo, ReservationInfo, ServiceInfo
from jobyard.server.desk import Visit, answers
from jobyard.store.store import Store
from jobyard.wire import sharing as requests


@answers(requests.SetQueue)
async def set_queue(visit: Visit, request: requests.SetQueue) -> int:
    def event(store: Store) -> events.QueueSet:
        given = request.queue
        known = next((each for each in store.reader.snapshot().queues if each.name == given.name), given)
        return events.QueueSet(replace(known, **{field: getattr(given, field) for field in request.fields}))

    return await visit.server.pump.request(event, request.id)


@answers(requests.RemoveQueue)
async def remove_queue(visit: Visit, request: requests.RemoveQueue) -> int:
    return await visit.server.pump.request(events.QueueRemoved(request.name), request.id)


@answers(requests.ListQueues, for_users=True)
async def list_queues(visit: Visit, _: requests.ListQueues) -> list[QueueInfo]:
    return []


@answers(requests.Reserve, for_users=True)
async def reserve(visit: Visit, request: requests.Reserve) -> int:
    return await visit.server.pump.request(events.Reserved(replace(request.terms, user=visit.user)), request.id)


@answers(requests.RemoveReservation, for_users=True)
async def remove_reservation(visit: Visit, request: requests.RemoveReservation) -> int:
    return await visit.server.pump.request(events.ReservationRemoved(request.reservation, visit.user), request.id)


@answers(requests.ListReservations, for_users=True)
async def list_reservations(visit: Visit, _: requests.ListReservations) -> list[ReservationInfo]:
    return []


@answers(requests.AddService, for_users=True)
async def add_service(visit: Visit, request: requests.AddService) -> int:
    event = events.Submitted(request.spec, user=visit.user, service=request.terms)
    return await visit.server.pump.request(event, request.id, new_work=True)


@answers(requests.SteerService, for_users=True)
async def steer_service(visit: Visit, request: requests.SteerService) -> int:
    return await visit.server.pump.request(events.ServiceSteered(request.action, request.name, visit.user), request.id)


@answers(requests.ListServices, for_users=True)
async def list_services(visit: Visit, _: requests.ListServices) -> list[ServiceInfo]:
    return []


@answers(requests.ReadUsage, for_users=True)
async def read_usage(visit: Visit, request: requests.ReadUsage) -> requests.UsagePage:
    by, since, until = request.by, request.since, request.until
    bookings, cursor = await visit.server.disk(lambda store: store.accounts.read(by, since, until, request.cursor))
    for booking in bookings:
        if (user := booking.subject.user) is not None and not visit.may_see(user):
            booking.subject.name = None
    return requests.UsagePage(bookings, cursor)
