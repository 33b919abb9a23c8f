"""A steered CLIP that still answers to its library's methods."""

from typing import Any

from torch import Tensor, nn

from vicd.engine.steering import Steered
from vicd.models.library import TextTower
from vicd.models.vit import Readout, ViT


class DefendedClip(nn.Module):
    """Called with images alone, it gives vicd's output. All else goes to the library's module."""

    def __init__(self, vit: ViT, text: TextTower, directions: Tensor, strengths: Tensor) -> None:
        super().__init__()
        pool, cut = list(vit.readout.pool), -text.layers_outside_tower
        tower = vit.with_readout(Readout(vit.readout.tokens, pool[:cut], None))
        self.tower = Steered(tower, directions, strengths)
        self.after_tower = nn.Sequential(*pool[cut:], vit.readout.head)
        self.clip = text.with_image_tower(self.tower)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) == 1 and not options:
            return self.after_tower(self.tower(*inputs))
        return self.clip(*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or name == "clip":
                raise
            return getattr(self.clip, name)
