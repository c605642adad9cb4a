"""Finds hyperparameters that change no prediction, as an alias does beside its primary name."""

from collections.abc import Iterable, Mapping

from ngauto.knobs import Knob
from ngauto.record.events import Trial

# Of its range. A shorter move can change nothing and the knob still matter, as with a depth that no tree reaches.
MIN_TURN = 0.49


def inert_knobs(subject: Trial, trials: Iterable[Trial], knobs: Mapping[str, Knob]) -> set[str]:
    """Those that were turned far in trials whose predictions are exactly the subject's."""
    if subject.digest is None:
        return set()
    twins = [subject.recipe, *(trial.recipe for trial in trials if trial.digest == subject.digest)]
    positions = {name: [knob.position(twin.get(name)) for twin in twins] for name, knob in knobs.items()}
    return {name for name, places in positions.items() if max(places) - min(places) >= MIN_TURN}
