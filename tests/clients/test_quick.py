"""The two quickest of the real clients. `make test-clients` runs the others too."""

import re

from tests.support.yard import eventually


def test_fsl_sub(tool):
    fsl = tool("fsl_sub")
    configuration = fsl("fsl_sub_config", "sge")  # from what qconf and qhost say
    assert "all.q" in configuration
    (fsl.folder / "fsl_sub.yml").write_text(configuration)
    fsl.env["FSLSUB_CONF"] = str(fsl.folder / "fsl_sub.yml")
    (fsl.folder / "lines").write_text("touch a\ntouch b\n")
    (fsl.folder / "gate").write_text("#!/bin/sh\nuntil [ -e go ]; do sleep 0.1; done\n")
    (fsl.folder / "gate").chmod(0o755)

    def submit(*arguments):
        return fsl("fsl_sub", "-q", "all.q", *arguments).split()[-1]

    def states(job):
        return set(re.findall(r"(?i)state: *(\w+)", fsl("fsl_sub_report", job)))

    gate = submit("-s", "smp,2", "./gate")
    array = submit("-j", gate, "-t", "lines")
    last = submit("-j", array, "ls", "a", "b")
    failing = submit("ls", "nothing")
    eventually(lambda: states(gate) == {"Running"})
    assert not (fsl.folder / "a").exists()
    (fsl.folder / "go").touch()
    eventually(lambda: not fsl.shims("qstat").stdout)
    assert (fsl.folder / f"ls.o{last}").read_text() == "a\nb\n"
    assert [states(job) for job in (array, last, failing)] == [{"Finished"}, {"Finished"}, {"Failed"}]


def test_dask_jobqueue(tool):
    dask = tool("dask")
    said = dask("python", "@with_dask.py")
    assert "sum 285 in job 1" in said
    assert "noticed KilledWorker" in said
    eventually(lambda: not dask.shims("qstat").stdout)
    assert "7" in dask.endings()
