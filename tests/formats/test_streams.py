import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard.formats.submission import build
from jobyard.model.errors import Refused
from tests.formats.support import refusal, step_of


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"array": "1-10000000", "stdout": "all.log"}, "--stdout: tasks 1 and 2 would both write"),
        ({"array": "1-2", "stderr": "{task}/../log"}, "--stderr: tasks 1 and 2"),
        ({"array": "1-20", "stdout": "{task}.log", "stderr": "1{task}.log"}, "tasks 1 and 11"),
        ({"each": ["a/x.fq", "b/x.fq"], "stdout": "{item.stem}.log"}, "x.log"),
        ({"each": ["a", "./a"], "stdout": "{item}.log"}, "a.log"),
        ({"each": ["a"], "stdin": "{item}", "stdout": "./{item}"}, "also the --stdin"),
        ({"stdin": "data", "stdout": "data"}, "also the --stdin"),
        ({"param": {"a": range(2000), "b": range(2000)}, "stdout": "{a}-{b}"}, "too many tasks to check"),
    ],
)
def test_files_that_would_be_overwritten_are_refused(options, said):
    assert said in refusal(**options)


def test_the_input_list_is_not_overwritten_even_through_a_link():
    Path("list").write_text("a\n")
    Path("alias").symlink_to("list")
    assert "also the input list" in refusal(each_line="list", stdout="alias")


@pytest.mark.parametrize(
    "options",
    [
        {"stdout": "/dev/null", "stderr": "/dev/null", "stdin": "/dev/null"},
        {"stdout": "{task}.log", "stderr": "{task}.log"},
        {"stdout": "out/run1{task}", "stderr": "err/{item}", "stdin": "{task}.in"},
        {"cwd": "work/{task}", "stdout": "log", "stderr": "../{task}.err"},
    ],
)
def test_a_billion_numbered_files_are_accepted_at_once(options):
    assert step_of(array="1-1000000000", **options).items.count == 10**9


@pytest.mark.parametrize("path", ["{a}/{task}.log", "{a}-{b}.{task}.log"])
def test_the_number_tells_files_apart_whatever_comes_before_it(path):
    assert step_of(param={"a": range(2000), "b": range(2000)}, stdout=path).items.count == 4_000_000


paths = st.lists(st.sampled_from(["{task}", "{item}", "1", "a", ".", "/", "/../"]), min_size=1, max_size=4).map("".join)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(paths, paths, st.lists(st.sampled_from(["1", "a", "a1", "a/", "."]), min_size=12, max_size=12))
def test_the_shortcuts_agree_with_comparing_every_file(stdout, stderr, items):
    stdout, stderr = f"logs/of/this/job/{stdout}", f"logs/of/this/job/{stderr}"
    files = [
        {os.path.normpath(path.format(task=task, item=item)) for path in (stdout, stderr)}
        for task, item in enumerate(items, 1)
    ]
    try:
        build(["true"], {"each": items, "stdout": stdout, "stderr": stderr})
    except Refused:
        assert len(set().union(*files)) < sum(map(len, files))
    else:
        assert len(set().union(*files)) == sum(map(len, files))
