"""The manual says what the program does."""

import re
import shlex
from pathlib import Path

import click
import pytest

from tests.support import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.text(), "run `make docs`"


def command_lines(page):
    """Of Jobyard's, in shell blocks and in examples."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        shown = block.rpartition("\nExamples:\n")[2] if language in ("", "sh", "bash", "console") else ""
        # A line goes on after a backslash, or within single quotes.
        for line in re.findall(r"(?:[^'\n#]|'[^']*')+", re.sub(r"\\\n| #.*", " ", shown)):
            if found := re.search(r"(?:^\s*|[|;&$] |\$\()jobyard ((?:[^')]|'[^']*')*)$", line):
                lexer = shlex.shlex(found[1], posix=True, punctuation_chars="|;&<>")
                lexer.whitespace_split = True
                words = []
                for word in lexer:
                    if not word.strip("|;&<>") and word:
                        break
                    words.append(word)
                yield words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_shown_is_one_that_jobyard_takes(page):
    for words in command_lines(page):
        command, context = reference.jobyard, None
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            context = click.Context(command, parent=context)
            _, command, words = command.resolve_command(context, words)
        if "--help" not in words:
            command.make_context("jobyard", words, context)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
