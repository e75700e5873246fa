"""NVIDIA cards, through NVML. A host without the driver has none."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from jobyard.launch import tree


class _Card(NamedTuple):
    number: str
    uuid: str
    handle: Any


@cache
def _cards() -> list[_Card]:
    """Those that work. CUDA numbers cards in another order than NVML, so only UUIDs mean the same to both."""
    import pynvml

    cards = []
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                cards.append(_Card(str(index), pynvml.nvmlDeviceGetUUID(handle), handle))
    return cards


def detect() -> tuple[str, ...]:
    """Those that this process was given, if it was given any."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return tuple(card.uuid for card in _cards())
    return tuple(card for card in split(visible) if _handle(card) is not None or card.startswith("MIG-"))


def choose(count: int) -> list[str]:
    """For a worker that was granted a number of cards, but not told which. Those that nobody uses come first."""
    cards = detect() if count else ()
    held = held_by_others(cards, ()) if cards else frozenset()
    return sorted(cards, key=lambda card: card in held)[:count]


def split(ids: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (card.strip() for card in ids.split(",")))))


def can_watch(offered: Collection[str]) -> bool:
    return any(_handle(card) is not None for card in offered)


def held_by_others(offered: Collection[str], in_use: Collection[str]) -> frozenset[str]:
    import pynvml

    ours, held = set(tree.own_descendants()), set()
    for card in offered:
        if (handle := _handle(card)) is None:
            continue
        with suppress(pynvml.NVMLError):
            others = [each.pid for each in pynvml.nvmlDeviceGetComputeRunningProcesses(handle) if each.pid not in ours]
            # In a container NVML gives the pids of the world outside, where our own tasks look like strangers.
            if any(card not in in_use or _uses_gpu(pid) for pid in others):
                held.add(card)
    return frozenset(held)


def _uses_gpu(pid: int) -> bool:
    """As far as can be told from here. Another user's process shows its name, but not its mappings."""
    maps = tree.read_proc(f"{pid}/maps")
    return b"/dev/nvidia" in maps if maps else bool(tree.read_proc(f"{pid}/cmdline"))


def _handle(card: str) -> Any:
    return next((each.handle for each in _cards() if each.number == card or each.uuid.startswith(card)), None)
