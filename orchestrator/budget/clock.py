"""The run's deadline."""

import time
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]


@dataclass
class Budget:
    seconds: float
    max_trials: int | None
    started: float  # on the clock
    earlier: float = 0.0  # spent in earlier sittings
    clock: Clock = time.monotonic

    @property
    def counted(self) -> bool:
        """Under `max_trials`, costs are counts of work and not measured times, so that a seed fixes every choice."""
        return self.max_trials is not None

    @property
    def spent(self) -> float:
        return self.earlier + self.clock() - self.started

    @property
    def left(self) -> float:
        return self.seconds - self.spent
