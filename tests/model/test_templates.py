import pytest

from jobyard.model.templates import Field, fill


@pytest.mark.parametrize(
    ("path", "name", "stem", "folder", "noext"),
    [
        (b"d/a.tar.gz", b"a.tar.gz", b"a.tar", b"d", b"d/a.tar"),
        (b"a", b"a", b"a", b".", b"a"),
        (b"v1.2/.hidden", b".hidden", b".hidden", b"v1.2", b"v1.2/.hidden"),
        (b"/d/run/", b"run", b"run", b"/d", b"/d/run/"),
        (b"/", b"", b"", b"/", b"/"),
    ],
)
def test_the_parts_of_a_path(path, name, stem, folder, noext):
    parts = [fill((Field(0, part),), [path]) for part in ("name", "stem", "dir", "noext")]
    assert parts == [name, stem, folder, noext]


def test_a_value_is_shown_to_suit_the_quotes_around_it():
    template = (Field(0, quoting="bare"), b" '", Field(0, quoting="single"), b"' ", Field(1, quoting="double"))
    assert fill(template, [b"it's", b'$"\xff']) == b"""'it'"'"'s' 'it'\\''s' \\$\\"\xff"""
