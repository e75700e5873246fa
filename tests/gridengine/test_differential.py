"""The scenarios of scenarios.sh give the same output, files, states and exit codes on Grid Engine and on the shims."""

import difflib
import os
import random
import re
import signal
import string
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).with_name("scenarios.sh")
NAMES = re.findall(r"(?m)^scenario_(\w+)\(\)", SCENARIOS.read_text())
SECONDS = 150  # for one, while other tests may have Grid Engine's slots

# What Grid Engine says, and what the shims say in its place. docs/gridengine.md gives the reasons.
DELIBERATE = {
    "sync_deleted": [("Unable to run job #1.2\n-> 0", "Unable to run job #1.2\n-> 1")],
    "first_line": [("\nno bash\n", "\nbash\n")],
    "numbered_script": [("-> 1", "-> 0")],
    "quoted_variables": [('\n"p,q"\n', "\np,q\n")],
    "repeated_option": [('qsub: warning: "-N" option has already been set, overriding previous setting\n', "")],
    "configuration": [
        ("0\nsmp\n", "0\nsmp\nopenmp\nmpi\n"),
        ("pe_list               smp", "pe_list               smp openmp mpi"),
    ],
    "another_site": [(f"{options} -> 1", f"{options} -> 0") for options in ("-l foo=1", "-q no.q", "-P nope")],
}

_BEFORE_AN_ID = r"""(?i:job(?:-array)?(?: task| id)? ?"?|job_?(?:number|id)[:=>]? *|\.[oe]|^ +)"""
_CHANGING = {
    r"\d\d/\d\d/(?!203[01])\d{4} \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT[\d:]{8}": "TIME",
    r"\w{3} \w{3} [ \d]\d [\d:]{8} (?!2030)\d{4}": "TIME",
    r"\b0\.\d{5}\b": "PRIOR",
    r"(?m)(?<=#\d) +$": "",
    r"\[\d+:\d+\]": "[UID:PID]",
    rf"(@|sge_o_host: +){re.escape(os.uname().nodename)}\b": r"\1gehost",
}


def transcript(scenario, folder, prefix, env):
    folder.mkdir(parents=True)
    name = "".join(random.SystemRandom().choices(string.ascii_lowercase, k=7))
    argv = [*prefix, "bash", "-c", f'. "$0"; scenario_{scenario}', SCENARIOS]
    with open(folder / ".said", "w") as said:
        streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
        shell = subprocess.Popen(argv, cwd=folder, env=env | {"N": name}, start_new_session=True, **streams)
        with suppress(subprocess.TimeoutExpired):
            shell.wait(SECONDS)
        if stuck := shell.returncode is None:
            os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
    submitted = folder / ".submitted"
    ids = re.findall(r"(?m)^(?:Your job\S* )?(\d+)", submitted.read_text() if submitted.exists() else "")
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    parts = sorted(_general(f"--- {path.relative_to(folder)}\n{path.read_text()}", ids, name) for path in files)
    text = _general((folder / ".said").read_text(), ids, name) + "".join(parts) + f"STUCK in {folder}\n" * stuck
    return text.replace(str(folder), "FOLDER"), ids


def _general(text, ids, name):
    """Without what differs from one run to the next."""

    def ordinal(found):
        before = "" if found[1].isspace() else found[1]
        return f"{before}#{ids.index(found[2]) + 1}" if found[2] in ids else found[0]

    text = re.sub(rf"(?m)({_BEFORE_AN_ID})(\d+)\b", ordinal, text).replace(name, "THENAME")
    for pattern, replacement in _CHANGING.items():
        text = re.sub(pattern, replacement, text)
    return text


@pytest.mark.timeout(600)
def test_the_shims_do_what_grid_engine_does(shims, tmp_path, gridengine):
    """One test, as the scenarios run side by side: Grid Engine takes a second or two to start any job."""
    shims.yard.prefix = []
    shims.with_host()
    (shims.home / ".sge_request").unlink()
    chosen = os.environ.get("SCENARIOS", "").split() or NAMES
    real_env = {name: value for name, value in os.environ.items() if name != "PWD"}
    with ThreadPoolExecutor(12) as for_real, ThreadPoolExecutor(3) as for_ours:
        real = [for_real.submit(transcript, n, tmp_path / "real" / n, gridengine.prefix, real_env) for n in chosen]
        ours = [for_ours.submit(transcript, n, tmp_path / "ours" / n, [], shims.yard.env) for n in chosen]
    gridengine.cancel(*(id for each in real for id in each.result()[1]))
    differences = []
    for scenario, theirs, mine in zip(chosen, real, ours, strict=True):
        expected, found = theirs.result()[0], mine.result()[0]
        assert expected.strip(), f"{scenario} shows nothing"
        for said, instead in DELIBERATE.get(scenario, ()):
            differences += [f"{scenario}: Grid Engine does not say {said!r}\n"] * (said not in expected)
            expected = expected.replace(said, instead)
        lines = (text.splitlines(keepends=True) for text in (expected, found))
        differences += difflib.unified_diff(*lines, f"{scenario} on Grid Engine", "on the shims", n=1)
    assert not differences, "\n" + "".join(differences)
    assert len(NAMES) >= 30
