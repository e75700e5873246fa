"""What tasks need, and what hosts offer."""

from msgspec import Struct

from jobyard.model.units import MILLI, show_milli, show_size


class Resources(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    cpus: int = 0  # thousandths
    mem: int = 0  # bytes
    gpus: int = 0  # thousandths: whole cards, or a fraction of one
    named: tuple[tuple[str, int], ...] = ()  # sorted by name

    def amounts(self) -> dict[str, int]:
        return {"cpus": self.cpus, "mem": self.mem, "gpus": self.gpus, **dict(self.named)}


def show_amount(resource: str, amount: int) -> str:
    match resource:
        case "cpus" | "gpus":
            return f"{show_milli(amount)} {resource[:3].upper()}{'' if amount == MILLI else 's'}"
        case "mem":
            return f"{show_size(amount)} of memory"
    return f"{amount} of {resource}"


class Offer(Struct, frozen=True, cache_hash=True):
    """All that a worker has."""

    cpus: int  # thousandths
    mem: int
    arch: str
    gpu_ids: tuple[str, ...] = ()
    named: tuple[tuple[str, int], ...] = ()  # sorted by name
    labels: tuple[tuple[str, str], ...] = ()

    def resources(self) -> Resources:
        return Resources(self.cpus, self.mem, len(self.gpu_ids) * MILLI, self.named)
