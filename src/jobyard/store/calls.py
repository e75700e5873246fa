"""Reads what calls need, and what they gave."""

from contextlib import closing

from jobyard.model.calls import BLOCK_BYTES, MOST_BLOB_BYTES, is_key
from jobyard.store.database import Database
from jobyard.store.packs import Packs

PAGE_RECORDS = 10_000
PAGE_BYTES = 4 << 20
_AT_A_TIME = 100


class Calls:
    def __init__(self, database: Database, packs: Packs) -> None:
        self._database = database
        self._packs = packs

    def block(self, job: int, key: bytes, offset: int) -> tuple[int, bytes] | None:
        """With the size of the whole blob."""
        if not (is_key(key) and 0 <= offset < MOST_BLOB_BYTES):
            return None
        path = self._packs.blob(job, key)
        try:
            return path.stat().st_size, self._packs.read(path, offset, BLOCK_BYTES)
        except FileNotFoundError:
            return None

    def records(self, job: int, after: int) -> tuple[list[bytes], int, bool]:
        """Still encoded. Also returns the next `after`, and whether there may be more already."""
        records, room = list[bytes](), PAGE_BYTES
        with closing(self._database.run("decisive_records", job, after)) as rows:
            while room > 0 and len(records) < PAGE_RECORDS and (some := rows.fetchmany(_AT_A_TIME)):
                ids, encoded = zip(*some, strict=True)
                records += encoded
                after, room = ids[-1], room - sum(map(len, encoded))
        return records, after, room <= 0 or len(records) >= PAGE_RECORDS
