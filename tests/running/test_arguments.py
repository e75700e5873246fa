"""Arguments and items reach a task as they were given."""

import os

from tests.running.tasks import environment


def test_awkward_arguments_arrive_byte_for_byte_and_the_status_stays_json(yard):
    arguments = [b"a b", b"", b"-x", b"one\ntwo", b"\xff"]
    done = yard("run", "--", "printf", r"%s\0", *arguments)
    assert done.stdout.split(b"\0") == [*arguments, b""]
    assert b"\xff" in os.fsencode(yard.status(1)["command"])


def test_awkward_variables_arrive_byte_for_byte(yard):
    given = {"RAW": "\udcff\n", "EMPTY": "", "odd.name": "a=b", "BASH_FUNC_greet%%": "() {  echo one;\n echo two\n}"}
    assert given.items() <= environment(yard("run", "--", "env", "-0", env=yard.env | given).stdout).items()
    assert set(given) <= set(yard.attempts(1)[0]["environment"])


def test_an_exported_function_can_be_called_even_after_a_setup_and_under_a_wrapped_limit(yard):
    done = yard.shell("""
        greet() {
            echo one
            echo "$1"
        }
        export -f greet
        jobyard run --shell 'greet two'
        ulimit -St 600
        jobyard run --setup true --shell 'greet three'
    """)
    assert done.stdout == b"one\ntwo\none\nthree\n"


def test_an_item_in_a_shell_line_is_one_piece_of_text_however_it_is_quoted(yard):
    items = ["it's", 'a"b', "*", "$(touch x)"]
    (yard.folder / "items").write_text("\n".join(items))
    done = yard("run", "-k", "--shell", "--each-line", "items", """printf '[%s]\\n' {item} '{item}' "{item}" """)
    assert done.stdout.decode().splitlines() == [f"[{item}]" for item in items for _ in range(3)]
    assert os.listdir(yard.folder) == ["items"]


def test_a_spreadsheets_export_loses_its_byte_order_mark_and_carriage_returns(yard):
    (yard.folder / "sheet.csv").write_bytes(b"\xef\xbb\xbfsample,reads\r\nS1,a.fq\r\nS2,b.fq\r\n")
    done = yard("run", "-k", "--each-row", "sheet.csv", "--", "echo", "{sample}:{reads}:")
    assert done.stdout == b"S1:a.fq:\nS2:b.fq:\n"


def test_overlapping_ranges_run_each_index_once(yard):
    assert yard("run", "-k", "--array", "1-5,3-8:2", "--", "echo", "{task}").stdout == b"1\n2\n3\n4\n5\n7\n"
    job = yard.submit("--hold", "--array", "0-99999,0-99999", "--", "true")
    assert yard.counts(job) == {"held": 100_000}


def test_a_backward_range_and_a_zero_stride_are_refused(yard):
    for array in ("5-1", "1-9:0"):
        assert array.encode() in yard("submit", "--array", array, "--", "true", expect=2).stderr
    assert yard.lines("status") == []


def test_an_argument_too_long_for_the_kernel_fails_its_task_and_spares_the_host(yard):
    (yard.folder / "items").write_text("x" * 50_000 + "\nshort\n")
    done = yard("run", "--each-line", "items", "--", "echo", "{}" * 50, expect=1)
    assert done.stdout == b"short" * 50 + b"\n"
    assert yard.causes(1) == ["start", "ok"]
    assert yard.hosts()["here"]["state"] == "up"
