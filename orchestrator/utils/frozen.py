"""The base of everything that is validated once, never changed, and stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="strings")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def described_as(what: str) -> WrapValidator:
    """For a field that allows several types: one message, where pydantic would give one for each type."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"{value!r} is not {what}") from None

    return WrapValidator(validate)
