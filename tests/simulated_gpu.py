"""A second device that computes on the CPU, for machines without a GPU.

As with CUDA, an operation refuses tensors from both devices. It counts what would stall a real
card. It shows nothing about CUDA's own kernels or their speed.
"""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE, aten = torch.device("meta"), torch.ops.aten
COPIES = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)
WAITING = (aten._local_scalar_dense.default, aten.nonzero.default)


class Remote(torch.Tensor):
    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype,
            device=DEVICE,
        )  # fmt: skip
        tensor.values_ = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        raise AssertionError("used after the simulation ended")

    def tolist(self):
        return self.cpu().tolist()


class _Operations(TorchDispatchMode):
    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        reads_remote = any(isinstance(tensor, Remote) for tensor in tensors)
        reads_local = any(not isinstance(t, Remote) and t.ndim for t in tensors)
        writes_remote = reads_remote if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if not reads_remote and not writes_remote:
            return function(*args, **kwargs)
        if function in COPIES or (function in INDEXING and isinstance(args[0], Remote)):
            is_download = reads_remote and (reads_local or not writes_remote)
            self.counts["transfers"] += reads_local or is_download
        else:
            assert not (reads_remote and reads_local), f"{function} got tensors of two devices"
        by_mask = function in INDEXING and any(t.dtype == torch.bool for t in tensors[1:])
        self.counts["waits"] += function in WAITING or by_mask

        local = tree_map_only(Remote, lambda tensor: tensor.values_, (args, kwargs))
        result = function(*local[0], **local[1] | ({"device": "cpu"} if "device" in kwargs else {}))
        if function._schema.is_mutable and args and result is local[0][0]:
            return args[0]
        if not writes_remote:
            return result
        wrapped = tree_map_only(torch.Tensor, Remote, result)
        return return_and_correct_aliasing(function, args, kwargs, wrapped)


class _Literals(TorchFunctionMode):
    """torch drops the data of a tensor that is made on the meta device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.tensor and kwargs.get("device") == DEVICE:
            return function(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = (torch.tensor(i, dtype=int) if isinstance(i, list) else i for i in index)
            args = args[0], tuple(index), *args[2:]
        return function(*args, **kwargs)


@contextmanager
def simulation():
    counts = Counter()
    with _Operations(counts), _Literals():
        yield counts
