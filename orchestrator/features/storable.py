"""The base of every fitted object that is stored as data."""

import inspect
from typing import Any, ClassVar, Self

KINDS: dict[str, type[Storable]] = {}


class Storable:
    """A fitted object that is stored as a kind, a version and its fields, so that its class can be moved or renamed.

    The fields are the class's own annotations. They hold None, numbers, text, arrays, CSR matrices, other storables,
    and lists, tuples or dicts of those. Loading skips `__init__`, so whatever is derived from the fields belongs in a
    `cached_property`. A subclass is declared as `class Scaler(Storable, kind="scaler")`.
    """

    kind: ClassVar[str]
    version: ClassVar[int]
    field_names: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, kind: str | None = None, version: int = 1) -> None:
        """A subclass that names no kind, such as a user's own, is pickled instead."""
        if kind is not None:
            cls.kind, cls.version, cls.field_names = kind, version, tuple(inspect.get_annotations(cls))
            KINDS[kind] = cls

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.field_names}

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        if fields.keys() != set(cls.field_names):
            raise ValueError(f"a {cls.kind} has the fields {sorted(cls.field_names)}, not {sorted(fields)}")
        built = cls.__new__(cls)
        vars(built).update(fields)
        return built

    @classmethod
    def upgraded(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert the fields of an earlier version. A class overrides this when it raises its version."""
        raise ValueError(f"there is no version {version} of a {cls.kind}")
