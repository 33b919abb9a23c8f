"""The one error that users are meant to see."""

from collections.abc import Sequence

from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The message names the file or option, and the remedy."""


def first_few(names: Sequence[object], limit: int = 5) -> str:
    """A list that is short enough for a message."""
    shown = ", ".join(map(str, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {reason}" if place else reason


def first_line(error: BaseException) -> str:
    """Another library's complaint, without the advice that follows it."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
