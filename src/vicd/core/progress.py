"""Progress bars on stderr."""

import sys
from typing import Any

from tqdm.auto import tqdm

_COUNTED = "{desc}: {n_fmt}/{total_fmt} |{bar}| {elapsed}, {remaining} left{postfix}"
_WEIGHTED = "{desc}: {percentage:3.0f}% |{bar}| {elapsed}, about {remaining} left{postfix}"


def progress_bar(description: str, total: float, *, counted: bool = True) -> Any:
    """A bar with a time estimate. Quick steps never show one, and logs get few updates."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        desc=description,
        total=total,
        bar_format=_COUNTED if counted else _WEIGHTED,
        delay=1,
        mininterval=0.2 if watched else 5,
        miniters=0,
        smoothing=0,
    )


def advance_to(bar: Any, position: float, *, free: bool = False) -> None:
    """`free` progress took no work, as on a resume, and so does not count towards the estimate."""
    if free and not bar.disable:
        bar.initial += position - bar.n
    bar.update(position - bar.n)
