"""Jobyard works when installed as users install it, away from the checkout. No test here needs a network."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
OFFLINE = ("--quiet", "--disable-pip-version-check", "--no-index", "--no-deps", "--no-build-isolation")


def run(*argv, cwd=None):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def source(tmp_path):
    """A repository of what git would take from the checkout, so that an ignored file cannot hide a gap."""
    copy = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Everything"]):
        run(*git, *command, cwd=copy)
    return copy


@pytest.fixture
def python(tmp_path):
    """A new environment that borrows this one's libraries, but not its editable Jobyard: .pth files do not nest."""
    folder = tmp_path / "venv"
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", source.parent, source)
    [wheel] = source.parent.glob("jobyard-*.whl")
    return wheel


def as_git_url(source):
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [as_wheel, as_git_url])
def test_an_install_runs_an_array(packaged, source, python, yard):
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", packaged(source))
    shutil.rmtree(source)

    assert run(python, "-c", "import jobyard; print(jobyard.__file__)").startswith(str(python.parent.parent))
    done = yard.shell(f"'{python.with_name('jobyard')}' run --array 1-3 -- echo {{task}}")
    assert sorted(done.stdout.split()) == [b"1", b"2", b"3"]
