"""The variables and the scratch space that a launcher gives its tasks."""

import os

import pytest

from jobyard.launch import checkpoints, inheritance
from jobyard.launch.scratch import Scratch
from jobyard.launch.troubles import Trouble
from jobyard.model.spec import Context


@pytest.fixture
def scratch(tmp_path):
    scratch = Scratch(bytes(tmp_path / "worker" / "launcher"))
    scratch.empty_tmp()
    return scratch


def test_grid_engines_plain_names_are_the_hosts_only_inside_one_of_its_jobs():
    def environment(submitted, here):
        return inheritance.environment(Context(b"/", submitted, 0, {}, "ada", "login"), here)

    mine, its = {b"QUEUE": b"mine"}, {b"SGE_JOB_SPOOL_DIR": b"/spool", b"QUEUE": b"all.q"}
    assert environment(mine, here={b"QUEUE": b"the worker's own"}) == mine
    assert environment(mine, here=its) == its
    assert environment(its, here={}) == {}


def test_an_untouched_tmpdir_is_used_again(scratch):
    before = scratch.tmp
    assert not scratch.empty_tmp()
    assert scratch.tmp == before


def test_emptying_a_tmpdir_follows_no_link_out_of_it(scratch, tmp_path):
    precious = tmp_path / "data" / "precious"
    precious.parent.mkdir()
    precious.touch()
    os.symlink(precious.parent, scratch.tmp + b"/link")
    assert scratch.empty_tmp()
    os.rmdir(scratch.tmp)
    os.symlink(precious.parent, scratch.tmp)
    assert scratch.empty_tmp()
    assert precious.exists()
    assert os.listdir(scratch.tmp) == []


def test_no_scratch_space_is_the_hosts_fault(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Trouble, match="no scratch space") as caught:
        Scratch(bytes(tmp_path / "file" / "worker" / "launcher")).empty_tmp()
    assert caught.value.cause == "host"


def test_progress_is_the_last_line_however_long_the_file_and_never_blocks(scratch):
    with open(scratch.progress_file(0), "wb") as file:
        file.write(b"old\n" * 5000 + b"10%\r20% \xff\n\n")
    os.mkfifo(scratch.progress_file(1))
    assert [scratch.progress(position) for position in range(3)] == [r"20% \xff", "", ""]


def test_a_checkpoint_written_again_is_no_progress_but_a_new_name_or_content_is(tmp_path):
    def after_writing(name, text):
        (tmp_path / name).unlink(missing_ok=True)
        (tmp_path / name).write_text(text)
        return checkpoints.fingerprint(bytes(tmp_path))

    first, again, *changed = (after_writing(*each) for each in [("a", "1"), ("a", "1"), ("a", "2"), ("b", "")])
    assert first == again
    assert len({first, *changed}) == 3
