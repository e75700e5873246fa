"""How a pool's workers are asked of its engine. The core stores this, and never reads it."""

from typing import Literal

from msgspec import Struct

EngineKind = Literal["slurm", "gridengine", "ssh", "command"]


class EngineSettings(Struct, frozen=True, omit_defaults=True):
    kind: EngineKind
