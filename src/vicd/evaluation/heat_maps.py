"""Heat maps of a circuit's edges, on a few test photos."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from vicd.core.graph import Graph, Mask
from vicd.core.heat_maps import HeatMaps
from vicd.engine.token_effects import ByEdge, token_effects
from vicd.evaluation.measures import margin
from vicd.evaluation.samples import picture
from vicd.evaluation.selection import Case, Selector
from vicd.models.model import Model

_PHOTOS, _HEIGHT, _MOST_CELLS = 4, 192, 16


def heat_maps(selector: Selector, mask: Mask, cases: Sequence[Case]) -> HeatMaps | None:
    """On pairs that the circuit gets right, if there are any. `mask` is live."""
    if not mask.any():
        return None
    own = [case for case in cases if case.target is not None]
    chosen = sorted(own, key=lambda case: int(case.patched.argmax()) != case.target)[:_PHOTOS]
    engine, grid, effects, looks = selector.engine, selector.model.vit.grid, [], []
    for case in chosen:
        score = partial(margin, targets=torch.tensor([case.target], device=engine.hardware.device))
        by_token, attention = token_effects(engine, *selector.pixels([case]), mask, score)
        by_patch = on_patches(engine.graph, by_token, grid[0] * grid[1])
        effects.append(_as_grids(by_patch.transpose(0, 1)[mask.T], grid))
        looks.append(_as_grids(attention[:, -by_patch.shape[-1] :], grid))
    photos = [_as_seen(selector.model, case.pair.images()[0]) for case in chosen]
    return HeatMaps(*map(np.array, (photos, effects, looks)))


def on_patches(graph: Graph, effects: ByEdge, patches: int) -> ByEdge:
    """A class token has no place in the photo. Its part is spread as the sender's inputs are."""
    unplaced, placed = effects[..., :-patches].sum(dim=-1), effects[..., -patches:].clone()
    for source in range(graph.logits):
        arriving = placed[:, source].sum(dim=0).abs() + 1e-20
        senders = graph.senders_of(source)
        placed[senders] += unplaced[senders, :, None] * (arriving / arriving.sum())
    return placed


def _as_grids(maps: Tensor, grid: tuple[int, int]) -> np.ndarray:
    rows, columns = (min(cells, _MOST_CELLS) for cells in grid)
    pooled = F.adaptive_avg_pool2d(maps.unflatten(1, grid), (rows, columns))
    return (pooled * (maps.shape[1] / (rows * columns))).clamp(-6e4, 6e4).half().numpy()


def _as_seen(model: Model, image: Image.Image | Tensor) -> np.ndarray:
    shown = picture(model.pixels(image))
    return np.asarray(shown.resize((round(_HEIGHT * shown.width / shown.height), _HEIGHT)))
