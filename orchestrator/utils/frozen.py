"""The base of everything that is validated once, never changed, and stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="strings")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
