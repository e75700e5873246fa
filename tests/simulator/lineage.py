"""Holds what was committed against the dependencies that users wrote, task by task, with none of the core's links."""

import math
from collections import defaultdict

from jobyard.model.tasks import UNFINISHED
from tests.simulator.promises import require

FALLEN = ("failed", "cancelled", "skipped")


class Lineage:
    """A task is a step's id and a position."""

    def __init__(self, steps, standings):
        self._steps, self._standings = steps, standings
        self._upstream = defaultdict(list)  # of each task: the kind of each wait, and the task waited for
        self._downstream = defaultdict(list)
        self._tidiers = {}  # the tidy step of each step with temps
        self._too_late = set()  # a tidy task, and a dependant that was submitted once that had been let go
        self._moved = {}

    def submitted(self, job):
        self._tidiers |= {step.tidies.id: step.id for step in job.chores if step.tidies}
        for step in (step for step in job.steps if step.waits):
            for position, name in enumerate(step.names):
                for wait in step.waits:
                    for at in wait.positions(name):
                        self._link((step.id, position), wait.kind, (wait.step.id, at))

    def _link(self, task, kind, upstream):
        self._upstream[task].append((kind, upstream))
        self._downstream[upstream].append(task)
        tidy = self._tidiers.get(upstream[0]), upstream[1]
        if tidy in self._standings and not self._standings[tidy].history.blocked:
            self._too_late.add((tidy, task))

    def moving(self, task, before, standing):
        """Call before the move is noted."""
        self._moved[task] = None
        let_go = before and before.history.blocked and not standing.history.blocked
        if not let_go or standing.state not in UNFINISHED:
            return
        require(not self._awaited(task), "a task is let go only once those before it have ended", task)
        if producer := self._steps[task[0]].tidies:
            self._too_late = {pair for pair in self._too_late if pair[0] != task}
            self._check_unneeded((producer.id, task[1]))

    def after_event(self):
        moved, self._moved = self._moved, {}
        for task in {*moved, *self._dependants(moved)}:
            if task in self._upstream and not self._steps[task[0]].job.forgotten:
                self._check_standing(task)

    def command_started(self, execution, files):
        task = execution.task
        for kind, upstream in self._upstream.get(task, ()):
            succeeded = self._standings[upstream].state == "succeeded"
            require(kind == "any" or succeeded, "no command starts before those before it succeed", execution, upstream)
        step = self._steps[task[0]]
        for path in files.missing_inputs(step, task[1]):
            require(self._was_beyond_saving(path, task, files), "no consumer runs without its temp", execution, path)

    def can_go_on(self, task):
        """Without the user."""
        standing = self._standings[task]
        if standing.state == "waiting" and standing.history.blocked:
            return any(map(self.can_go_on, self._awaited(task)))
        return standing.state == "running" or (standing.state == "waiting" and not standing.history.dormant)

    def check_temps_are_deleted(self):
        """Call when all is quiet."""
        for producer, tidier in self._tidiers.items():
            tasks = [(producer, position) for position in range(self._steps[producer].size)]
            concerned = [*tasks, *self._dependants(tasks)]
            if any(self._standings[each].state != "succeeded" or self._is_forgotten(each) for each in concerned):
                continue
            for task in filter(self._is_read, tasks):
                tidy = self._standings.get((tidier, task[1]))
                require(tidy and tidy.state in ("succeeded", "cancelled", "failed"), "a temp is deleted", task, tidy)

    def _check_standing(self, task):
        standing = self._standings[task]
        needed = [upstream for kind, upstream in self._upstream[task] if kind != "any"]
        doomed = [upstream for upstream in needed if self._standings[upstream].state in FALLEN]
        if standing.state == "skipped":
            require(doomed or any(map(self._is_forgotten, needed)), "a task is skipped only while it is doomed", task)
        elif standing.state in ("waiting", "held"):
            require(not doomed, "a doomed task is skipped", task, standing, doomed)
            require(not standing.history.blocked or self._awaited(task), "a task is blocked only for cause", task)

    def _check_unneeded(self, producer):
        made = self._standings[producer].state == "succeeded"
        needy = [each for each in self._downstream[producer] if self._standings[each].state != "succeeded"]
        needy = [each for each in needy if not self._is_forgotten(each)]
        require(made and self._is_read(producer) and not needy, "a temp outlasts its consumers", producer, needy)

    def _was_beyond_saving(self, path, consumer, files):
        """It came too late for the temp, or another run of the job file deleted that after it was made or found."""
        producer = next(each for _, each in self._upstream[consumer] if self._steps[each[0]].output(each[1]) == path)
        tidy = self._tidiers.get(producer[0]), producer[1]
        deleter, when = files.deletions.get(path, (None, 0))
        return (tidy, consumer) in self._too_late or (
            deleter != tidy and when >= files.last_seen.get(producer, math.inf)
        )

    def _dependants(self, tasks):
        return [each for task in tasks for each in self._downstream.get(task, ())]

    def _awaited(self, task):
        standings = ((upstream, self._standings[upstream]) for _, upstream in self._upstream.get(task, ()))
        return [upstream for upstream, each in standings if each.state in UNFINISHED and not each.history.dormant]

    def _is_read(self, task):
        path = self._steps[task[0]].output(task[1])
        return any(path in self._steps[step].inputs(position) for step, position in self._downstream.get(task, ()))

    def _is_forgotten(self, task):
        return self._steps[task[0]].job.forgotten
