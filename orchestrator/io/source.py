"""An opened table of any format: its column names, and its cells in batches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from ngauto.io.schema import Mark


@dataclass(frozen=True)
class Batch:
    rows: int
    cells: dict[str, pa.Array]

    def filter(self, kept: pa.Array) -> "Batch":
        return Batch(kept.true_count, {name: cells.filter(kept) for name, cells in self.cells.items()})


@dataclass
class Source:
    label: str
    names: list[str]
    # Each call reads the columns at these positions from the top, in one batch or more: the row count and the cells.
    read: Callable[[Sequence[int]], Iterator[tuple[int, list[pa.Array]]]]
    sample: pa.Array  # some cells that are text, from which to tell the decimal mark
    notes: list[str] = field(default_factory=list)
    header: bool = True
    separator: str | None = None
    decimal: Mark | None = None  # for cells such as 1.234 that could have either mark
    categorical: frozenset[str] = frozenset()  # columns that the source itself types as categories

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        position = {name: index for index, name in enumerate(self.names)}
        for rows, columns in self.read([position[name] for name in names]):
            yield Batch(rows, dict(zip(names, columns, strict=True)))

    def where(self, name: str) -> str:
        return f"{self.label}: column {name!r}"
