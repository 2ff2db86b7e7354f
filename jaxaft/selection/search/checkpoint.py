"""Keeps each finished group of resamples in a folder, so that a killed job can resume.

A file is named by a digest of everything that its result depends on. So another job never takes
it for its own, and the same job with more resamples can.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from jaxaft import batching, storage
from jaxaft.selection.models import MODELS, Models
from jaxaft.selection.search.envelopes import ENVELOPES, Envelopes
from jaxaft.storage import Record, Schema
from jaxaft.version import VERSION


class Found(NamedTuple):
    """The envelopes of the data and then of the resamples."""

    envelopes: Envelopes
    leaders: Models | None
    fits: int


_KIND = "checkpoint"
FOUND = Schema(Found, "fits", envelopes=("envelopes", ENVELOPES), leaders=("leaders", MODELS))


class Checkpoint:
    def __init__(self, folder: storage.PathLike, request: Any) -> None:
        self._folder, self._request = Path(folder), batching.digest((VERSION, request))
        if self._folder.exists() and not self._folder.is_dir():
            raise ValueError(f"checkpoint= takes a folder, but {str(folder)!r} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)

    def recall_or_run(
        self, group: Any, job: batching.Job[Found], on_recall: Callable[[Found], None]
    ) -> batching.Job[Found]:
        digest = batching.digest((self._request, group))
        path = self._folder / f"{digest}.jaxaft-part"
        if found := FOUND.read(_recall(path, digest)):
            on_recall(found)
            return found
        found = yield from job
        storage.write(path, _KIND, FOUND.write(found) | {"digest": digest})
        return found


def _recall(path: Path, digest: str) -> Record | None:
    """A file that is damaged, or was put there under this name, is passed over."""
    try:
        _, kind, record = storage.read(path)
    except (FileNotFoundError, storage.FileError):
        return None
    is_own = kind == _KIND and isinstance(record, dict) and record.get("digest") == digest
    return record if is_own else None
