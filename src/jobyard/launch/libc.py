"""The few system calls that Python lacks, or wraps too slowly."""

import ctypes
import os
import signal
from collections.abc import Sequence
from functools import cache

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_SETPGROUP, _SETSIGDEF, _SETSIGMASK = 0x02, 0x04, 0x08
_SYNC_FILE_RANGE_WRITE = 2
_OPAQUE_BYTES = 512  # more than any C library's posix_spawnattr_t or posix_spawn_file_actions_t
_SIGSET_BYTES = 128

Strings = ctypes.Array[ctypes.c_char_p]


def strings(words: Sequence[bytes]) -> Strings:
    """A NULL-terminated C array. `os.posix_spawn` would make the environment's anew for every task."""
    return (ctypes.c_char_p * (len(words) + 1))(*words)


def spawn(path: bytes, argv: Strings, envp: Strings, stdio: tuple[int, int, int], own_group: bool) -> int:
    pid = ctypes.c_int()
    if code := _libc.posix_spawn(ctypes.byref(pid), path, _redirections(stdio), _attributes(own_group), argv, envp):
        raise OSError(code, os.strerror(code))
    return pid.value


@cache
def _redirections(stdio: tuple[int, int, int]) -> ctypes.Array[ctypes.c_char]:
    actions = ctypes.create_string_buffer(_OPAQUE_BYTES)
    _libc.posix_spawn_file_actions_init(actions)
    for target, source in enumerate(stdio):
        if source != target:
            _libc.posix_spawn_file_actions_adddup2(actions, source, target)
    return actions


@cache
def _attributes(own_group: bool) -> ctypes.Array[ctypes.c_char]:
    """No signal is blocked or ignored, not even the two that glibc keeps for itself."""
    attributes = ctypes.create_string_buffer(_OPAQUE_BYTES)
    _libc.posix_spawnattr_init(attributes)
    _libc.posix_spawnattr_setsigdefault(attributes, b"\xff" * _SIGSET_BYTES)
    _libc.posix_spawnattr_setsigmask(attributes, bytes(_SIGSET_BYTES))
    _libc.posix_spawnattr_setflags(attributes, _SETSIGDEF | _SETSIGMASK | _SETPGROUP * own_group)
    return attributes


def start_writeback(descriptor: int) -> None:
    """Without waiting for it. Any error is left for `fsync` to find."""
    _libc.sync_file_range(descriptor, ctypes.c_int64(0), ctypes.c_int64(0), _SYNC_FILE_RANGE_WRITE)


def adopt_orphans() -> None:
    """From now on, nothing that this process starts can leave its tree."""
    if _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a child subreaper")


def forbid_tracing() -> None:
    """Only root can then read this process's memory, environment or descriptors."""
    if _libc.prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot forbid tracing")


def child_signals() -> int:
    """A descriptor that is readable once a child has ended. Unlike a pidfd, it serves every child and every kernel."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, exit statuses would be thrown away
    return signals(signal.SIGCHLD)


def signals(*numbers: int) -> int:
    """From now on they arrive only by the descriptor that is returned, even those that are ignored."""
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    mask = ctypes.create_string_buffer(_SIGSET_BYTES)
    for number in numbers:
        _libc.sigaddset(mask, number)
    descriptor: int = _libc.signalfd(-1, mask, os.O_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot watch signals")
    return descriptor
