import os

from support import values

from ngauto.config import DataConfig
from ngauto.data.reserve import ReserveWatcher


def test_a_row_that_is_still_being_copied_waits_until_it_is_whole(load, tmp_path):
    dataset, path = load(values(50, columns=2)), tmp_path / "more.csv"
    watcher = ReserveWatcher(DataConfig(train="", target="y", reserve="*.csv"), tmp_path, tmp_path / "run")

    def new_rows():
        batches = watcher.new_batches(dataset, strict=True)
        return [(row, y) for batch in batches for row, y in zip(batch.file_rows, batch.frame.y, strict=True)]

    path.write_text("x0,x1,y\n1,2,100\n3,4,25")
    assert new_rows() == [(0, 100)]
    path.write_text("x0,x1,y\n1,2,100\n3,4,250000\n5,6,7")
    assert new_rows() == [(1, 250_000)]
    os.utime(path, (0, 0))  # long unchanged, so the file just has no last line end
    assert new_rows() == [(2, 7)]
    assert new_rows() == []
