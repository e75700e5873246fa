"""All that is needed to run an attempt again."""

from msgspec import Struct

from jobyard.model.items import Row
from jobyard.model.orders import Limits
from jobyard.model.resources import Offer
from jobyard.model.spec import Context, Program


class Replay(Struct):
    job: int
    number: int
    program: Program
    context: Context
    values: Row
    cpus: int  # thousandths
    limits: Limits
    host: str = ""  # the paths and conditions of declared files may depend on it
    offer: Offer | None = None
    failed_during: tuple[float, float] | None = None  # if its task has not succeeded
