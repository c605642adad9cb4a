"""How rows are split, in a form that can be logged. With the seed it fixes every fold."""

import json
from zlib import crc32

from ngauto.utils.frozen import Frozen


class SplitPlan(Frozen):
    folds: int = 1  # how many are fitted: 1 is a single holdout, more is cross-validation
    share: float = 0.2  # of the pooled rows in each fold's dev part
    pooled: bool = True  # false: dev is the user's file or the latest period, and is not redrawn
    shuffle: int = 0  # another number draws fresh folds
    train_batches: tuple[int, ...] = ()  # the batches of reserve rows that are trained on
    dev_batches: tuple[int, ...] = ()  # and those that join dev
    # How many training rows the train error is taken on. None: the dev rows themselves, as far as the folds allow.
    train_rows_scored: int | None = 5000

    @property
    def version(self) -> str:
        """Names the split. Predictions are compared only within a version."""
        # Without the defaults, so that adding a field leaves the versions of stored runs as they are.
        fields = json.dumps(self.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return f"{crc32(fields.encode()):08x}"


class SplitSizes(Frozen):
    """Row counts: of one fit's training rows, and of each held-out part."""

    train: int
    train_dev: int
    dev: int
    test: int
    pool: int  # all rows that dev could be drawn from
    everything: int  # all rows that the delivered model may be trained on
