"""All that is needed to run an attempt again."""

from msgspec import Struct

from jobyard.model.items import Row
from jobyard.model.orders import Limits
from jobyard.model.spec import Context, Program


class Replay(Struct):
    job: int
    number: int
    program: Program
    context: Context
    values: Row
    cpus: int  # thousandths
    limits: Limits
