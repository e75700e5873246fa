"""What tasks inherit from the process that submits them."""

import os
import pwd
import resource
from contextlib import suppress

from jobyard.model.errors import Refused
from jobyard.model.spec import Context

_ESSENTIAL_VARIABLES = (b"PATH", b"HOME", b"USER", b"LOGNAME", b"SHELL", b"LANG", b"LC_ALL", b"LC_CTYPE", b"TZ")
_LIMITS = [name for name in dir(resource) if name.startswith("RLIMIT_") and name != "RLIMIT_OFILE"]  # that is NOFILE


def capture_context(clean_env: bool, folder: bytes = b"") -> Context:
    """Tasks start from `folder`, which is relative to the current directory."""
    env = _environment()
    return Context(
        cwd=_absolute(folder) if folder else _directory(),
        env={name: env[name] for name in _ESSENTIAL_VARIABLES if name in env} if clean_env else env,
        umask=_umask(),
        limits={name: resource.getrlimit(getattr(resource, name))[0] for name in _LIMITS},
        user=_user(),
        host=os.uname().nodename,
    )


def _environment() -> dict[bytes, bytes]:
    """Less the LC_CTYPE that Python gives itself under the C locale, which would change what `wc` or `grep` do."""
    env = dict(os.environb)
    if env.get(b"LC_CTYPE") in (b"C.UTF-8", b"C.utf8", b"UTF-8"):
        with open("/proc/self/environ", "rb") as file:
            started_with = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        del env[b"LC_CTYPE"]
        env |= {name: value for name, _, value in started_with if name == b"LC_CTYPE"}
    return env


def _directory() -> bytes:
    try:
        physical = os.getcwdb()
    except OSError:
        raise Refused(
            cause="The current directory no longer exists, so tasks would have nowhere to run.",
            cure="Change to a directory that exists, and submit again.",
        ) from None
    # The shell's spelling is likelier to hold on other hosts: /home/ada, where the kernel says /export/3/ada.
    spelled = os.environb.get(b"PWD", b"")
    with suppress(OSError):
        if spelled.startswith(b"/") and spelled == os.path.normpath(spelled) and os.path.samefile(spelled, physical):
            return spelled
    return physical


def _absolute(folder: bytes) -> bytes:
    spelled = os.path.normpath(os.path.join(_directory(), folder))
    physical = os.path.realpath(folder)
    return spelled if os.path.realpath(spelled) == physical else physical  # .. may lead out of a link


def _umask() -> int:
    """`os.umask` reads the mask only by changing it, which the caller's other threads would feel."""
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"Umask:"):
                return int(line.split()[1], 8)
    mask = os.umask(0o077)  # kernels before 4.7, and some sandboxes, leave no other way
    os.umask(mask)
    return mask


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # common in containers
        return str(os.getuid())
