"""The largest tables that are read. docs/data.md lists them."""

from ngauto.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 2_000_000_000
MAX_CELL_BYTES = 1_000_000
MAX_CLASSES = 1_000


def check_size(label: str, rows: int, columns: int) -> None:
    for count, limit, what, remedy in (
        (columns, MAX_COLUMNS, "columns", "Select fewer"),
        (rows, MAX_ROWS, "rows", "Use a sample"),
        (rows * columns, MAX_CELLS, "cells", "Use a sample"),
    ):
        if count > limit:
            raise InputError(f"{label} has more than {limit:,} {what}, which is the limit. {remedy}.")
