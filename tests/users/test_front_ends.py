"""The server vets what users send. All that Jobyard's own front ends send must pass."""

import shutil
import sys
from pathlib import Path

import jobyard
from tests.support.elsewhere import couriers
from tests.support.yard import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "pipeline"


def test_arrays_and_pipelines_run_on_a_users_own_worker(alice):
    alice.add_worker("laptop", "--cpus", 2)
    alice.env["PATH"] = f"{Path(sys.executable).parent}:{alice.env['PATH']}"
    assert alice("run", "-k", "--param", "a=1,2", "--param", "b=x", "--", "echo", "{a}{b}").stdout == b"1x\n2x\n"
    lines = b"".join(b"%d\n" % number for number in range(1500))
    assert alice("run", "-k", "--each-line", "-", "--", "echo", input=lines).stdout == lines
    alice("run", "--after-each", "last", "--first", 2, "--", "echo", "{item}")
    assert alice("run", "--", "sh", "-c", "kill -9 $$", expect=137)
    shutil.copytree(EXAMPLE, alice.folder, dirs_exist_ok=True)
    alice("run", "-f", "pipeline.yaml")


def test_calls_and_batch_scripts_run_on_a_users_own_worker(alice):
    alice.add_worker("laptop", "--cpus", 2)
    with jobyard.Executor(home=alice.home) as pool:
        assert list(pool.map(abs, range(-3, 0))) == [3, 2, 1]
    alice("shims", "bin")
    alice.shell("echo 'echo $JOB_ID.$SGE_TASK_ID' | bin/qsub -cwd -sync y -t 1-2 -o 'out.$TASK_ID' -j y")
    assert (alice.folder / "out.2").read_text().endswith("2.2\n")


def test_an_external_service_is_checked_by_its_users_courier(yard, alice, shared_worker):
    alice("service", "add", "db", "--external", "127.0.0.1:1", "--health", "echo > checked")
    assert alice("run", "--needs", "db", "--", "printenv", "JOBYARD_SERVICE_DB").stdout == b"127.0.0.1:1\n"
    assert (len(couriers(alice)), couriers(yard), (alice.folder / "checked").exists()) == (1, [], True)
    alice("service", "remove", "db")
    eventually(lambda: not couriers(alice))
