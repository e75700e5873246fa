"""The options that say what each task runs."""

import os

from jobyard.formats.given import Given, Option, is_on
from jobyard.model.spec import Program, bash
from jobyard.model.templates import Template

PATHS = ("cwd", "stdin", "stdout", "stderr")
FILES = ("inputs", "outputs", "temps")
HOOKS = ("pre", "post", "cleanup", "check")
Variables = dict[bytes, Template]


class Compiler:
    """Turns a step's text into templates. This one is for a single command, where braces are only braces."""

    def template(self, text: bytes, option: Option) -> Template:
        return (text,)

    def shell_line(self, option: Option) -> tuple[bytes, Template]:
        """The line to run, and the line to show."""
        return option.raw(), (option.raw(),)

    def shared_line(self, option: Option) -> bytes:
        """A line that belongs to no one task."""
        return option.raw()

    def arguments(self, words: list[Option]) -> tuple[Template, ...]:
        return tuple(self.template(word.raw(), word) for word in words)

    def command_line(self, option: Option) -> tuple[bytes, Template]:
        return self.shell_line(option)

    def variables(self) -> Variables:
        """What the shell lines so far refer to."""
        return {}


def read_program(words: list[Option], given: Given, compiler: Compiler) -> Program:
    paths = {key: compiler.template(given[key].path(), given[key]) for key in PATHS if key in given}
    hooks = {key: compiler.shell_line(given[key])[0] for key in HOOKS if key in given}
    env = _environment(given["env"], compiler) if "env" in given else {}
    # The command comes last: whether it has the item appended depends on all the rest.
    if is_on(given, "shell"):
        line, shown = compiler.command_line(words[0])
        argv = shell_arguments(line)
    else:
        argv, shown = compiler.arguments(words), None
    if is_on(given, "make_cwd") and "cwd" not in given:
        raise Option("--make-cwd", "alone").refused("there is no directory to make", "Name one with --cwd.")
    return Program(
        argv=argv,
        line=shown,
        variables=tuple((env | compiler.variables()).items()),
        cwd=paths.get("cwd", ()),
        make_cwd=is_on(given, "make_cwd"),
        stdin=paths.get("stdin"),
        stdout=paths.get("stdout"),
        stderr=paths.get("stderr"),
        setup=compiler.shared_line(given["setup"]) if "setup" in given else b"",
        pre=hooks.get("pre", b""),
        post=hooks.get("post", b""),
        cleanup=hooks.get("cleanup", b""),
        check=hooks.get("check", b""),
    )


def shell_arguments(line: bytes) -> tuple[Template, ...]:
    return tuple((word,) for word in bash(line))


def is_constant(template: Template) -> bool:
    return all(isinstance(piece, bytes) for piece in template)


def _environment(option: Option, compiler: Compiler) -> Variables:
    variables: Variables = {}
    for name, value in option.pairs():
        if not name or "=" in name:
            raise option.part(name).refused("that is not a variable's name", "Write --env NAME=VALUE.")
        if value.value is not None:
            variables[os.fsencode(name)] = compiler.template(value.raw(), value)
        elif name in os.environ:
            variables[os.fsencode(name)] = (os.fsencode(os.environ[name]),)
        else:
            raise option.part(name).refused("no such variable is set here", f"Write --env {name}=VALUE, or export it.")
    return variables
