"""The table of priors: the share of dev loss that each remedy's first round gains, under each diagnosis.

studies/benchmark/learn_priors.py learns priors.json from the audits of many runs.
"""

import json
from functools import cache
from pathlib import Path

from ngauto.diagnosis.gaps import GapName

TABLE = Path(__file__).with_name("priors.json")
ANY = "any"  # the mean over all diagnoses, for when no gap is dominant
UNKNOWN = 0.02  # for a remedy that the table lacks: about the least that is worth a round

Table = dict[str, dict[str, dict[str, float]]]  # by the kind of start, the dominant gap, and the remedy


def start_kind(named: bool) -> str:
    """A model that the user names may be far from its best settings. ngauto's own start seldom is."""
    return "named" if named else "default"


def prior(remedy: str, dominant: GapName | None, *, named: bool) -> float:
    rows = _table()[start_kind(named)]
    return rows.get(dominant or ANY, {}).get(remedy, rows[ANY].get(remedy, UNKNOWN))


@cache
def _table() -> Table:
    table: Table = json.loads(TABLE.read_bytes())
    return table
