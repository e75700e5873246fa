"""The steps that Jobyard adds to a job. They run in the courier, and count for nothing."""

import os
from collections.abc import Iterator, Sequence

from jobyard.formats.program import is_constant, shell_arguments
from jobyard.formats.step import Step
from jobyard.model.codec import Text
from jobyard.model.items import Single
from jobyard.model.spec import Ladder, Policy, Program, StepSpec
from jobyard.model.templates import Template

NOTIFY, UNSTAGE = "notify", "unstage"
_REMOVE: tuple[Template, ...] = ((b"rm",), (b"-rf",), (b"--",))
_REMOVAL_POLICY = Policy(cpus=0)
_NOTIFY_POLICY = Policy(cpus=0, time=Ladder(300, 300))


def staging_folder(directory: bytes) -> bytes:
    """Beside the outputs, so that publishing one is likely a rename."""
    return os.path.join(directory, b".jobyard-" + os.urandom(4).hex().encode())


def chores(steps: Sequence[Step]) -> Iterator[StepSpec]:
    for index, step in enumerate(steps):
        if any(output.temp for output in step.spec.program.outputs):
            yield _tidy(step, index)
    if staging := next(filter(None, (step.spec.program.staging for step in steps)), None):
        program = Program((*_REMOVE, (staging,)))
        yield StepSpec(program.show([]), Single(), program, _REMOVAL_POLICY, UNSTAGE, notice=True)
    for step in steps:
        if step.notify is not None:
            yield _notify(step.notify, step.spec.program)
            break


def _tidy(step: Step, index: int) -> StepSpec:
    temps = [file for file in step.files if file.declared.temp]
    program = Program((*_REMOVE, *(_unslashed(file.declared.path) for file in temps)), cwd=step.spec.program.cwd)
    typed = Text(" ".join(["rm -rf --", *(file.option.text() for file in temps)]))
    return StepSpec(typed, step.spec.items, program, _REMOVAL_POLICY, f"{step.spec.name}:tidy", tidies=index)


def _unslashed(path: Template) -> Template:
    """Given `link/`, rm would empty the folder that the link points to."""
    *start, end = path
    return tuple(filter(None, [*start, end.rstrip(b"/") if isinstance(end, bytes) else end]))


def _notify(line: bytes, program: Program) -> StepSpec:
    variables = tuple((name, value) for name, value in program.variables if is_constant(value))
    notifier = Program(shell_arguments(line), line=(line,), variables=variables)
    return StepSpec(Text.of(line), Single(), notifier, _NOTIFY_POLICY, NOTIFY, notice=True)
