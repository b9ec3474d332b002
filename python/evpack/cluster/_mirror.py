"""Lists an archive in S3 and copies its ledger to this machine, a folder or a few files a task."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from evpack.cluster._bucket import Bucket
from evpack.cluster._pool import Pool, overlapped

TOPS = ("cosignatures", "index", "objects", "ledger")
# What the lead may open. No other name from the store becomes a path here.
_READ = re.compile(
    r"(ledger|cosignatures)/[0-9]{3,20}/[0-9]{3}/[0-9]{3}(\.[0-9a-f]{16})?"
    r"|index/[0-9a-f]{2}/[0-9a-f]{64}(\.[0-9]{1,20})?"
)
# Above the longest such file that the lead accepts, so one that is cut here is still refused.
_LONGEST = 1 << 16
_FILES_A_TASK = 100


def _fetch(bucket: Bucket, paths: list[str]) -> dict[str, bytes | None]:
    return dict(overlapped(lambda path: (path, bucket.read(path, _LONGEST)), paths))


def _walk(bucket: Bucket, top: str, pool: Pool) -> Iterator[str]:
    level = [top]
    while level:
        below: list[str] = []
        for files, folders in pool.in_order(pool.submit(bucket.children, one) for one in level):
            below += folders
            yield from files
        level = below


def _list(bucket: Bucket, pool: Pool, listing: BinaryIO) -> Iterator[str]:
    """Fills the listing, and yields the paths of the files that the lead may need.

    Packs may be added meanwhile. So the ledger is listed last, to have the entry of each pointer
    that is listed; and the pointers are fetched after it, to have that of each entry.
    """
    for top in TOPS:
        for path in _walk(bucket, top, pool):
            listing.write(path.encode() + b"\0")
            if top in ("cosignatures", "ledger"):
                yield path
    yield from _walk(bucket, "index", pool)


def mirror(bucket: Bucket, pool: Pool, folder: Path, listing: Path) -> None:
    """Fills `folder` with all but the packs, and `listing` with every path and a NUL."""
    bucket.require()
    with listing.open("wb") as names:
        wanted = filter(_READ.fullmatch, _list(bucket, pool, names))
        batches = iter(lambda: list(itertools.islice(wanted, _FILES_A_TASK)), [])
        for fetched in pool.in_order(pool.submit(_fetch, bucket, paths) for paths in batches):
            for path, content in fetched.items():
                if content is not None:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(content)
