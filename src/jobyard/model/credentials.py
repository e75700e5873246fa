"""Who may come in over TLS, and as whom."""

from typing import Literal

from msgspec import Struct

from jobyard.model.sharing import OWNER

Role = Literal["worker", "user", "owner", "peer"]  # each may bring workers; a worker's may do nothing else
OWNER_NAME = "owner"  # in place of the empty one, where users are shown. Nobody can be invited under it


class Credential(Struct, frozen=True):
    name: str
    role: Role
    user: str = OWNER  # whom it stands for, or whose workers; for a peer, its handle
    account: str = ""  # under which workers that are root run that user's tasks
    digest: bytes = b""  # of the token, which is not kept
    made_at: float = 0


class InvitationInfo(Struct):
    name: str
    role: Role
    user: str
    account: str
    made_at: float
    hosts: list[str]  # of the workers that have come with it
