"""XML as Grid Engine lays it out, one element a line, since some clients search it as text."""

from collections.abc import Iterable, Iterator

DECLARATION = "<?xml version='1.0'?>"
_SCHEMAS = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas"
_ESCAPES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("'"): "&apos;", ord('"'): "&quot;"}

Element = tuple[str, "str | int | list[Element]"]  # a tag with any attributes, and text or children


def escaped(text: str) -> str:
    """What XML cannot hold at all becomes a space."""
    text = text.translate(_ESCAPES)
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def root(tag: str, schema: str, gap: str = " ") -> str:
    return f'{tag}{gap}xmlns:xsd="{_SCHEMAS}/{schema}.xsd"'


def document(tag: str, children: list[Element], indent: str = "  ") -> list[str]:
    return [DECLARATION, *lines([(tag, children)], indent)]


def lines(elements: Iterable[Element], indent: str, margin: str = "") -> Iterator[str]:
    for tag, content in elements:
        name = tag.partition(" ")[0]
        if isinstance(content, list):
            yield f"{margin}<{tag}>"
            yield from lines(content, indent, margin + indent)
            yield f"{margin}</{name}>"
        else:
            yield f"{margin}<{tag}>{escaped(str(content))}</{name}>"
