"""What all the public functions that run a model have in common."""

import gc
import logging
from collections.abc import Callable, Iterator
from functools import wraps
from inspect import signature

import torch

from vicd.core.locking import exclusive
from vicd.engine.hardware import Hardware

_SHRINKAGE = 0.6

log = logging.getLogger(__name__)


def runs_a_model[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """No gradients, and another try with a lower `memory`, and so smaller batches, if it runs out.

    The tries end when one succeeds, or when the limit is refused as too little for the model.
    """

    @wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        options = call.arguments
        options |= {name: list(v) for name, v in options.items() if isinstance(v, Iterator)}
        while True:
            try:
                with torch.no_grad():
                    return function(*call.args, **call.kwargs)
            except torch.OutOfMemoryError:
                pass  # The error's traceback holds the tensors, so it must be left first.
            gc.collect()
            hardware = Hardware.choose(options["device"], memory=options["memory"])
            limit = hardware.memory_in_use() + int(_SHRINKAGE * hardware.spare_memory())
            log.warning("Out of memory. Trying again with --memory %.1fGB.", limit / 1e9)
            options["memory"] = limit

    return run


def writes[**Arguments, Result](
    *, folder: bool
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Holds the function's `out` against other runs."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            out = signature(function).bind(*args, **kwargs).arguments.get("out")
            with exclusive(out, is_folder=folder):
                return function(*args, **kwargs)

        return run

    return decorate
