"""The base of everything that is validated once, never changed, and stored as JSON."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
