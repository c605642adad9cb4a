"""What `predict` says about its input, once it has seen the last batch."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from ngauto.delivery.feed import Alarm

log = logging.getLogger(__name__)

QUIET_SECONDS = 60
MAX_COLUMNS_NAMED = 10
MAX_VALUES_NAMED = 3


class AlarmLog:
    """Does not repeat a warning at once, as `partial_dependence` predicts a hundred times with one column fixed."""

    def __init__(self) -> None:
        self._columns: frozenset[str] = frozenset()
        self._warned_at = -math.inf

    def warn(self, alarms: Sequence[Alarm]) -> None:
        columns, now = frozenset(alarm.column for alarm in alarms), time.monotonic()
        is_repeat = columns == self._columns and now - self._warned_at < QUIET_SECONDS
        self._columns = columns
        if not alarms or is_repeat:
            return
        self._warned_at = now
        lines = [f"  {alarm}" for alarm in alarms[:MAX_COLUMNS_NAMED]]
        if len(alarms) > MAX_COLUMNS_NAMED:
            lines.append(f"  and {len(alarms) - MAX_COLUMNS_NAMED:,} more")
        heading = "Warning: these columns are unlike training's, so the predictions may be wrong."
        log.warning("%s", "\n".join([heading, *lines]))


def note_unseen_categories(unseen: Mapping[str, Counter[str]]) -> None:
    for name in sorted(unseen, key=lambda name: -unseen[name].total())[:MAX_COLUMNS_NAMED]:
        values = [repr(value) for value, _ in unseen[name].most_common(MAX_VALUES_NAMED)]
        others, count = len(unseen[name]) - len(values), unseen[name].total()
        log.warning(
            "Note: %s of %r %s a value that training never met, read as missing: %s.",
            "1 cell" if count == 1 else f"{count:,} cells",
            name,
            "holds" if count == 1 else "hold",
            ", ".join(values) + (f" and {others:,} more" if others else ""),
        )
