"""The record of what a project's raw data was made from."""

from pathlib import Path

from pydantic import BaseModel

from flowsieve.flows.schemas import Schema

# Columns that the raw and sampled files hold beside the features and identifiers.
ROLE = "flowsieve_role"
PART = "flowsieve_part"


class Source(BaseModel, frozen=True):
    simulated: bool
    files: list[str]
    # Scored, but never sampled. They are not among `files`.
    unseen_files: list[str] = []
    table: Schema
    exporter: str | None
    rows: int
    classes: dict[str, int]
    set_aside: dict[str, int]

    @property
    def name(self) -> str:
        return ", ".join(["simulated data"] * self.simulated + self.files)

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls.model_validate_json(path.read_bytes())
