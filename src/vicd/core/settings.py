"""What a search is asked to do. The same object is validated, run and saved."""

from collections.abc import Collection
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from vicd.core.errors import InputError, first_problem

DEFAULT_GOALS = {"retain": 0.9, "false_fire": 0.1, "agreement": 0.65}
SIZES = ("threshold", "edges", "retain")
_OF_SOME_METHODS = ("threshold", "false_fire", "agreement", "steps", "exact")


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, **options: Any) -> Self:
        """A bad value is reported under its option's name."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise InputError(f"--{first_problem(error).replace('_', '-')}.") from None


class Settings(Record):
    method: str
    criterion: str | None = None
    threshold: float | None = Field(default=None, ge=0)
    edges: int | None = Field(default=None, ge=1)
    retain: float | None = Field(default=None, gt=0, le=1)
    false_fire: float | None = Field(default=None, ge=0, le=1)
    agreement: float | None = Field(default=None, ge=0, le=1)
    steps: int | None = Field(default=None, ge=1)
    samples: int = Field(default=128, ge=1)
    seed: int = Field(default=0, ge=0)
    exact: bool = False
    paper_filter: bool = False

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        if sum(getattr(self, goal) is not None for goal in SIZES) != 1:
            raise ValueError("threshold, --edges and --retain each set the size. Give only one")
        if self.edges is not None and (self.false_fire, self.agreement) != (None, None):
            raise ValueError("edges sets the size, so leave out --false-fire and --agreement")
        return self

    @classmethod
    def from_options(cls, takes: Collection[str], **options: Any) -> Self:
        """`takes` names the options that are particular to the method."""
        given = {
            k: value for k, value in options.items() if value is not None and value is not False
        }
        for option in _OF_SOME_METHODS:
            if option in given and option not in takes:
                flag = option.replace("_", "-")
                raise InputError(f"--method {given['method']} takes no --{flag}. Leave it out.")
        if not given.keys() & {"threshold", "edges"}:
            goals = {goal: v for goal, v in DEFAULT_GOALS.items() if goal in ("retain", *takes)}
            given = goals | given
        return cls.checked(**given)
