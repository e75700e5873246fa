"""Real clients that poll slowly or take long to install. Only `make test-clients` runs these."""

import pytest

from tests.support.yard import eventually

pytestmark = pytest.mark.timeout(900)

_SNAKEMAKE_EXECUTORS = {
    "sge": ["--executor", "sge"],
    "cluster-generic": [
        *("--executor", "cluster-generic", "--cluster-generic-cancel-cmd", "qdel"),
        *("--cluster-generic-submit-cmd", "qsub -terse -cwd -V -pe smp {threads}"),
    ],
}


@pytest.mark.parametrize("executor", _SNAKEMAKE_EXECUTORS)
def test_snakemake(tool, executor):
    snakemake = tool("snakemake")
    command = ("snakemake", "--snakefile", "@Snakefile", "--jobs", "4", *_SNAKEMAKE_EXECUTORS[executor])
    snakemake(*command, "--", "total.txt")
    assert (snakemake.folder / "total.txt").read_text() == "a 2\nb 2\n"
    eventually(lambda: snakemake.endings() == ["0"] * 3)
    assert "Error in rule broken" in snakemake(*command, "--", "never.txt", expect=1)
    eventually(lambda: snakemake.endings()[3:] == ["1"])


def test_parsl(tool):
    parsl = tool("parsl")
    assert "sum 285 in job 1" in parsl("python", "@with_parsl.py", "true")
    eventually(lambda: not parsl.shims("qstat").stdout)
    assert "BadStateException" in parsl("python", "@with_parsl.py", "exit 7", expect=1)
    assert "7" in parsl.endings()


@pytest.mark.parametrize("plugin", ["SGE", "SGEGraph"])
def test_nipype(tool, plugin):
    nipype = tool("nipype")
    nipype("python", "@with_nipype.py", plugin, "3")
    eventually(lambda: not nipype.shims("qstat").stdout)  # SGEGraph only submits
    assert (nipype.folder / "result.txt").read_text() == "9"
    assert nipype.endings() == ["0", "0"]


def test_nipype_notices_a_failure(tool):
    nipype = tool("nipype")
    assert "cannot square" in nipype("python", "@with_nipype.py", "SGE", "-1", expect=1)
    assert not (nipype.folder / "result.txt").exists()


def test_toil(tool):
    toil = tool("toil")
    command = ("python", "@with_toil.py", "--batchSystem", "grid_engine", "--retryCount", "0", "--disableCaching")
    assert "sum 14" in toil(*command, "./store", "--upto", "3")
    assert len(toil.endings()) >= 4
    assert "FailedJobsException" in toil(*command, "./broken-store", "--upto", "-1", expect=1)
    assert "1" in toil.endings()
