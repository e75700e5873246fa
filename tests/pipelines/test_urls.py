"""Inputs and outputs that are given as URLs."""

import os

import pytest

from tests.pipelines.site import contents, sha256


@pytest.fixture(params=["http", "file"])
def top(request, web):
    """The URL of the web server's folder."""
    return web.url if request.param == "http" else f"file://{web.folder}"


def test_a_file_comes_and_goes(site, web, top):
    (web.folder / "in.bin").write_bytes(data := os.urandom(700_000))
    [attempt] = site.run(f"--in {top}/in.bin --out {top}/out.bin", "cp", f"{top}/in.bin", "out.bin")
    assert (web.folder / "out.bin").read_bytes() == data
    assert attempt["outputs"] == [{"path": f"{top}/out.bin", "bytes": len(data), "sha256": sha256(data)}]
    site.await_no_staging()


def test_a_folder_comes(site, web, top):
    (web.folder / "ref/deep").mkdir(parents=True)
    (web.folder / "ref/a").write_text("1"), (web.folder / "ref/deep/b c").write_text("2")
    site.run(f"--in {top}/ref/ --out copy", "cp", "-r", "ref", "copy")
    assert contents(site.folder / "copy") == {"a": b"1", "deep/b c": b"2"}


def test_a_missing_input_is_named(site, top):
    [attempt] = site.run(f"--in {top}/absent", "true", expect=None)
    assert (attempt["cause"], attempt["error"]) == ("start", f"no such input: {top}/absent")


def test_a_refused_upload_fails_its_task(site, web):
    [attempt] = site.run(f"--out {web.url}/absent/out", "touch", "out", expect=1)
    assert attempt["cause"] == "output"
    assert f"{web.url}/absent/out: 403" in attempt["error"]


def test_a_later_step_reads_what_an_earlier_one_has_just_put(site, web, top):
    site.write(
        "job.yaml",
        f"""
        defaults: {{cache: true}}
        steps:
          put: {{in: seed, out: "{top}/middle", shell: cp seed middle}}
          get: {{after: put, in: "{top}/middle", out: out, shell: cp middle out}}
        """,
    )
    for seed in ("1", "2"):
        site.write("seed", seed)
        site.run("-f job.yaml")
        assert site.read("out") == seed
    assert site.redone("-f job.yaml") == set()
    (web.folder / "middle").unlink()
    assert site.redone("-f job.yaml") == {"put"}
