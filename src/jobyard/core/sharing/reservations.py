"""Sees reservations through from their start to their release."""

from functools import partial

from jobyard.core.events import ReservationRemoved
from jobyard.core.placing import evictions
from jobyard.core.sharing import services
from jobyard.core.state import ReservationState, Slot, Yard
from jobyard.core.tasks import steering
from jobyard.model.changes import ReservationSpent, Withdrawn
from jobyard.model.errors import Refused
from jobyard.model.sharing import OWNER, Reservation
from jobyard.model.tasks import Intent


def load(yard: Yard, reservation: Reservation) -> None:
    state = yard.reservations[reservation.id] = ReservationState(reservation)
    for portion in reservation.portions:
        yard.bookings.setdefault(portion.host, []).append(reservation)
    yard.at(reservation.start, partial(_begin, yard, state))
    yard.at(reservation.end, partial(end, yard, state, "ended"))


def enter(yard: Yard, reservation: Reservation) -> None:
    """One that has just been granted."""
    load(yard, reservation)
    _touch_hosts(yard, reservation)
    if reservation.start == yard.now:
        _begin(yard, yard.reservations[reservation.id])


def on_removed(yard: Yard, event: ReservationRemoved) -> None:
    state = yard.reservations.get(event.id)
    if state is None:
        raise Refused(f"There is no reservation {event.id}.", "`jobyard reservation list` shows those there are.")
    if event.user not in (OWNER, state.stored.terms.user):
        raise Refused(f"Reservation {event.id} is not yours, so it was not removed.", "Ask its user, or the owner.")
    end(yard, state, "was removed")


def end(yard: Yard, state: ReservationState, how: str) -> None:
    """Its tasks end first. Until they have, it keeps its room."""
    reservation = state.stored
    if reservation.state in ("waiting", "active"):
        reservation.state = "ending"
        yard.store(reservation)
        intent = Intent("cancelled", stop="cancelled", note=f"reservation {reservation.id} {how}")
        for step in list(state.steps):
            if service := services.service_of(yard, step):  # its job must last for as long as it is registered
                services.disable(yard, service, intent.note)
            else:
                steering.give_up(yard, step, intent)
        for slot in _slots_of(yard, reservation):  # its step may have been altered since
            evictions.evict(yard, slot, Intent("waiting", stop="preempted", note=intent.note))


def release_spent(yard: Yard) -> None:
    for state in [state for state in yard.reservations.values() if state.stored.state == "ending"]:
        reservation = state.stored
        if _slots_of(yard, reservation):
            continue
        reservation.state = "ended"
        reservation.end = max(min(yard.now, reservation.end), reservation.start)  # the server may have been down
        del yard.reservations[reservation.id]
        for portion in reservation.portions:
            yard.bookings[portion.host].remove(reservation)
            if not yard.bookings[portion.host]:
                del yard.bookings[portion.host]
        yard.store(Withdrawn(reservation))
        yard.store(ReservationSpent(reservation))
        _touch_hosts(yard, reservation)


def _begin(yard: Yard, state: ReservationState) -> None:
    if state.stored.state == "waiting":
        state.stored.state = "active"
        yard.store(state.stored)
    _touch_hosts(yard, state.stored)  # after a restart too: what was in its way may still be


def _slots_of(yard: Yard, reservation: Reservation) -> list[Slot]:
    workers = (worker for portion in reservation.portions for worker in yard.workers_on.get(portion.host, ()))
    return [
        slot for worker in workers for slot in worker.slots.values() if slot.allocation.reservation == reservation.id
    ]


def _touch_hosts(yard: Yard, reservation: Reservation) -> None:
    yard.roster_changed()
    for portion in reservation.portions:
        yard.touch_host(portion.host)
        for worker in yard.workers_on.get(portion.host, ()):
            yard.touched_slots.update((slot, None) for slot in worker.slots.values() if not slot.batches)
