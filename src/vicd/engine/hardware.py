"""Where a model runs, in which precision, and in how much memory."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil
import torch

from vicd.core.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_SHARE_OF_FREE_MEMORY = 0.6


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str
    memory: int | None
    """The most that this process may hold on the device, in bytes."""

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", memory: str | int | None = None
    ) -> Self:
        chosen = _device(device)
        if precision == "auto":
            precision = "bf16" if has_fast_bfloat16(chosen) else "fp32"
        if precision not in _DTYPES:
            raise InputError(f"--precision takes auto, fp32 or bf16, not {precision!r}.")
        return cls(chosen, precision, parse_size(memory) if isinstance(memory, str) else memory)

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    def memory_in_use(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.memory_allocated(self.device)
        return psutil.Process().memory_info().rss

    def free_memory(self) -> float:
        used = self.memory_in_use()
        if self.device.type == "cuda":
            cached = torch.cuda.memory_reserved(self.device) - used
            return torch.cuda.mem_get_info(self.device)[0] + cached
        return min(psutil.virtual_memory().available, _container_limit() - used)

    def spare_memory(self) -> int:
        """The bytes that may still be allocated."""
        if self.memory is None:
            return int(_SHARE_OF_FREE_MEMORY * self.free_memory())
        return int(min(self.memory - self.memory_in_use(), self.free_memory()))


def _container_limit() -> float:
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return math.inf if limit == "max" else int(limit)


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?)B?", text.strip().upper())
    if not match:
        raise InputError(f"--memory takes a size with a unit, such as 6GB or 800MB, not {text!r}.")
    number, unit, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("KMGT".index(unit) + 1))


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [] if name == "cpu" else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in available:
        raise InputError(f"--device {name} is not available. Choose from {', '.join(available)}.")
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    # The second is false when ONEDNN_MAX_CPU_ISA rules the instructions out.
    return bool(native and torch.ops.mkldnn._is_mkldnn_bf16_supported())
