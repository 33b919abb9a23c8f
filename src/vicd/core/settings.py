"""What a search is asked to do. The same object is validated, run and saved."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vicd.core.errors import InputError, first_problem

DEFAULT_RETAIN = 0.9


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Settings(Record):
    method: str = "sequential"
    criterion: str = "logit"
    threshold: float | None = Field(default=None, ge=0)
    edges: int | None = Field(default=None, ge=1)
    retain: float | None = Field(default=None, gt=0, le=1)
    samples: int = Field(default=128, ge=1)
    seed: int = Field(default=0, ge=0)
    exact: bool = False
    paper_filter: bool = False

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if sum(goal is not None for goal in (self.threshold, self.edges, self.retain)) != 1:
            raise ValueError("threshold, --edges and --retain each set the size. Give only one")
        return self

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        if all(options.get(goal) is None for goal in ("threshold", "edges", "retain")):
            options["retain"] = DEFAULT_RETAIN
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError(f"--{first_problem(error)}.") from None
