"""Times reading: a large CSV file beside pandas, and one row for prediction.

python studies/benchmark/reading.py [ROWS]
"""

import resource
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from ngauto.config import DataConfig
from ngauto.data.dataset import load_dataset, narrowed
from ngauto.data.encoder import RowEncoder
from ngauto.data.usable import Wants
from ngauto.io.schema import Column, Schema
from ngauto.io.tables import read_first, stream_tables

NAMES = [f"x{number}" for number in range(50)]
SCHEMA = Schema(columns=tuple(Column(name=name, kind="number") for name in NAMES), target="y")
READERS = {
    "pandas.read_csv": pd.read_csv,
    "for training": lambda path: read_first(DataConfig(train=path, target="y"), Path()),
    "for prediction": lambda path: sum(len(table.frame) for table in stream_tables(path, SCHEMA)),
}


def write_numbers(path: str, rows: int) -> None:
    random = np.random.default_rng(0)
    csv.write_csv(pa.table({name: random.normal(size=rows).round(6) for name in [*NAMES, "y"]}), path)


def time_reader(name: str, path: str) -> None:
    started = time.process_time()
    READERS[name](path)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # on Linux
    print(f"{name}: {time.process_time() - started:.1f} s of CPU, peak {megabytes:,.0f} MB")


def time_one_row() -> None:
    random, rows = np.random.default_rng(0), 1_000
    table = pd.DataFrame({name: random.normal(size=rows) for name in [*NAMES[:12], "y"]})
    table = table.assign(**{f"kind{number}": random.choice(["red", "green", "blue"], rows) for number in range(7)})
    table["day"] = pd.date_range("2022-01-01", periods=rows).strftime("%Y-%m-%d")
    dataset = load_dataset(DataConfig(train=table, target="y"), Path(), Wants())
    encoder = RowEncoder(narrowed(dataset.schema, dataset.layout), dataset.layout)
    for name, row in (("dict", table.iloc[0].to_dict()), ("DataFrame", table.head(1))):
        seconds = np.median(timeit.repeat(lambda row=row: encoder.encode(row), number=1, repeat=1_000))
        print(f"one row of 20 columns as a {name}: {seconds * 1e6:.0f} µs")


def in_fresh_process(*arguments: str) -> None:
    subprocess.run([sys.executable, __file__, *arguments], check=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", path, rows]:
            write_numbers(path, int(rows))
        case ["read", name, path]:
            time_reader(name, path)
        case given:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "numbers.csv")
                in_fresh_process("write", str(file), given[0] if given else "1000000")
                print(f"{file.stat().st_size / 1e6:,.0f} MB of CSV")
                for reader in READERS:
                    in_fresh_process("read", reader, str(file))
            time_one_row()
