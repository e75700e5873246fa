"""A user's handle on a job: what can be asked of it, and what can be seen of it."""

from collections import Counter
from dataclasses import dataclass

from jobyard.core import explain
from jobyard.core.events import Steered, Submitted
from jobyard.model.codec import Text
from jobyard.model.items import Rows
from jobyard.model.ranges import Ranges, everything
from jobyard.model.spec import Amendment, Context, JobSpec, Policy, Program, StepSpec
from tests.simulator.server import Request

_CONTEXT = Context(b"/", {}, 0o22, {}, "user", "desk")


class Job:
    def __init__(self, world, size, work, policy, hold=False, notice=None):
        self._world, self.size = world, size
        self.id = self.step = self.notice_step = None  # until it is committed
        self._works = [work, notice] if notice else [work]
        steps = [StepSpec(Text("work"), Rows(size), Program(()), policy, hold=hold)]
        steps += [StepSpec(Text("notify"), Rows(1), Program(()), Policy(), notice=True)] if notice else []
        spec = JobSpec(Text("job"), _CONTEXT, tuple(steps))
        self.submission = Request(lambda store: Submitted(spec), self._on_commit)

    def _on_commit(self, outcome):
        self.id = outcome.answer
        steps = self._world.server.store.reader.job_state(self.id).job.steps
        self.step, self.notice_step = steps[0], steps[1] if steps[1:] else None
        self._world.work.update(zip(steps, self._works, strict=True))

    def steering(self, action, tasks=None, **amended):
        """The request for it, as `jobyard.server.desk` makes it."""
        tasks = range(self.size) if tasks is None else tasks

        def make_event(store):
            state = store.reader.job_state(self.id)
            if action == "retry":
                state.spans = store.reader.piles(self.step, tasks.start, tasks.stop, ["failed", "cancelled"])
            selection = {self.step: Ranges.between(tasks.start, tasks.stop)}
            return Steered(action, state, selection, Amendment(tuple(amended), Policy(**amended)))

        return Request(make_event)

    def steer(self, action, tasks=None, **amended):
        return self._world.ask(self.steering(action, tasks, **amended))

    @property
    def counts(self):
        counts = self._world.server.store.reader.job_state(self.id).steps[0].counts
        return {state: count for state, count in counts.items() if count}

    @property
    def tasks(self):
        return [Task(self._world, self, position) for position in range(self.size)]

    @property
    def attempts(self):
        return [attempt for task in self.tasks for attempt in task.attempts]

    @property
    def executions(self):
        return sorted((each for task in self.tasks for each in task.executions), key=lambda each: each.started)

    @property
    def notices(self):
        executions = self._world.witness.executions
        return [each for task in executions if task[0] == self.notice_step for each in executions[task]]

    @property
    def failures_by_host(self):
        return Counter(attempt.host for attempt in self.attempts if attempt.cause != "ok")

    @property
    def delays(self):
        steps = filter(None, [self.step, self.notice_step])
        return explain.delays(self._world.server.core.yard, dict.fromkeys(steps, everything()))


@dataclass
class Task:
    world: object
    job: Job
    position: int

    def steer(self, action, **amended):
        return self.job.steer(action, range(self.position, self.position + 1), **amended)

    @property
    def standing(self):
        return self.world.witness.standings[self.job.step, self.position]

    @property
    def state(self):
        return self.standing.state

    @property
    def note(self):
        return self.standing.history.note

    @property
    def attempts(self):
        return self.world.server.store.archive.attempts_of(self.job.step, self.position)

    @property
    def story(self):
        return [(attempt.host, attempt.cause) for attempt in self.attempts]

    @property
    def executions(self):
        return self.world.witness.executions[self.job.step, self.position]
