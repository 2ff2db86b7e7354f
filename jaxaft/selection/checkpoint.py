"""Keeps each finished group of resamples in a folder, so that a killed job can resume.

A file is named by a digest of everything that its result depends on. So another job never takes
it for its own, and the same job with more resamples can.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxaft import batching, storage
from jaxaft.design.records import Record

_KIND = "checkpoint"


class Checkpoint:
    def __init__(self, folder: storage.PathLike, request: Any) -> None:
        self._folder, self._request = Path(folder), batching.digest(request)
        if self._folder.exists() and not self._folder.is_dir():
            raise ValueError(f"checkpoint= takes a folder, but {str(folder)!r} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def recall_or_run(
        self, group: Any, job: batching.Job[Record], on_recall: Callable[[Record], None]
    ) -> batching.Job[Record]:
        path = self._folder / f"{batching.digest((self._request, group))}.jaxaft-part"
        try:
            _, record = storage.read(path)
        except (FileNotFoundError, storage.FileError):
            record = yield from job
            storage.write(path, _KIND, record)
        else:
            on_recall(record)
        return record
