"""Names the keys of a record, so that the file format does not follow the names of fields."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]


class Schema:
    """A key holds the attribute of the same name, or the one given for it as `key="attribute"`.

    `key=("attribute", schema)` holds a record of its own, or None.
    """

    def __init__(
        self, make: Callable[..., Any], *keys: str, **others: "str | tuple[str, Schema]"
    ) -> None:
        self._make = make
        self._parts: dict[str, Any] = {key: (key, None) for key in keys}
        self._parts |= {key: (a, None) if isinstance(a, str) else a for key, a in others.items()}

    def write(self, value: Any) -> Any:
        if value is None:
            return None
        return {
            key: schema.write(getattr(value, name)) if schema else getattr(value, name)
            for key, (name, schema) in self._parts.items()
        }

    def read(self, record: Record | None, **more: Any) -> Any:
        """`more` has the arguments that are not in the record."""
        if record is None:
            return None
        given = {
            name: schema.read(record[key]) if schema else record[key]
            for key, (name, schema) in self._parts.items()
        }
        return self._make(**given, **more)
