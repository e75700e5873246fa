"""What users are shown of peers. Field names are the JSON keys."""

from typing import Literal

from jobyard.model.peers import PeerInfo


class PeerLink(PeerInfo):
    address: str
    state: Literal["up", "unreachable", "unconfirmed"]  # the last: it has yet to call with an invitation from here
    link_reason: str
