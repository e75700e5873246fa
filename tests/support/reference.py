"""Writes docs/reference.md from the commands' own help: `make docs`."""

from pathlib import Path

import click

from jobyard.cli.root import jobyard

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEAD = """# Reference

Every command's `--help`, written here by `make docs`. [Commands](commands.md) has what they have in common.
"""


def contexts(command=jobyard, name="jobyard", parent=None):
    context = click.Context(command, info_name=name, parent=parent, terminal_width=116, max_content_width=116)
    yield context
    for each in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from contexts(command.get_command(context, each), each, context)


def text():
    helps = (
        context for context in contexts() if context.parent is None or not isinstance(context.command, click.Group)
    )
    return "\n".join([HEAD, *(f"## {each.command_path}\n\n```\n{each.get_help()}\n```\n" for each in helps)])


if __name__ == "__main__":
    PAGE.write_text(text())
