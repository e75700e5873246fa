"""A task runs in its submitter's locale."""

from tests.running.tasks import environment


def test_the_c_locale_reaches_a_task_although_python_leaves_it_for_utf_8(yard):
    env = {name: value for name, value in yard.env.items() if not name.startswith("LC_")} | {"LANG": "C"}
    assert "LC_CTYPE" not in environment(yard("run", "--", "env", "-0", env=env).stdout)
