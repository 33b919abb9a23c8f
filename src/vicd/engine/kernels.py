"""The model's sublayers, rebuilt for speed in the engine's precision."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vicd.engine.hardware import has_fast_bfloat16
from vicd.models.vit import ALL_TOKENS, MLP, Attention, Output, Stream

_TYPICAL_ROWS = 1024


class FastLinear(nn.Module):
    """A frozen linear layer that takes any float input."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, gelu: bool = False
    ) -> None:
        super().__init__()
        self.weight, self.gelu = weight.detach().to(dtype).contiguous(), gelu
        self.bias = None if bias is None else bias.detach().to(dtype)
        if _can_pack(self.weight):
            # F.linear would rearrange the weights for oneDNN again on every call.
            self.weight = torch.ops.mkldnn._reorder_linear_weight(self.weight, _TYPICAL_ROWS)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(self.weight.dtype)
        if not self.weight.is_mkldnn:
            outputs = F.linear(inputs, self.weight, self.bias)
        elif inputs.requires_grad:
            outputs = _PackedProduct.apply(inputs, self)
        else:
            return self.packed_product(inputs, self.gelu)
        return F.gelu(outputs) if self.gelu else outputs

    def packed_product(self, inputs: Tensor, gelu: bool = False) -> Tensor:
        fused, variant = ("gelu", "none") if gelu else ("none", "")
        linear = torch.ops.mkldnn._linear_pointwise
        return linear(inputs, self.weight, self.bias, fused, [], variant)

    @cached_property
    def transposed(self) -> FastLinear:
        return FastLinear(self.weight.to_dense().T, None, self.weight.dtype)


class _PackedProduct(torch.autograd.Function):
    """oneDNN's product with packed weights has no gradient of its own."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, layer: FastLinear) -> Tensor:
        context.layer = layer
        return layer.packed_product(inputs)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.layer.transposed(gradients[0].contiguous()), None


def _can_pack(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if weight.dtype == torch.bfloat16:
        return has_fast_bfloat16(weight.device)
    return bool(torch.cpu.get_capabilities().get("avx2"))


class FastAttention(Attention):
    """Computes some of a block's heads."""

    def __init__(self, source: Attention, heads: Sequence[int], dtype: torch.dtype) -> None:
        chosen = slice(None) if len(heads) == source.heads else list(heads)

        def rows(layer: nn.Module, parts: int) -> list[Tensor]:
            """The weight and the bias, each as [part, head, head_width, …]."""
            tensors = layer.get_parameter("weight"), layer.get_parameter("bias")
            return [t.unflatten(0, (parts, source.heads, -1))[:, chosen] for t in tensors]

        query, key_value = rows(source.query, 1), rows(source.key_value, 2)
        columns = torch.cat([source.projection(head) for head in heads], dim=1)
        super().__init__(
            source.norm,
            FastLinear(query[0].flatten(0, 2), query[1].flatten(), dtype),
            FastLinear(key_value[0].flatten(0, 2), key_value[1].flatten(), dtype),
            FastLinear(columns, source.out.get_parameter("bias"), dtype),
            len(heads),
            source.scoring and source.scoring.of_heads(chosen, dtype),
        )
        (self._to_keys, self._to_values), (_, self._value_bias) = key_value

    def forward(self, stream: Stream, tokens: slice = ALL_TOKENS) -> Sequence[Output]:
        if stream[:, tokens].shape[1] > 1 or self.scoring is not None:
            return super().forward(stream, tokens)
        # For one query, projecting it back is far cheaper than projecting every token forward.
        # The key bias adds the same to all of its scores, which the softmax ignores.
        normed = self.norm(stream)
        query = self.query(normed[:, tokens]).float().view(len(stream), self.heads, -1)
        sought = torch.einsum("bhd,hdw->bhw", query * query.shape[-1] ** -0.5, self._to_keys)
        gathered = (sought @ normed.mT).softmax(dim=-1) @ normed
        outputs = torch.einsum("bhw,hdw->bhd", gathered, self._to_values) + self._value_bias
        return outputs.split(1, dim=1)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        if not queries.is_cpu or queries.dtype != torch.bfloat16:
            return super().attend(queries, keys, values, bias)
        # Half the time of torch's fused kernel on a CPU, with about the same rounding error.
        scores = (queries.contiguous() * queries.shape[-1] ** -0.5) @ keys.contiguous().mT
        return (scores if bias is None else scores.add_(bias)).softmax(dim=-1) @ values.contiguous()


def fast_mlp(source: MLP, dtype: torch.dtype) -> MLP:
    expand, activation, contract = source.layers
    assert isinstance(expand, nn.Linear) and isinstance(contract, nn.Linear)
    fuse = type(activation) is nn.GELU and activation.approximate == "none"
    layers = nn.Sequential(
        FastLinear(expand.weight, expand.bias, dtype, gelu=fuse),
        nn.Identity() if fuse else activation,
        FastLinear(contract.weight, contract.bias, dtype),
    )
    return MLP(source.norm, layers)
