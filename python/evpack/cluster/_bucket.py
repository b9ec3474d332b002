"""An archive in S3. Each process takes the endpoint and the credentials from its own variables."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import fs

from evpack._process import Error

_BLOCK = 8 << 20


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


@functools.cache
def _client() -> Any:
    return fs.S3FileSystem(
        endpoint_override=_variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
        region=_variable("AWS_REGION", "AWS_DEFAULT_REGION"),
    )


@dataclass(frozen=True)
class Bucket:
    # The bucket's name and the archive's prefix, with no slash at the end.
    top: str

    @staticmethod
    def parse(archive: str) -> "Bucket | None":
        """None for a folder."""
        scheme, is_url, rest = archive.partition("://")
        if not is_url:
            return None
        name = rest.partition("/")[0]
        # The URL is not repeated, since it may hold a secret.
        if scheme.lower() != "s3" or not name or ":" in name or "@" in rest or "?" in rest:
            raise Error(
                "an archive is a folder or s3://BUCKET/PREFIX; an endpoint and credentials go in "
                "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        return Bucket(rest.rstrip("/"))

    @property
    def url(self) -> str:
        return f"s3://{self.top}"

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise Error(
                f"cannot read {self.url}: {error}\ncheck AWS_ENDPOINT_URL, AWS_REGION and the "
                "credentials, which need s3:ListBucket and s3:GetObject"
            ) from None

    def require(self) -> None:
        """Raises Error unless something is stored there."""
        with self._asking():
            if _client().get_file_info(self.top).type != fs.FileType.Directory:
                raise FileNotFoundError("there is no such bucket, or nothing under that prefix")

    def children(self, folder: str) -> tuple[list[str], list[str]]:
        """The files and the folders right in `folder`, as paths from the archive's top."""
        with self._asking():
            found = _client().get_file_info(
                fs.FileSelector(f"{self.top}/{folder}", allow_not_found=True)
            )
        if not found:
            self.require()
        paths = sorted((each.path[len(self.top) + 1 :], each.is_file) for each in found)
        files = [path for path, is_file in paths if is_file]
        return files, [path for path, is_file in paths if not is_file and path != folder]

    @contextlib.contextmanager
    def _opened(self, path: str) -> Iterator[Any]:
        """None if there is no such file."""
        with self._asking():
            try:
                file = _client().open_input_file(f"{self.top}/{path}")
            except FileNotFoundError:
                file = None
        if file is None:
            # A worker that looks in the wrong store must not report the file as lost.
            self.require()
        with file or contextlib.nullcontext():
            yield file

    def read(self, path: str, limit: int) -> bytes | None:
        """The start of a file, if there is one."""
        with self._opened(path) as file, self._asking():
            return None if file is None else bytes(file.read(limit))

    def copy(self, path: str, limit: int, target: Path) -> None:
        """Makes `target` if there is a file. Past `limit` bytes, only its length is kept."""
        with self._opened(path) as file:
            if file is None:
                return
            with target.open("wb") as copy:
                for _ in range(0, min(limit, file.size()), _BLOCK):
                    with self._asking():
                        block = file.read(_BLOCK)
                    copy.write(block)
                copy.truncate(file.size())
