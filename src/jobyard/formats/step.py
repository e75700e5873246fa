"""One step, from a command and its options. A job file has several; the command line has one."""

import shlex

from msgspec import Struct

from jobyard.formats.given import Given, Option, is_on
from jobyard.formats.policy import read_policy
from jobyard.formats.program import HOOKS, PATHS, Compiler, is_constant, read_program, shell_arguments
from jobyard.formats.source import Source
from jobyard.model.codec import Text
from jobyard.model.errors import Refused
from jobyard.model.items import Single
from jobyard.model.spec import Ladder, Page, Policy, Program, StepSpec

_SOURCES = ("array", "param", "each", "each_line", "each_row")
_NOTICE_POLICY = Policy(cpus=0, time=Ladder(300, 300))


class Step(Struct, frozen=True):
    spec: StepSpec
    pages: list[Page]
    notice: StepSpec | None  # for `--notify`


def read_command(command: object, shell: bool) -> list[Option]:
    """The command's words. A shell line is one."""
    whole = Option("The command", command)
    words = [Option("The argument", word.value) for word in whole.repeats()]
    if shell:
        words = [whole.part(b" ".join(word.raw() for word in words))]
    elif isinstance(command, str) and " " in command.strip():
        raise whole.refused("one string is not split into arguments", "Give a list of arguments, or add shell=True.")
    if command is None or not words or not words[0].raw().strip():
        raise Refused("There is no command to run.", "Give it after the options and --, as in: jobyard run -- echo hi")
    return words


def build_step(words: list[Option], given: Given, directory: bytes, index: int = 0, name: str = "") -> Step:
    """`index` is the step's place in its job, and `directory` where its tasks start from."""
    policy = read_policy(given).values  # before any input is consumed
    source, compiler = _read_tasks(words, given, index)
    program = read_program(words, given, compiler)
    if program.stdout or program.stderr:
        from jobyard.formats.streams import check_streams

        check_streams(program, source, directory)
    typed = words[0].text() if is_on(given, "shell") else " ".join(_as_typed(word.text()) for word in words)
    spec = StepSpec(Text(typed), source.items, program, policy, name, hold=is_on(given, "hold"))
    notice = _notice(compiler.shared_line(given["notify"]), program) if "notify" in given else None
    return Step(spec, source.pages, notice)


def _read_tasks(words: list[Option], given: Given, index: int) -> tuple[Source, Compiler]:
    sources = [given[key].label for key in _SOURCES if key in given]
    if len(sources) > 1:
        raise Refused(
            cause=f"{sources[0]} and {sources[1]} both say what the tasks are.",
            cure="Keep one. To combine values, repeat --param, or list the combinations in a table for --each-row.",
        )
    if is_on(given, "null") and "each_line" not in given:
        raise Refused("-0 says how --each-line reads its items, but that is not given.", "Add --each-line FILE.")
    if "key" in given and "each_row" not in given:
        raise given["key"].refused("there is no table to take the column from", "Add --each-row FILE.")
    first = given["first"].whole(1) if "first" in given else None
    if not sources:
        return Source(Single()), Compiler()

    # A single command should start at once, and so does not import these.
    from jobyard.formats.array_compiler import ArrayCompiler
    from jobyard.formats.arrays import read_array
    from jobyard.formats.placeholders import names_in_braces

    texts = [*words, *(given[key] for key in (*PATHS, *HOOKS) if key in given)]
    if "env" in given:
        texts += [value for _, value in given["env"].pairs() if value.value is not None]
    source = read_array(given, index, first, {name for text in texts for name in names_in_braces(text.raw())})
    return source, ArrayCompiler(source, appends_item="each" in given or "each_line" in given)


def _as_typed(word: str) -> str:
    """Quoted if a shell would need it, which it does not for the braces of a placeholder."""
    plain = word if "," in word or ".." in word else word.replace("{", "x").replace("}", "x")
    return word if shlex.quote(plain) == plain else shlex.quote(word)


def _notice(line: bytes, program: Program) -> StepSpec:
    variables = tuple((name, value) for name, value in program.variables if is_constant(value))
    notifier = Program(shell_arguments(line), line=(line,), variables=variables)
    return StepSpec(Text.of(line), Single(), notifier, _NOTICE_POLICY, name="notify", notice=True)
