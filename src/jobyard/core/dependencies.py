"""Tasks that wait for others are `blocked`. Nothing more is stored: what for, follows from how those others stand.

A step with temps has a partner, which deletes them. That waits like any other step, for the temps' consumers. While
it does, a task whose cached success holds but whose temps are gone lies `dormant`. It is woken if a consumer must run,
and succeeds without running if none has to.
"""

from collections.abc import Callable

from msgspec.structs import replace

from jobyard.core.moves import move
from jobyard.core.pairing import Pairing
from jobyard.core.state import Edge, Step, Yard
from jobyard.model.changes import Upheld
from jobyard.model.ranges import Ranges, everything
from jobyard.model.stored import Link
from jobyard.model.tasks import History, Standing


def connect(yard: Yard, link: Link) -> Edge:
    step = yard.steps[link.step]
    edge = Edge(link, step, Pairing(link.pairs))
    step.edges.append(edge)
    step.paired_edges += [edge] * (link.kind == "each")
    yard.dependents.setdefault(link.upstream, {})[edge] = None
    return edge


def disconnect(yard: Yard, step: Step) -> None:
    for edge in step.edges:
        del yard.dependents[edge.link.upstream][edge]
        if not yard.dependents[edge.link.upstream]:
            del yard.dependents[edge.link.upstream]


def await_consumer(yard: Yard, edge: Edge) -> Step | None:
    """Keep the temps of the step that this edge waits for until the waiting one has succeeded. Returns their tidier."""
    link, upstream = edge.link, yard.steps.get(edge.link.upstream)
    if not (upstream and upstream.stored.partner and edge.step.stored.role == "work"):
        return None
    tidy, paired = yard.steps[upstream.stored.partner], link.kind == "each"
    pairs = edge.pairing.upward_pairs if paired else []
    back = Link(
        tidy.id, link.step, edge.step.stored.job, "each" if paired else "success", 0, edge.step.stored.size, pairs
    )
    yard.store(back)
    connect(yard, back)
    if link.reads and not tidy.stored.counts:
        consumed = _upstream_of(edge, everything())
        move(yard, tidy, consumed, None, Standing("waiting", History(blocked=True)))
    return tidy


def admit(yard: Yard, step: Step, fallen: dict[int, Ranges]) -> None:
    """Call for a step with newly blocked tasks, given what has already fallen before it."""
    _skip(yard, step, doomed(step, fallen))
    set_gates(yard, step)
    yard.reviews.append((step, everything()))


def review(yard: Yard, step: Step, tasks: Ranges) -> None:
    """Call for tasks that were let go before, and are blocked again."""
    set_gates(yard, step)
    yard.reviews.append((step, tasks))


def doomed(step: Step, fallen: dict[int, Ranges]) -> Ranges:
    tasks = Ranges()
    for edge in step.edges:
        if edge.link.upstream in fallen:
            tasks.add(_doomed_by(edge, fallen[edge.link.upstream]))
    return tasks


def set_gates(yard: Yard, step: Step) -> None:
    step.gates = {edge: None for edge in step.edges if edge.link.kind != "each" and outstanding(yard, edge)}


def outstanding(yard: Yard, edge: Edge, among: Ranges | None = None) -> Ranges:
    """The upstream tasks that have yet to end. A dormant one has, except for who would delete what it may need."""
    upstream, among = yard.steps.get(edge.link.upstream), _selected(edge) if among is None else among
    if upstream is None:
        return Ranges()
    tasks = upstream.pending & among
    if edge.step.stored.role == "tidy" and upstream.id != edge.step.stored.partner:
        tasks.add(upstream.dormant & among)
    return tasks


def awaited(yard: Yard, step: Step, tasks: Ranges) -> Ranges:
    """Those whose temps have consumers that have yet to succeed."""
    return yard.steps[step.stored.partner].pending & tasks if step.stored.partner else Ranges()


def propagate(yard: Yard) -> None:
    """Falls go first: a task must be skipped before the absence of anything left to wait for can let it go."""
    while yard.fallen or yard.passed or yard.reviews:
        if not (yard.fallen or yard.passed):
            _let_go(yard, *yard.reviews.popleft())
            continue
        fell = bool(yard.fallen)
        step, tasks = (yard.fallen or yard.passed).popleft()
        if fell and step.stored.role == "tidy":  # a consumer fell, and its retry will need the temps
            _wake(yard, yard.steps[step.stored.partner], tasks)
        for edge in list(yard.dependents.get(step.id, ())):
            if fell:
                _skip(yard, edge.step, _doomed_by(edge, tasks))
            if edge.link.kind == "each":
                yard.reviews.append((edge.step, edge.pairing.down(tasks)))
            elif edge in edge.step.gates and not outstanding(yard, edge):
                del edge.step.gates[edge]
                yard.reviews.append((edge.step, everything()))


def _let_go(yard: Yard, step: Step, tasks: Ranges) -> None:
    """Unblock those of these tasks that have nothing left to wait for."""
    if step.gates:
        return
    for standing, ready in _piles(step, tasks, lambda history: history.blocked):
        for edge in step.paired_edges:
            ready.remove(edge.pairing.down(outstanding(yard, edge, edge.pairing.up(ready))))
        history = replace(standing.history, blocked=False, tentative=False)
        if step.stored.role == "tidy":
            _succeed_dormant(yard, yard.steps[step.stored.partner], ready)
        elif ready and (lacking := _lacking_temps(yard, step, ready)):
            ready.remove(lacking)
            if step.stored.cache and not history.rebuild:
                move(yard, step, lacking, standing, Standing(standing.state, replace(history, tentative=True)))
            else:
                _wake_upstreams(yard, step, lacking)
        move(yard, step, ready, standing, Standing(standing.state, history))


def _dormant_upstreams(yard: Yard, step: Step, tasks: Ranges) -> list[tuple[Edge, Step, Ranges]]:
    upstreams = ((edge, yard.steps.get(edge.link.upstream)) for edge in step.edges)
    dozing = ((edge, upstream) for edge, upstream in upstreams if upstream and upstream.dormant)
    return [(edge, upstream, upstream.dormant & _upstream_of(edge, tasks)) for edge, upstream in dozing]


def _lacking_temps(yard: Yard, step: Step, tasks: Ranges) -> Ranges:
    lacking = Ranges()
    for edge, _, dormant in _dormant_upstreams(yard, step, tasks):
        lacking.add(tasks & _downstream_of(edge, dormant))
    return lacking


def _wake_upstreams(yard: Yard, step: Step, tasks: Ranges) -> None:
    for _, upstream, dormant in _dormant_upstreams(yard, step, tasks):
        _wake(yard, upstream, dormant)


def _wake(yard: Yard, step: Step, tasks: Ranges) -> None:
    for standing, woken in _piles(step, tasks, lambda history: history.dormant):
        history = replace(standing.history, dormant=False, rebuild=True, blocked=True)
        move(yard, step, woken, standing, Standing(standing.state, history))
        review(yard, step, woken)
        for edge in yard.dependents.get(step.id, ()):
            if edge.link.kind != "each" and woken & _selected(edge):
                edge.step.gates[edge] = None


def _succeed_dormant(yard: Yard, step: Step, tasks: Ranges) -> None:
    for standing, unneeded in _piles(step, tasks, lambda history: history.dormant):
        move(yard, step, unneeded, standing, Standing("succeeded", History(standing.history.attempts)))
        yard.store(Upheld(step.id, unneeded, standing.history.attempts))


def _skip(yard: Yard, step: Step, tasks: Ranges) -> None:
    for standing, skipped in _piles(step, tasks, lambda history: history.blocked):
        move(yard, step, skipped, standing, Standing("skipped", replace(standing.history, note="")))


def _piles(step: Step, tasks: Ranges, test: Callable[[History], bool]) -> list[tuple[Standing, Ranges]]:
    chosen = ((standing, pile & tasks) for standing, pile in step.piles.items() if test(standing.history))
    return [(standing, found) for standing, found in chosen if found]


def _selected(edge: Edge) -> Ranges:
    return Ranges.between(edge.link.start, edge.link.stop)


def _upstream_of(edge: Edge, tasks: Ranges) -> Ranges:
    return edge.pairing.up(tasks) if edge.link.kind == "each" else _selected(edge)


def _downstream_of(edge: Edge, upstream_tasks: Ranges) -> Ranges:
    if edge.link.kind == "each":
        return edge.pairing.down(upstream_tasks)
    return everything() if upstream_tasks & _selected(edge) else Ranges()


def _doomed_by(edge: Edge, fallen: Ranges) -> Ranges:
    return Ranges() if edge.link.kind == "any" else _downstream_of(edge, fallen)
