"""Slips that would cost files, or fail for no visible reason."""

import jobyard
from tests.support.yard import eventually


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


def test_a_check_sees_an_input_folder_that_also_holds_an_output(site):
    site.write("data/a", "same")
    site.run("--in data --out data/b --check 'cmp data/a data/b'", "cp", "data/a", "data/b")
    assert site.read("data/b") == "same"


def test_the_stream_file_of_a_rejected_or_failed_attempt_is_kept_once(site):
    site("run", "--stdout", "result", "--check", "false", "--", "echo", "precious", expect=1)
    assert site("logs", "last").stdout == b"precious\n"
    failed = site("run", "--sandbox", "--stdout", "log", "--stderr", "log", "--shell", "echo once; false", expect=1)
    assert (failed.stdout + failed.stderr).count(b"once") == 1


def test_a_url_that_is_no_text_fails_its_task_and_not_the_courier(site):
    assert b"cannot stage" in site("run", "--in", b"no\xff://x/y", "--", "true", expect=126).stderr


def test_a_hit_prints_every_leg_of_a_checkpointed_task(site):
    line = 'echo leg; [ "$JOBYARD_RESTARTED" ] || { touch "$JOBYARD_CHECKPOINT_DIR/x"; sleep 300; }'
    for _ in range(2):
        assert site("run", "--cache", "--checkpoint-at", "0.7s", "--shell", line).stdout == b"leg\nleg\n"
    assert site.causes("last") == ["cached"]


def test_a_hit_does_not_bring_back_a_success_that_was_forgotten_meanwhile(site):
    options = ("--cache", "--setup", "touch began; until [ -e go ]; do sleep 0.02; done", "--", "echo", "hi")
    site.write("go", "")
    first = site.submit(*options)
    site("wait", first)
    for name in ("go", "began"):
        (site.folder / name).unlink()
    second = site.submit(*options)
    eventually((site.folder / "began").exists)
    site("forget", first)
    site.write("go", "")
    site("wait", second)
    assert site("run", *options).stdout == b"hi\n"
