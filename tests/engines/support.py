"""What tests of pools share."""

import getpass
import os
import pwd
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.hosts import listen
from tests.support.yard import eventually

SSHD = "/usr/sbin/sshd"


def add_pool(yard, *arguments, **options):
    """With the server on loopback."""
    listen(yard)
    return yard("pool", "add", *arguments, **options)


def pool_of(yard):
    [pool] = yard.lines("pool", "list")
    return pool


def await_no_workers(yard):
    eventually(lambda: not pool_of(yard)["workers"])


def wrap(yard, program, line):
    """Puts a bash line in the program's place, on the yard's PATH. In it, `real` is the program."""
    folder = yard.folder.parent / "wrappers"
    folder.mkdir(exist_ok=True)
    (folder / program).write_text(f'#!/bin/bash\nreal() {{ {shutil.which(program)} "$@"; }}\n{line}\n')
    (folder / program).chmod(0o755)
    yard.env["PATH"] = f"{folder}:{yard.env['PATH']}"


class StandIn:
    """See stand_in.sh."""

    def __init__(self, yard):
        self.state = yard.folder.parent / "stand-in"
        (self.state / "jobs").mkdir(parents=True)
        (self.state / "calls").touch()
        for command in ("sbatch", "squeue", "scancel"):
            (self.state / command).symlink_to(Path(__file__).with_name("stand_in.sh"))
        yard.env["PATH"] = f"{self.state}:{yard.env['PATH']}"

    def set(self, name, line=""):
        draft = self.state / "draft"
        draft.write_text(line)
        draft.replace(self.state / name)

    def unset(self, *names):
        for name in names:
            (self.state / name).unlink()

    def calls(self, command):
        return [line for line in (self.state / "calls").read_text().splitlines() if line.startswith(command)]

    def jobs(self):
        return sorted(path.name for path in (self.state / "jobs").glob("*[0-9]"))

    def forget(self, id):
        (self.state / "jobs" / id).unlink()


class Sshd:
    """On loopback, as the hosts `ada` and `bob`, whose home is not the yard's. Nothing answers at `down`."""

    def __init__(self, yard):
        if not (os.path.exists(SSHD) and shutil.which("ssh")):
            pytest.skip("needs sshd and ssh")
        if pwd.getpwuid(os.getuid()).pw_shell.endswith(("nologin", "false")):
            pytest.skip("needs an account that may log in")
        if not os.geteuid():
            os.makedirs("/run/sshd", exist_ok=True)
        self.folder = folder = yard.folder.parent / "ssh"
        self.home = folder / "home"
        self.home.mkdir(parents=True)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        self._unanswered = socket.socket()
        self._unanswered.bind(("127.0.0.1", 0))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "known").write_text(f"far {(folder / 'host.pub').read_text()}")
        (folder / "config").write_text(
            f"Host down\n Port {self._unanswered.getsockname()[1]}\n"
            f"Host *\n HostName 127.0.0.1\n Port {self.port}\n User {getpass.getuser()}\n IdentityFile {folder}/user\n"
            f" IdentitiesOnly yes\n HostKeyAlias far\n UserKnownHostsFile {folder}/known\n"
            " KexAlgorithms curve25519-sha256\n"
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"DisableForwarding yes\nSetEnv HOME={self.home} TEST_MARK={yard.mark}\n"
        )
        self.arguments = ("--", "-F", folder / "config")
        self.start()

    def start(self):
        self._process = subprocess.Popen([SSHD, "-D", "-e", "-f", self.folder / "sshd_config"])
        eventually(self._answers)

    def stop(self):
        """Sessions that are open go on."""
        self._process.terminate()
        self._process.wait()

    def close(self):
        self.stop()
        self._unanswered.close()

    def _answers(self):
        assert self._process.poll() is None
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
