"""Staging to workers that have joined over TLS."""

import os
import sys

import psutil
import pytest

from tests.pipelines.site import sha256
from tests.support.hosts import invite, listen, require_unshare
from tests.support.job_files import PIPELINE
from tests.support.yard import eventually

TOOLS = {
    "module": "true",
    "fastp": 'tr -d N < "$2" > "$4"',
    # It waits until both hosts have run it, so that both are sure to.
    "bwa": 'touch "$0.$JOBYARD_HOST"; until [ -e "$0.a" -a -e "$0.b" ]; do sleep 0.02; done; cat "$4" "$5"',
    "samtools": 'sort > "$3"',
    "python": f'exec {sys.executable} "$@"',
}
SUMMARISE = """\
import pathlib, sys
bams = sorted(pathlib.Path(sys.argv[1]).iterdir())
pathlib.Path(sys.argv[2]).write_text("".join(f"{bam.stem} {len(bam.read_text())}\\n" for bam in bams))
"""


def blind_to(folder):
    """Words that run a command to which this folder is empty, and cannot be written."""
    hide = ["-rm", "sh", "-c", 'mount -t tmpfs -o ro none "$0" && cd / && exec "$@"', str(folder)]
    require_unshare(*hide, "true")
    return ["unshare", *hide]


@pytest.mark.parametrize("hidden", [True, False], ids=["the folder is hidden", "the folder is in sight"])
def test_a_change_reruns_exactly_what_depends_on_it(yard, invitation, tmp_path, hidden):
    for name, body in TOOLS.items():
        yard.script(f"../tools/{name}", body)
    yard.env["PATH"] = f"{tmp_path}/tools:{yard.env['PATH']}"
    invitation = invitation.rename(tmp_path / "invitation")
    yard.prefix = blind_to(yard.folder) if hidden else []
    for host in "ab":
        yard.start("worker", "--name", host, "--cpus", 8, "--mem", "32G", "--join", invitation, stderr=None)
    yard.prefix = []
    eventually(lambda: len(yard.hosts()) == 2)
    samples = ("S1", "S2", "S3")
    yard.write("samples.tsv", "sample\tfastq\n" + "".join(f"{each}\traw/{each}.fq\n" for each in samples))
    for sample in samples:
        yard.write(f"raw/{sample}.fq", "ACNGT\n")
    yard.write("ref/hg38.fa", "TT\n"), yard.write("summarise.py", SUMMARISE), yard.write("job.yaml", PIPELINE)
    everything = {f"{step}/{sample}" for step in ("trim", "align") for sample in samples} | {"summary"}

    def redone():
        eventually(lambda: not os.listdir(yard.folder / "trim"))
        return yard.redone("-f job.yaml --sandbox")

    assert {attempt["host"] for attempt in yard.run("-f job.yaml --sandbox")} == {"a", "b"}
    assert yard.read("counts.tsv") == "S1 8\nS2 8\nS3 8\n"
    assert redone() == set()
    yard.write("raw/S2.fq", "ACNGTAA\n")
    assert redone() == {"trim/S2", "align/S2", "summary"}
    yard.write("raw/S1.fq", "ACNNNGT\n")  # which is trimmed to the same
    assert redone() == {"trim/S1"}
    yard.write("summarise.py", SUMMARISE.replace("} {", "}={"))
    assert redone() == {"summary"}
    yard.write("bam/S3.bam", "damaged")
    assert redone() == {"trim/S3", "align/S3"}
    assert yard.read("counts.tsv") == "S1=8\nS2=10\nS3=8\n"
    yard.write("ref/hg38.fa", "TTT\n")
    assert redone() == everything
    yard.await_no_staging()


def bytes_sent(attempts):
    return [phase["bytes"] for each in attempts for phase in each["phases"] if phase["name"] == "stage-in"]


def test_a_reference_crosses_once_and_each_task_has_its_own_copy(yard, invitation):
    yard.add_worker("far", "--cpus", 3, "--join", invitation)
    yard.write("ref", reference := os.urandom(3 << 20))
    attempts = yard.bash("--sandbox --array 1-6 --in ref --out {task}", "cp ref {task}; echo spoilt > ref")
    assert sum(bytes_sent(attempts)) == len(reference)
    assert {each["outputs"][0]["sha256"] for each in attempts} == {sha256(reference)}


def test_a_large_reference_is_lent_and_sent_again_only_if_a_borrower_spoilt_it(yard, invitation):
    yard.add_worker("far", "--cpus", 1, "--join", invitation)
    yard.write("ref", reference := os.urandom(1 << 20) * 64)
    spoil = "touch -r ref then; printf spoilt 1<>ref; touch -r then ref"
    line = f"sha256sum <ref >{{task}}; if [ {{task}} = 2 ]; then {spoil}; fi"
    attempts = yard.bash("--sandbox --array 1-3 --in ref --out {task}", line)
    assert bytes_sent(attempts) == [len(reference), 0, len(reference)]
    assert {(yard.folder / task).read_text()[:64] for task in "123"} == {sha256(reference)}


def test_the_store_keeps_to_its_bound_and_drops_what_was_used_longest_ago(yard, invitation):
    yard.add_worker("far", "--cpus", 1, "--store", "250K", "--join", invitation)
    for name, size in {"a": 100_000, "b": 100_000, "c": 100_000, "huge": 300_000}.items():
        yard.write(name, os.urandom(size))
    yard.write("list", "a\nb\na\nc\na\nb\nhuge\nhuge\nb\n")
    attempts = yard.bash("--sandbox --each-line list --in {item}", "sleep 0.02")  # a tick of the files' clock
    assert [size // 100_000 for size in bytes_sent(attempts)] == [1, 1, 0, 1, 0, 1, 3, 3, 0]


def peak_memory(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def test_a_large_file_crosses_in_bounded_memory_and_the_lease_holds(yard):
    listen(yard, "--lease", "3s")
    yard.add_worker("far", "--join", invite(yard))
    with open(yard.folder / "large", "wb") as file:
        file.truncate(size := 256 << 20)
    [attempt] = yard.run("--sandbox --in large --out back", "mv", "large", "back")
    assert (attempt["cause"], (yard.folder / "back").stat().st_size) == ("ok", size)
    (yard.folder / "back").unlink()
    assert max(map(peak_memory, filter(psutil.Process.is_running, yard.processes()))) < size / 2


def test_an_input_that_changes_on_its_way_is_not_used(yard, link):
    yard.write("data", bytes(size := 16 << 20))
    link.cut_after(1 << 20)
    job = yard.begin("--sandbox --in data", "head -c 1 data")
    eventually(lambda: link.is_cut)
    yard.write("data", b"1" * size)
    link.heal()
    yard("wait", job, expect=1)
    assert "input data changed while it was being sent" in yard.why(job)
    yard("retry", job)
    assert yard("attach", job).stdout == b"1"
