"""The base of every section of params.yaml."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen, and intolerant of unknown keys and of values of another type."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
