"""Arrays that are slow to compute and safe to lose."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import safetensors.numpy
from platformdirs import user_cache_path

from vicd.core.files import write_atomically


def cached(key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """`key` must change with all that the array depends on."""
    path = user_cache_path("vicd") / f"{key}.safetensors"
    with suppress(OSError, safetensors.SafetensorError, KeyError):
        return safetensors.numpy.load(path.read_bytes())["array"]
    array = np.ascontiguousarray(compute())
    with suppress(OSError):
        write_atomically(path, safetensors.numpy.save({"array": array}))
    return array
