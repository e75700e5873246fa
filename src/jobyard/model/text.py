"""Makes users' text safe to show, and fits it to a width."""


def printable(text: str) -> str:
    r"""With control characters and undecodable bytes spelled out, as `\n`, `\x1b` and `\xff`."""
    return text if text.isprintable() else "".join(map(_spell, text))


def _spell(character: str) -> str:
    if character.isprintable():
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) & 0xFF:02x}"
    return character.encode("unicode_escape").decode()


def width_of(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width  # seldom needed

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def clip(text: str, width: int | None) -> str:
    if width is None or width_of(text) <= width:
        return text
    text = text[:width]
    while text and width_of(text) > width - len("..."):
        text = text[:-1]
    return text + "..."
