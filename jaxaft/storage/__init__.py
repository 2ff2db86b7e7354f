"""The saved-file format: its container, the records inside it, and the upgrade of earlier ones."""

from jaxaft.storage.container import FileError, PathLike, read, reporting_damage, write
from jaxaft.storage.privacy import without_rows_named
from jaxaft.storage.schema import Record, Schema
