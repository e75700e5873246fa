"""Slips that would cost files, or fail for no visible reason."""

import jobyard


def test_a_file_is_not_published_over_a_folder_that_is_in_use(site):
    site.write("results/old", "precious")
    failed = site("run", "--sandbox", "--out", "results", "--shell", "echo 1 > results", expect=1)
    assert b"would replace a folder" in failed.stderr
    assert site.read("results/old") == "precious"


def test_a_link_that_is_made_anew_is_not_untouched(site):
    site.write("target", "x")
    for _ in range(2):
        site("run", "--out", "link", "--", "ln", "-sf", "target", "link")
    assert site.read("link") == "x"


def test_a_script_that_was_not_sent_is_explained(site):
    site.write("script.sh", "true")
    assert b"only what --in names" in site("run", "--sandbox", "--", "./script.sh", expect=127).stderr


def test_a_column_in_a_step_that_is_no_array_is_refused(site):
    site.write("samples.csv", "sample\nS1\n")
    site.write(
        "job.yaml", "steps:\n  a: {each-row: samples.csv, shell: 'true'}\n  b: {after: a, shell: 'echo {sample}'}\n"
    )
    assert b"after-each: a" in site("run", "-f", "job.yaml", expect=2).stderr


def test_a_job_stands_for_its_address(site):
    site("server", "start")
    with jobyard.Client(site.home) as client:
        assert client.submit(["true"], after=client.submit(["false"])).wait() is False
        assert client.job("last").status().state == "skipped"
