"""When a temp is deleted, and when it is made again."""

import pytest

from tests.support.yard import eventually

CHAIN = """
defaults: {cache: true}
steps:
  first: {each-row: rows.csv, key: id, in: "{id}.in", temp: "{id}.1", command: [cp, "{id}.in", "{id}.1"]}
  second: {after-each: first, in: "{id}.1", temp: "{id}.2", command: [cp, "{id}.1", "{id}.2"]}
  third: {after-each: second, in: "{id}.2", out: "{id}.out", command: [cp, "{id}.2", "{id}.out"]}
"""


def await_tidy(site):
    eventually(lambda: not list(site.folder.rglob("*.[12]")))


def test_a_temp_without_a_consumer_is_kept(site):
    site.bash("--temp t", "echo > t")
    site.run("--after last", "true")  # which reads nothing
    site.run("--notify 'echo > ended'", "true")  # the courier has had its chance
    site.await_file("ended")
    assert site.has("t")


def test_a_temp_stays_until_every_consumer_in_any_job_has_succeeded(site):
    maker = site.begin("--hold --temp t/", "mkdir t; echo 1 > t/a")
    good = site.begin(f"--after {maker} --in t/", "cat t/a")
    bad = site.begin(f"--after {maker} --in t/ --notify 'echo > ended'", "cat t/a mended")
    site("release", maker)
    site("wait", good, bad, expect=1)
    site.await_file("ended")
    assert site.has("t/a")
    site.write("mended", "")
    site("retry", bad)
    site("wait", bad)
    site.await_gone("t")


def test_a_consumer_may_come_after_the_maker_has_ended(site):
    site.bash("--temp t", "echo 1 > t")
    site.run("--after last --in t", "cat", "t")
    site.await_gone("t")


@pytest.mark.parametrize("options", ["-f job.yaml", "-f job.yaml --sandbox"])
def test_a_chain_of_deleted_temps_is_rebuilt_only_for_who_must_run(site, options):
    site.write("job.yaml", CHAIN), site.write("rows.csv", "id\na\nb\n")
    site.write("a.in", "a"), site.write("b.in", "b")
    assert len(site.redone(options)) == 6
    await_tidy(site)
    assert set(site.foreseen(options)) == site.redone(options) == set()
    (site.folder / "b.out").unlink()
    assert set(site.foreseen(options)) == site.redone(options) == {"first/b", "second/b", "third/b"}
    await_tidy(site)
    site.write("a.in", "new")
    assert set(site.foreseen(options)) == site.redone(options) == {"first/a", "second/a", "third/a"}
    assert (site.read("a.out"), site.read("b.out")) == ("new", "b")
    await_tidy(site)
    site("forget", "last")
    assert len(site.redone(options)) == 6


def test_going_back_to_an_earlier_recipe_brings_back_its_result(site):
    for word in ("one", "two", "one"):
        site.write(
            "job.yaml",
            f"""
            defaults: {{cache: true}}
            steps:
              make: {{temp: t.1, shell: echo {word} > t.1}}
              use: {{after: make, in: t.1, out: out, shell: cp t.1 out}}
            """,
        )
        site.run("-f job.yaml")
        assert site.read("out") == f"{word}\n"
        await_tidy(site)


@pytest.mark.parametrize("reads", ["", "in: t/,"], ids=["a pattern", "a folder"])
def test_a_summary_of_temps_follows_the_rows_as_they_come_and_go(site, reads):
    site.write(
        "job.yaml",
        f"""
        defaults: {{cache: true}}
        steps:
          make: {{each-row: rows.csv, key: id, temp: "t/{{id}}.1", shell: "echo {{id}} > t/{{id}}.1"}}
          sum: {{after: make, {reads} out: all, shell: cat t/*.1 > all}}
        """,
    )
    for rows in ("a\nb\n", "a\n", "a\nb\n"):
        site.write("rows.csv", f"id\n{rows}")
        site.run("-f job.yaml")
        assert site.read("all") == rows
        await_tidy(site)
