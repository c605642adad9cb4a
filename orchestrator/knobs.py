"""A knob is a hyperparameter's range and its role, such as regularisation. Roles let one remedy serve every family."""

import json
import math
from typing import Annotated, Any, Literal, Self

from pydantic import field_validator, model_validator

from ngauto.utils.frozen import Frozen, described_as

Role = Literal["lambda", "capacity", "degree", "length", "augmentation", "other"]
Settings = dict[str, Any]  # hyperparameters, and the settings of feature steps, by name
Number = Annotated[int | float, described_as("a number")]

FEW_VALUES = 8  # a range of no more integers is treated as a list


class Knob(Frozen):
    """A list of values in rising order, or a range. Positions run from 0 (first or lowest) to 1."""

    role: Role = "other"
    values: tuple[Any, ...] | None = None
    low: Number | None = None
    high: Number | None = None
    log: bool = False
    inverse: bool = False  # a larger value means less of the role, as with an SVM's C

    @field_validator("values")
    @classmethod
    def _can_be_stored(cls, values: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
        try:
            return values and tuple(json.loads(json.dumps(values, allow_nan=False, default=lambda it: it.tolist())))
        except AttributeError, ValueError:
            raise ValueError("values must be finite numbers, text, true, false, None, or lists of those") from None

    @model_validator(mode="after")
    def _is_a_list_or_a_range(self) -> Self:
        if self.values is not None:
            if not self.values or self.low is not None or self.high is not None:
                raise ValueError("give either a non-empty list of values, or low and high")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("give either values, or low and high with low under high")
        elif self.log and self.low <= 0:
            raise ValueError("log = true needs low above 0")
        return self

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def choices(self) -> tuple[Any, ...] | None:
        """Every value, where there are few."""
        if self.values is not None:
            return tuple(sorted(self.values)) if all(map(_is_number, self.values)) else self.values
        low, high = self.bounds
        return tuple(range(int(low), int(high) + 1)) if self.is_integer and high - low < FEW_VALUES else None

    @property
    def bounds(self) -> tuple[float, float]:
        assert self.low is not None
        assert self.high is not None
        return self.low, self.high

    def holds(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self.choices
        return _is_number(value) and self.bounds[0] <= value <= self.bounds[1]

    def at(self, position: float) -> Any:
        """The value at this position, to three significant digits."""
        position = min(max(position, 0.0), 1.0)
        if self.choices is not None:
            return self.choices[round(position * (len(self.choices) - 1))]
        low, high = self.bounds
        value = low * (high / low) ** position if self.log else low + (high - low) * position
        return round(value) if self.is_integer else float(min(max(float(f"{value:.3g}"), low), high))

    def position(self, value: Any) -> float:
        """Where a value stands. `None` is taken as "no limit", as in `max_depth=None`."""
        choices = self.choices
        if choices is not None and value in choices:
            return choices.index(value) / max(len(choices) - 1, 1)
        if not _is_number(value):
            return 1.0 if value is None else 0.5
        if choices is not None:
            return sum(_is_number(choice) and choice < value for choice in choices) / len(choices)
        low, high = self.bounds
        value = min(max(value, low), high)
        return math.log(value / low) / math.log(high / low) if self.log else (value - low) / (high - low)

    def turned(self, value: Any, by: float) -> Any:
        """The value with more (`by` above 0) or less of the role. A list moves by at least one place."""
        if self.choices is not None and by:
            by = math.copysign(max(abs(by), 1 / max(len(self.choices) - 1, 1)), by)
        return self.at(self.position(value) + (-by if self.inverse else by))


def span(role: Role, low: float, high: float, *, log: bool = True, inverse: bool = False) -> Knob:
    return Knob(role=role, low=low, high=high, log=log, inverse=inverse)


def one_of(role: Role, *values: Any) -> Knob:
    return Knob(role=role, values=values)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
