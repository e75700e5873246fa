"""`qsub`."""

import os
from typing import TYPE_CHECKING

from jobyard.client.lean import LeanClient
from jobyard.formats.context import capture_context
from jobyard.model.codec import Text
from jobyard.model.errors import Refused
from jobyard.model.items import Indexes, IndexRun, Single
from jobyard.model.spec import After, Context, JobSpec, Policy, StepSpec
from jobyard.qcommands import scripts, values
from jobyard.qcommands.needs import NOTIFY_SECONDS, Needs
from jobyard.qcommands.options import Option, split
from jobyard.qcommands.output import Failure, one_word, rejected, say
from jobyard.qcommands.program import Launch
from jobyard.qcommands.wishes import ARITIES, BAD_USAGE, Wishes

if TYPE_CHECKING:
    from jobyard.model.particulars import Particulars

_REQUEUE_ON, _HOLD_ON = frozenset({"99"}), frozenset({"100", "start"})
_LEFTOVERS_SECONDS = 1  # the grace of what a script leaves running
_LONGEST_NAME = 200  # that leaves room in a file's name for the job's id
_NOTED = ("-wd", "-A", "-m", "-M", "-o", "-e", "-i", "-S")


def qsub(words: list[str]) -> int:
    submitter = capture_context(clean_env=False)
    wishes, script, command = _read(words)
    client = LeanClient()
    try:
        spec = _spec(wishes, script, command, submitter, client)
        if wishes.on("-verify") or wishes.words.get("-w") in ("v", "p"):
            return _verify(spec, client)
        if wishes.on("-sync"):
            from jobyard.qcommands.sync import submit_and_wait

            return submit_and_wait(client, spec, lambda job: say(_receipt(job, spec.name, wishes)))
        job = client.submit(spec)
    except Refused as refusal:
        raise rejected(str(refusal).replace("--wait-for-hosts", "-w n")) from None
    say(_receipt(job, spec.name, wishes))
    return 0


def _read(words: list[str]) -> tuple[Wishes, bytes | None, list[str]]:
    """The wishes; the script, unless `-b y`; and its name or the program, with the arguments."""
    try:
        typed, command = split(words, ARITIES, BAD_USAGE)
    except Failure as failure:
        raise Failure(f"qsub: {failure}", failure.code) from None
    defaults, typed = scripts.defaults(os.path.expanduser("~")), scripts.with_files(typed)
    wishes = _added_up(defaults, typed)
    if wishes.on("-b"):
        if not command:
            raise Failure("qsub: command required for a binary job", BAD_USAGE)
        return wishes, None, command
    path = None if command[:1] in ([], ["-"]) else command[0]
    script, prefix = scripts.read(path), wishes.words.get("-C", scripts.PREFIX)
    lines = scripts.directives(script, prefix) if prefix else ()
    embedded = [option for _, line in lines for option in scripts.options_in(line)]
    return _added_up(defaults, embedded, typed), script, [path or "STDIN", *command[1:]]


def _added_up(*sources: list[Option]) -> Wishes:
    wishes = Wishes()
    for options in sources:
        wishes.take(["-hard"])
        for option in options:
            wishes.take(option)
    return wishes


def _spec(wishes: Wishes, script: bytes | None, command: list[str], submitter: Context, client: LeanClient) -> JobSpec:
    name = wishes.words.get("-N") or _name_after(command[0], script)
    if not (tasks := wishes.tasks) and wishes.numbers.get("-tc"):
        raise rejected('invalid "task concurrency" value in job request')
    if not tasks and wishes.lists.get("-hold_jid_ad"):
        raise rejected('Can only specify "-hold_jid_ad" option with an array job (using "-t" option)')
    grace = NOTIFY_SECONDS if wishes.on("-notify") else _LEFTOVERS_SECONDS
    policy = Policy(requeue_on=_REQUEUE_ON, hold_on=_HOLD_ON, grace=grace, **Needs(wishes, client).fields())
    launch = Launch(wishes, name, script, command, submitter)
    step = StepSpec(
        Text(launch.typed()),
        Indexes(len(tasks), (IndexRun(0, tasks.start, tasks.step),)) if tasks else Single(),
        launch.program(policy.queue),
        policy,
        hold=wishes.on("-h"),
        after=_predecessors(wishes, client),
        tags=_notes(wishes, script, command, submitter),
    )
    return JobSpec(Text(name), launch.context(client.home), (step,), wishes.words.get("-P", ""))


def _name_after(program: str, script: bytes | None) -> str:
    """With `-b y`, one word may be a whole line."""
    first = program if script is not None else "".join(program.replace(";", " ").split()[:1])
    return one_word(os.path.basename(first)).translate(dict.fromkeys(b":@\\*?", "_"))[:_LONGEST_NAME] or "job"


def _predecessors(wishes: Wishes, client: LeanClient) -> tuple[After, ...]:
    """Names mean the jobs that are unfinished now. What means none holds nothing."""
    whole, paired = (
        sorted({entry.job for found in client.find(wishes.lists.get(option, [])) for entry in found.entries})
        for option in ("-hold_jid", "-hold_jid_ad")
    )
    waits = [After("any", address=Text(job)) for job in whole]
    if paired and wishes.tasks:
        waits += (_task_by_task(wishes.tasks, other) for other in client.particulars(paired))
    return tuple(waits)


def _task_by_task(own: range, other: "Particulars") -> After:
    from jobyard.qcommands.notes import numbers

    theirs = numbers(other)
    if other.array and theirs == own:
        return After("each", address=Text(other.job), lenient=True)
    if other.array and (theirs.start, theirs.stop) == (own.start, own.stop):  # in other steps
        return After("any", address=Text(other.job))
    raise rejected(
        "This array job must have the same range of sub-tasks as the dependent array job specified with -hold_jid_ad"
    )


def _notes(wishes: Wishes, script: bytes | None, command: list[str], submitter: Context) -> dict[str, Text]:
    """What `qstat -j` and `qacct` tell, and Jobyard has no use for. Of variables, only the names."""
    notes = {option: wishes.words[option] for option in _NOTED if option in wishes.words}
    notes |= {option: ",".join(names) for option, names in wishes.lists.items()}
    notes |= {option: "y" for option in ("-j", "-notify", "-R") if wishes.on(option)}
    notes |= {
        "-b": "y" * (script is None),
        "-l": str(wishes.resources),
        "-soft": str(wishes.soft),
        "-v": ",".join(wishes.variables),
        "-t": values.show_tasks(wishes.tasks) if wishes.tasks else "",
        "pe": wishes.parallel,
        "script": command[0],
        "args": ",".join(command[1:]),
        "workdir": os.fsdecode(submitter.cwd),
        "host": submitter.host,
        "home": os.path.expanduser("~"),
    }
    return {key: Text(note) for key, note in notes.items() if note}


def _receipt(job: int, name: str, wishes: Wishes) -> str:
    id = f"{job}.{values.show_tasks(wishes.tasks)}" if wishes.tasks else str(job)
    return id if wishes.on("-terse") else f'Your job{"-array" * bool(wishes.tasks)} {id} ("{name}") has been submitted'


def _verify(spec: JobSpec, client: LeanClient) -> int:
    unmet = client.unmet(spec.steps[0].policy)
    say(*unmet, f"verification: {'no suitable queues' if unmet else 'found suitable queue(s)'}")
    return int(bool(unmet))
