"""Files that are easily left out of a cache key."""

import pytest


@pytest.mark.parametrize("name", ["in", "done"])
def test_a_file_that_is_named_like_a_keyword_of_the_shell_counts(site, name):
    for content in ("1", "2"):
        site.write(name, content)
        assert site("run", "--cache", "--shell", f"cat {name}").stdout == content.encode()


def test_a_sandboxed_tasks_absolute_stream_file_counts_as_an_output(site):
    options = f"--cache --sandbox --stdout {site.folder}/log"
    site.run(options, "echo", "kept")
    (site.folder / "log").unlink()
    site.run(options, "echo", "kept")
    assert site.read("log") == "kept\n"
