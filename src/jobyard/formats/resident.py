"""`--resident`: what a program that is started once, for many tasks, can and cannot be given."""

from msgspec.structs import replace

from jobyard.formats.given import Given, excerpt, is_on
from jobyard.formats.program import FILES, HOOKS, is_constant
from jobyard.formats.source import Source
from jobyard.model.errors import Refused
from jobyard.model.items import FIRST_COLUMN, Grid, Indexes, Single
from jobyard.model.spec import Program

_OF_ONE_COMMAND = (
    *HOOKS,
    *FILES,
    "stdin",
    "stdout",
    "stderr",
    "cache",
    "sandbox",
    "replicas",
    "checkpoint_at",
    "borrow",
)


def check_options(given: Given) -> None:
    if not is_on(given, "resident"):
        raise given["init_time"].refused("only a resident process initialises", "Add --resident, or use --time.")
    for key in _OF_ONE_COMMAND:
        if key in given and given[key].value is not False:
            raise Refused(
                f"{given[key].label} is about one task's own command, and with --resident no task has one.",
                "Keep one of the two. What is to be done once for each process goes in --setup.",
            )


def init_time(given: Given) -> float | None:
    if "init_time" in given and not given["init_time"].seconds():
        raise given["init_time"].refused("no process is ready in no time", "Give a duration above 0s.")
    return given["init_time"].seconds() if "init_time" in given else None


def for_lines(program: Program, source: Source, given: Given) -> Program:
    if isinstance(source.items, Single):
        raise Refused("--resident feeds items to a program, but there are none.", "Add --each-line FILE.")
    if not all(map(is_constant, (*program.argv, program.cwd, *(value for _, value in program.variables)))):
        raise Refused(
            "With --resident the command is started once for many tasks, so a placeholder has no value in it.",
            "Have it read each item from its stdin. To keep the braces, double them: {{item}}.",
        )
    _require_whole_lines(source)
    return replace(program, resident="lines", init_time=init_time(given))


def _require_whole_lines(source: Source) -> None:
    """Several cells are parted by tabs."""
    items, rows = source.items, (values[FIRST_COLUMN:] for values in source.tasks())
    if isinstance(items, Indexes):
        return
    for row in items.choices if isinstance(items, Grid) else rows:
        for cell in row:
            if b"\n" in cell or (b"\t" in cell and len(source.columns) > 1):
                raise Refused(
                    f"{excerpt(cell)} has a line break or a tab, so a resident process would take it for two.",
                    "Encode such values, as JSON does, or run them without --resident.",
                )
