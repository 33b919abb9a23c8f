"""What the converters share: building our sublayers from a library's layers."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from vicd.models.layers import Gated, InFloat32, Mean, Scoring
from vicd.models.vit import MLP, Attention, Readout, linear


class Call(NamedTuple):
    stream: Tensor
    options: Mapping[str, Any]


def calls(run: Callable[[], object], modules: Sequence[nn.Module]) -> list[Call]:
    """What each module is given during `run`.

    Positions, rotary angles and biases are thus the library's own, at any resolution.
    """
    seen: dict[nn.Module, Call] = {}

    def note(module: nn.Module, arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
        seen[module] = Call(next(iter([*arguments, *options.values()])), options)

    with ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
        run()
    return [seen[module] for module in modules]


def part(module: nn.Module, *names: str) -> Any:
    """The part under the first of these dotted names that the module has, or None."""
    for name in names:
        with suppress(AttributeError):
            return attrgetter(name)(module)
    return None


def with_part(module: nn.Module, name: str, replacement: nn.Module) -> nn.Module:
    """A module that shares all other parts with this one."""
    twin = copy.copy(module)
    twin._modules = module._modules | {name: replacement}
    return twin


def stacked(*layers: Any) -> nn.Linear:
    """One layer that gives the outputs of all."""
    whole = [linear(layer.weight, layer.bias) for layer in layers]
    if len(whole) == 1:
        return whole[0]
    return linear(*(torch.cat([getattr(w, name) for w in whole]) for name in ("weight", "bias")))


def attention(
    norm: nn.Module,
    qkv: nn.Linear,
    out: nn.Linear,
    heads: int,
    scale: Tensor | None = None,
    scoring: Scoring | None = None,
) -> Attention:
    qkv, split = stacked(qkv), qkv.out_features // 3
    query = linear(qkv.weight[:split], qkv.bias[:split])
    key_value = linear(qkv.weight[split:], qkv.bias[split:])
    return Attention(norm, query, key_value, _scaled(out, scale), heads, scoring)


def scoring(
    tokens: int,
    norms: Sequence[nn.Module | None] = (),
    cos_sin: Sequence[Float[Tensor, "*head patch head_width"]] | None = None,
    interleaved: bool = False,
    bias: Float[Tensor, "1 head query key"] | None = None,
) -> Scoring | None:
    """None for a plain product, for which the engine has a shortcut."""
    real = [InFloat32(norm) for norm in norms if norm and not isinstance(norm, nn.Identity)]
    rotation = None
    if cos_sin is not None:
        cos, sin = (table.reshape(-1, *table.shape[-2:]) for table in cos_sin)
        unturned = (0, 0, tokens - cos.shape[1], 0)  # Prefix tokens have no place in the image.
        rotation = torch.stack([F.pad(cos, unturned, value=1), F.pad(sin, unturned)])
    if not real and rotation is None and bias is None:
        return None
    return Scoring(real, rotation, interleaved, None if bias is None else bias[0])


def mlp(
    norm: nn.Module,
    expand: nn.Linear,
    activation: nn.Module,
    contract: nn.Linear,
    scale: Tensor | None = None,
    inner_norm: nn.Module | None = None,
) -> MLP:
    """If `expand` gives twice the units that `contract` takes, its first half is the gate."""
    sample = torch.linspace(-4, 4, 33)
    if torch.equal(activation(sample.clone()), F.gelu(sample)):
        activation = nn.GELU()  # Each library has its own class. The engine can fuse this one.
    if expand.out_features == 2 * contract.in_features:
        activation = Gated(activation)
    if inner_norm is not None and not isinstance(inner_norm, nn.Identity):
        activation = nn.Sequential(activation, InFloat32(inner_norm))
    return MLP(norm, nn.Sequential(stacked(expand), activation, _scaled(contract, scale)))


def distilled(norm: nn.Module, head: nn.Module, other_head: nn.Module) -> Readout:
    """DeiT averages two heads on two tokens, which is one head on both."""
    tokens = slice(0, 2)
    if isinstance(head, nn.Identity):
        return Readout(tokens, [norm, Mean()], None)
    first, second = stacked(head), stacked(other_head)
    both = linear(torch.cat([first.weight, second.weight], 1) / 2, (first.bias + second.bias) / 2)
    return Readout(tokens, [norm, Mean(slice(0, 1), slice(1, 2))], both)


def _scaled(layer: nn.Linear, scale: Tensor | None) -> nn.Linear:
    """LayerScale is linear, so it folds into the layer before it."""
    layer = stacked(layer)
    if not isinstance(scale, Tensor):
        return layer
    return linear(scale[:, None] * layer.weight, scale * layer.bias)
