"""How rows are split, in a form that can be logged. With the seed it fixes every fold."""

from zlib import crc32

from ngauto.utils.frozen import Frozen


class SplitPlan(Frozen):
    folds: int = 1  # how many are fitted
    share: float = 0.2  # of the pooled rows in each fold's dev part
    pooled: bool = True  # false: dev is the user's file or the latest period, and is not redrawn
    shuffle: int = 0
    train_batches: tuple[int, ...] = ()  # of the reserve
    dev_batches: tuple[int, ...] = ()

    @property
    def version(self) -> str:
        """Predictions are compared only within a version."""
        return f"{crc32(repr(tuple(dict(self).values())).encode()):08x}"


class SplitSizes(Frozen):
    """Row counts: of one fit's training rows, and of each held-out rung."""

    train: int
    train_dev: int
    dev: int
    test: int
    pool: int  # all rows that dev could be drawn from
    everything: int  # all rows that the delivered model may be trained on
