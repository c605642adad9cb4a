"""Sources whose columns have types of their own: DataFrames, and Parquet files or folders of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ngauto.io.cells import is_text, simplified
from ngauto.io.header import TOP_ROWS, clean_name, clean_names
from ngauto.io.source import Columns, Source

BATCH_CELLS = 2**22  # 32 MB of numbers


def batch_rows(columns: int) -> int:
    """The rows in a batch. A narrow table counts as 16 columns, since its predictions take memory too."""
    return max(BATCH_CELLS // max(columns, 16), 1_000)


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its index's named levels as further columns, so that data.time or data.group can name one."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if not levels or isinstance(frame.columns, pd.MultiIndex):
        return frame
    index = frame.index.to_frame(index=False)[levels]
    return pd.concat([frame.reset_index(drop=True), index], axis=1)


def open_frame(given: pd.DataFrame, label: str) -> Source:
    frame = with_named_index(given)

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        # In one batch, so that a column of Python objects gets one type.
        columns = [values for _, values in frame.items()]
        yield len(frame), [columns[index] for index in wanted]

    labels, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    names = clean_names(labels)
    textual = [index for index, dtype in enumerate(dtypes) if dtype.kind == "O"]
    top = frame.iloc[:TOP_ROWS, textual].to_numpy(object).ravel() if textual else ()
    return Source(
        label,
        names,
        read,
        sample=pa.array([cell for cell in top if isinstance(cell, str)], pa.string()),
        has_dtypes=True,
        categorical=frozenset(names[index] for index in textual if isinstance(dtypes[index], pd.CategoricalDtype)),
        index=frozenset(names[given.shape[1] :]),
        labels={name: own for name, own in zip(names, labels, strict=True) if own != name},
    )


def open_parquet(path: Path, files: Sequence[Path]) -> Source:
    """`path` is the one file, or the folder of `files`, whose subfolders such as year=2024 give their rows a column."""
    import pyarrow.dataset

    dataset = pyarrow.dataset.dataset(
        [str(file) for file in files],
        format="parquet",
        partitioning="hive" if path.is_dir() else None,
        partition_base_dir=str(path),
    )
    from_pandas = dataset.schema.pandas_metadata or {}
    index = [name for name in from_pandas.get("index_columns", ()) if isinstance(name, str)]
    fields = [field for field in dataset.schema if not field.name.startswith("__index_level_")]
    # Parquet itself remembers only the categoricals of text.
    categorical = {field.name for field in fields if pa.types.is_dictionary(field.type)}
    categorical |= {it["field_name"] for it in from_pandas.get("columns", ()) if it["pandas_type"] == "categorical"}

    def read(wanted: Sequence[int]) -> Iterator[tuple[int, Columns]]:
        names = [fields[position].name for position in wanted]
        for table in _parquet_batches(dataset, names):
            yield len(table), [_as_categorical(table[name]) if name in categorical else table[name] for name in names]

    textual = [field.name for field in fields if "string" in str(field.type)]
    top = [simplified(cells) for cells in dataset.head(TOP_ROWS, columns=textual).columns] if textual else []
    names = clean_names([field.name for field in fields])
    has_numbered_columns = [level["pandas_type"] for level in from_pandas.get("column_indexes", ())] == ["int64"]
    return Source(
        path.name,
        names,
        read,
        sample=pa.concat_arrays([pa.array([], pa.string()), *filter(is_text, top)]),
        has_dtypes=True,
        categorical=frozenset(map(clean_name, categorical)),
        index=frozenset(map(clean_name, index)).intersection(names),
        labels={name: int(name) for name in names if has_numbered_columns and name.isdecimal()},
    )


def _parquet_batches(dataset: Any, names: list[str]) -> Iterator[pa.Table]:
    """File by file, since a dataset's own scanner reads ahead without bound. Small files are joined into one batch."""
    from pyarrow import parquet
    from pyarrow.dataset import get_partition_keys

    empty, size = dataset.schema.empty_table().select(names), batch_rows(len(names))
    waiting, rows = [empty], 0
    for part in dataset.get_fragments():
        from_path = get_partition_keys(part.partition_expression)
        with parquet.ParquetFile(part.path, pre_buffer=False) as file:
            stored = list(set(names).intersection(file.schema_arrow.names))
            for batch in file.iter_batches(size, columns=stored):
                if rows + len(batch) > size:
                    yield pa.concat_tables(waiting)
                    waiting, rows = [], 0
                columns = {name: pa.repeat(from_path.get(name), len(batch)) for name in set(names) - set(stored)}
                columns |= dict(zip(batch.schema.names, batch.columns, strict=True))
                waiting.append(pa.table(columns).select(names).cast(empty.schema))
                rows += len(batch)
    yield pa.concat_tables(waiting)


def _as_categorical(cells: pa.ChunkedArray) -> pa.Array:
    whole = cells.combine_chunks()
    if pa.types.is_dictionary(whole.type):
        return whole
    categories = pc.unique(whole.drop_null()).sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(whole, categories), categories)
