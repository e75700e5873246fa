"""`--where`, checked for the mistakes that would otherwise match no host, or every host, in silence."""

import ast
import re
from collections.abc import Iterator

from jobyard.formats.given import Option
from jobyard.model import where

_EXAMPLE = """Write it like --where "mem >= 64G and host != 'c17'", with text in quotes."""
_MEASURED = ("cpus", "mem", "gpus")
_OTHER_LANGUAGES = {r"&&?": "and", r"\|\|?": "or", r"(?<![=!<>])=(?!=)": "==", r"!(?!=)": "not"}


def read_requirement(option: Option) -> str:
    requirement = option.text().strip()
    if not requirement:
        return ""
    try:
        tree = where.parse(requirement)
    except ValueError as error:
        raise option.refused(str(error), _cure(requirement)) from None
    if word := next(_unquoted_text(tree), None):
        raise option.refused(
            f"without quotes, {word} is read as the name of a label",
            f"Write '{word}', and put the whole requirement in double quotes.",
        )
    return requirement


def _cure(requirement: str) -> str:
    outside_quotes = re.sub(r"""'[^']*'|"[^"]*\"""", "", requirement)
    for pattern, operator in _OTHER_LANGUAGES.items():
        if found := re.search(pattern, outside_quotes):
            return f"Use `{operator}` in place of `{found[0]}`. {_EXAMPLE}"
    return _EXAMPLE


def _unquoted_text(tree: ast.expr) -> Iterator[str]:
    """Names that stand where a value belongs: `host == c1`, `host in [c1, c2]`."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(left=ast.Name(), ops=[ast.Eq() | ast.NotEq()], comparators=values):
                pass
            case ast.List(elts=values) | ast.Tuple(elts=values):
                pass
            case _:
                continue
        yield from (value.id for value in values if isinstance(value, ast.Name) and value.id not in _MEASURED)
