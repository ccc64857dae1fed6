"""The base of every settings model in this package."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """Frozen, strict about unknown keys, and documented by the line under each field."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        populate_by_name=True,
        defer_build=True,
    )


class Reusable(Settings):
    """Settings of a stage whose result can be taken from another run."""

    from_run: Path | None = Field(default=None, alias="from")
    """Another run folder, whose result is used in place of building one."""
