"""From a command and its options to what the server is sent. Bad input raises `Refused`."""

import os
from collections.abc import Iterator

from msgspec import Struct

from jobyard.formats.context import capture_context
from jobyard.formats.given import Given, Option, is_on, take
from jobyard.formats.limits import MAX_NAME_BYTES, MAX_SPEC_BYTES
from jobyard.formats.options import Command, Options, PolicyOptions
from jobyard.formats.policy import read_policy
from jobyard.formats.source import Source
from jobyard.formats.step import build_step, read_command
from jobyard.model.codec import Text, encode
from jobyard.model.errors import Refused
from jobyard.model.items import TASK
from jobyard.model.spec import Amendment, JobSpec, Page, Program
from jobyard.model.units import show_size


class Submission(Struct, frozen=True):
    spec: JobSpec
    pages: list[Page]


def build(command: Command, options: Options) -> Submission:
    given = take(options, Options.__optional_keys__)
    words = read_command(command, is_on(given, "shell"))
    name = _job_name(words[0], given)
    context = capture_context(is_on(given, "clean_env"))
    step = build_step(words, given, context.cwd)
    spec = JobSpec(name, context, (step.spec, step.notice) if step.notice else (step.spec,))
    if (size := len(encode(spec))) > MAX_SPEC_BYTES:
        raise Refused(
            cause=f"The command, its options and the environment come to {show_size(size)}, "
            f"and a job holds {show_size(MAX_SPEC_BYTES)}.",
            cure="Pass long lists in a file, or with --each-line.",
        )
    return Submission(spec, step.pages)


def amend(options: PolicyOptions) -> Amendment:
    """What `alter` or `retry` is to change. The value `none` clears a limit."""
    return read_policy(take(options, PolicyOptions.__optional_keys__))


def preview(submission: Submission) -> Iterator[tuple[Text, Text]]:
    """Each task's name and command."""
    for program, source in _work(submission):
        for values in source.tasks():
            yield Text.of(values[TASK]), program.show(values)


def remarks(submission: Submission) -> list[str]:
    """What a dry run should point out."""
    from jobyard.formats.dry_run import step_remarks

    context = submission.spec.context
    return [remark for program, source in _work(submission) for remark in step_remarks(program, source, context)]


def _work(submission: Submission) -> Iterator[tuple[Program, Source]]:
    for index, step in enumerate(submission.spec.steps):
        if not step.notice:
            yield step.program, Source(step.items, [page for page in submission.pages if page.step == index])


def _job_name(program: Option, given: Given) -> Text:
    if option := given.get("name"):
        name = option.text()
        if not name.strip() or min(name) < " " or len(option.raw()) > MAX_NAME_BYTES:
            raise option.refused("that cannot be a job's name", f"Give one line of 1 to {MAX_NAME_BYTES} bytes.")
        return Text(name)
    path = program.raw()
    if is_on(given, "shell"):
        words = (word.strip(b"\"'") for word in path.translate(bytes.maketrans(b";&|<>()", b" " * 7)).split())
        path = next((word for word in words if word.strip(b"{!") and b"=" not in word), b"bash")
    return Text.of((os.path.basename(path) or path)[:MAX_NAME_BYTES])
